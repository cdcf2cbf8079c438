"""The state of a project: annotations, classes, filters, operator and results. It never writes to a layer."""
