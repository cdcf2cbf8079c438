"""Adapters between napari layers and the data types of `compute` and `io`."""
