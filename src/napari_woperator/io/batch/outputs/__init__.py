"""The contents of an output directory: file names, provenance hashes and per-image records."""
