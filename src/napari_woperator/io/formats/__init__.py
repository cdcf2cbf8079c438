"""Readers and writers of image file formats. `registry` maps a path to its reader, which returns `RawImage` objects."""
