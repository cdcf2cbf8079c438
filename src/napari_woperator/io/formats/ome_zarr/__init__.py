"""OME-Zarr (NGFF) and plain zarr arrays."""
