"""The Track widget."""
