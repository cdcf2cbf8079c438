"""Recognising zarr stores from their metadata files, without importing zarr, which takes half a second."""

import json
from pathlib import Path


def is_zarr(path: Path) -> bool:
    """Return whether the directory `path` is a zarr array, an OME-Zarr group or a group of only zarr nodes.

    A group without attributes that has other contents is an ordinary directory: napari-ome-zarr creates such a
    group two levels above a label image that it opens.
    """
    if not _is_zarr_node(path):
        return False
    if path.suffix.lower() == ".zarr" or not _is_group_without_attributes(path):
        return True
    children = (child for child in path.iterdir() if not child.name.startswith(".") and child.name != "zarr.json")
    return all(map(_is_zarr_node, children))


def _is_zarr_node(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def _is_group_without_attributes(path: Path) -> bool:
    try:
        if (path / "zarr.json").is_file():
            node = json.loads((path / "zarr.json").read_bytes())
            return node["node_type"] == "group" and not node.get("attributes")
        has_attributes = (path / ".zattrs").is_file() and json.loads((path / ".zattrs").read_bytes())
        return (path / ".zgroup").is_file() and not has_attributes
    except (OSError, ValueError, LookupError, TypeError):  # opening it as a store reports the damage
        return False
