"""Writing tracks in the Cell Tracking Challenge's format and as GEFF, the graph exchange file format."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ..compute import Array, Image, InputError, Tracks
from ..compute.data import get_full_box
from ..compute.objects import MeasurementUnits
from ..compute.runtime import ProgressCallback
from .discovery import PathLike
from .temporary_directory import create_temporary_directory
from .writing import replace_directory

_GEFF_VERSION = "1.1"
_ENTRY_PATTERNS = {
    "ctc": r"mask\d+\.tif|res_track\.txt|\.DS_Store",
    "geff": r"nodes|edges|\.zattrs|\.zgroup|\.DS_Store",
}


def write_ctc(
    output_directory: PathLike,
    tracks: Tracks,
    objects: Array,
    image: Image,
    *,
    progress: ProgressCallback | None = None,
) -> None:
    """Write res_track.txt and one maskT.tif for each frame, holding one frame in memory at a time.

    The format has no gaps within a track, so each part after a gap gets a new label, above the track ids, whose parent
    is the part before. Objects without a track are left out. Masks are uint16, or uint32 beyond 65,535 labels.

    Parameters
    ----------
    output_directory : path-like
        An earlier export there is replaced. A directory with other files is an error.
    tracks : Tracks
    objects : array
        The object ids that were tracked, over the label axes of `image`.
    image : Image
    progress : callable, optional
        Called with the completed fraction. It may raise to cancel.
    """
    if tuple(objects.shape) != image.label_shape:
        raise InputError(f"The objects have shape {tuple(objects.shape)}, but the image needs {image.label_shape}.")
    labels, lineage = _split_tracks_at_gaps(tracks)
    dtype = np.uint16 if len(lineage) <= np.iinfo(np.uint16).max else np.uint32
    masks = image.labelled(objects)
    frame_count = image.size("T")
    digit_count = max(3, len(str(frame_count - 1)))
    with _write_directory_atomically(Path(output_directory), "ctc") as directory:
        np.savetxt(directory / "res_track.txt", lineage, "%d")
        for frame in range(frame_count):
            if progress:
                progress(frame / frame_count)
            mask = tracks.relabel_frame(frame, masks.read(frame, get_full_box(image.spatial_shape))[0], labels)
            tifffile.imwrite(
                directory / f"mask{frame:0{digit_count}}.tif",
                (mask if len(mask) > 1 else mask[0]).astype(dtype),
                photometric="minisblack",
                compression="lzw",
            )


def write_geff(path: PathLike, tracks: Tracks, image: Image) -> None:
    """Write the graph of all objects as a GEFF store in zarr format 2.

    Nodes have the properties t (the frame), (z,) y and x in the unit of the tables, object, track, and time_s if
    `image` has frame times. Edges have a confidence.

    Parameters
    ----------
    path : path-like
        By convention it ends in .geff. An earlier export there is replaced.
    tracks : Tracks
    image : Image
        Supplies the pixel size and the frame times.
    """
    import zarr  # takes half a second to import

    units = MeasurementUnits.from_image(image)
    spatial_axes = "zyx"[-units.ndim :]
    node_properties = {
        "t": tracks.frames,
        **dict(zip(spatial_axes, (tracks.positions * units.spacing).T, strict=True)),
        "object": tracks.object_ids,
        "track": tracks.track_ids,
    }
    if image.frame_times:
        node_properties["time_s"] = np.array(image.frame_times, float)[tracks.frames]
    edge_properties = {"confidence": tracks.confidences}
    length_unit = "pixel" if units.name == "px" else "micrometer"
    metadata: dict[str, Any] = {
        "geff_version": _GEFF_VERSION,
        "directed": True,
        "axes": [
            {"name": "t", "type": "time", "unit": "frame"},
            *({"name": axis, "type": "space", "unit": length_unit} for axis in spatial_axes),
        ],
    }
    with _write_directory_atomically(Path(path), "geff") as directory:
        root = zarr.create_group(directory, zarr_format=2)
        for kind, ids, properties in (
            ("node", np.arange(len(tracks.frames)), node_properties),
            ("edge", np.column_stack([tracks.source_rows, tracks.target_rows]), edge_properties),
        ):
            root.create_array(f"{kind}s/ids", data=ids.astype(np.uint64))
            for name, values in properties.items():
                root.create_array(f"{kind}s/props/{name}/values", data=values)
            metadata[f"{kind}_props_metadata"] = {
                name: {"identifier": name, "dtype": values.dtype.name} for name, values in properties.items()
            }
        root.attrs["geff"] = metadata


def has_only_export_entries(path: Path, export_format: str) -> bool:
    """Return whether `path` is a directory whose entries all belong to `export_format`, which is "ctc" or "geff"."""
    return path.is_dir() and all(re.fullmatch(_ENTRY_PATTERNS[export_format], entry.name) for entry in path.iterdir())


def _split_tracks_at_gaps(tracks: Tracks) -> tuple[np.ndarray, np.ndarray]:
    """Return each object's label, and for each label a row of: label, first frame, last frame, parent label."""
    rows = np.flatnonzero(tracks.track_ids)
    rows = rows[np.argsort(tracks.track_ids[rows], kind="stable")]
    track_ids = tracks.track_ids[rows]
    frames = tracks.frames[rows]
    is_track_start = np.diff(track_ids, prepend=0) != 0
    is_start = is_track_start | (np.diff(frames, prepend=0) > 1)
    part_labels = track_ids[is_start]
    follows_gap = ~is_track_start[is_start]
    part_labels[follows_gap] = tracks.track_count + 1 + np.arange(np.count_nonzero(follows_gap))
    labels = np.zeros(len(tracks.frames), np.int64)
    labels[rows] = part_labels[np.cumsum(is_start) - 1]
    previous_labels = np.zeros_like(labels)
    previous_labels[tracks.target_rows] = labels[tracks.source_rows]
    is_stop = np.roll(is_start, -1)
    lineage = np.column_stack([part_labels, frames[is_start], frames[is_stop], previous_labels[rows[is_start]]])
    return labels, lineage[np.argsort(part_labels)]


@contextmanager
def _write_directory_atomically(path: Path, export_format: str) -> Iterator[Path]:
    """Yield an empty directory that then replaces `path`, whose entries must all belong to `export_format`."""
    if path.exists() and not has_only_export_entries(path, export_format):
        raise InputError(f"{path} exists and is not an earlier export of tracks. Choose another name.")
    with create_temporary_directory(path) as temporary:
        (temporary.path / "new").mkdir()
        yield temporary.path / "new"
        temporary.require_intact()
        replace_directory(temporary.path / "new", path, temporary.path / "old")
