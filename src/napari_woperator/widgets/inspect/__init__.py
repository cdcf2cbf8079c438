"""The Inspect widget: the sub-windows of an operator, and explanations of single pixels."""
