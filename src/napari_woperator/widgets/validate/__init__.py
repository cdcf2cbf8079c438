"""The Validate widget."""
