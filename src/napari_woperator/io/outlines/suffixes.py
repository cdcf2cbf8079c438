"""Recognising outline files by name, without importing shapely or roifile."""

import os
from pathlib import Path

OUTLINE_SUFFIXES = {"geojson": ".geojson", "imagej": ".zip"}
"""The suffix of each format that can be written."""

READABLE_SUFFIXES = (".geojson", ".json", ".geojson.gz", ".json.gz", ".roi", ".zip")


def is_outline_file(path: str | os.PathLike[str]) -> bool:
    """Return whether the name of `path` ends in one of `READABLE_SUFFIXES`."""
    return Path(path).name.lower().endswith(READABLE_SUFFIXES)


def is_outline_entry(name: str) -> bool:
    """Return whether the zip entry `name` is a ROI or GeoJSON. Names that start with "._" are macOS metadata."""
    return name.lower().endswith((".roi", ".geojson")) and not Path(name).name.startswith("._")
