"""Writing OME-Zarr in version 0.4, which Fiji, QuPath and napari all read."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import DTypeLike
from yaozarrs import v04

from ....compute import ClassTable, Image
from ....compute.data import AxisCalibration, get_irregular_offsets, get_standard_unit_name, to_rgb
from ....compute.runtime import ProgressCallback, map_in_threads
from .reader import AXIS_TYPES, FRAME_TIMES_KEY

CHUNK_SIZE = 1024
"""Along Y and X, in pixels. zarr has an overhead of about 2 ms for each chunk, whatever its size."""

_PROVENANCE_KEY = "napari-woperator"
_MAX_COARSEST_LEVEL_SIZE = 2048
_DOWNSAMPLING_FACTOR = 4
_DOWNSAMPLING_THREAD_COUNT = 2
_COMPRESSOR: Any = {"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 1}


def create_level(path: Path, shape: tuple[int, ...], dtype: DTypeLike, level: int = 0) -> zarr.Array:
    """Add an empty pyramid level to the store `path`. The last two axes of `shape` are Y and X."""
    leading_chunk_shape = (1,) * (len(shape) - 2)
    return zarr.create_array(
        path.resolve(),
        name=str(level),
        shape=shape,
        dtype=np.dtype(dtype),
        chunks=(*leading_chunk_shape, *(min(CHUNK_SIZE, size) for size in shape[-2:])),
        zarr_format=2,
        chunk_key_encoding={"name": "v2", "separator": "/"},
        compressors=_COMPRESSOR,
        # Testing whether a chunk is empty costs more than compressing it.
        config={"write_empty_chunks": True},
    )


def finalise_store(
    path: Path, image: Image, class_table: ClassTable, provenance_hash: str, progress: ProgressCallback
) -> None:
    """Add the coarser pyramid levels and the metadata to a store whose level 0 is complete.

    Parameters
    ----------
    path : Path
        The store.
    image : Image
        The contents of level 0, with axes in TCZYX order: probabilities if it has a C axis, and otherwise labels.
    class_table : ClassTable
        The names and colours of the channels or labels.
    provenance_hash : str
        The value that `read_zarr_provenance_hash` will return.
    progress : callable
        Called with the completed fraction of level 1, which is nearly all the work.
    """
    size_ratio = max(image.data.shape[-2:]) / _MAX_COARSEST_LEVEL_SIZE
    level_count = 1 + max(0, math.ceil(math.log(size_ratio, _DOWNSAMPLING_FACTOR)))
    array = zarr.open_array(path / "0", mode="r")
    for level in range(1, level_count):
        # The later levels still call `progress`, which may raise to cancel.
        array = _subsample_level(path, array, level, progress if level == 1 else lambda _: progress(1.0))

    multiscale = _create_multiscale(image, level_count)
    if "C" in image.axes:
        attributes = _create_probability_attributes(multiscale, class_table)
    else:
        attributes = _create_label_attributes(multiscale, class_table)
    if image.frame_times and get_irregular_offsets(image.axis_calibrations["T"]):
        attributes[FRAME_TIMES_KEY] = image.frame_times
    attributes[_PROVENANCE_KEY] = provenance_hash
    zarr.open_group(path, mode="r+").attrs.update(attributes)


def read_zarr_provenance_hash(path: Path) -> str:
    """Return the provenance hash of the store `path`, or an empty string if it has none."""
    return str(zarr.open(path, mode="r").attrs.get(_PROVENANCE_KEY, ""))


def _create_probability_attributes(multiscale: v04.Multiscale, class_table: ClassTable) -> dict[str, Any]:
    window = v04.OmeroWindow(min=0, max=1, start=0, end=1)
    channels = [
        v04.OmeroChannel(label=class_table.names[class_id], color=colour[1:].upper(), window=window)
        for class_id, colour in class_table.colours.items()
    ]
    model = v04.Image(omero=v04.Omero(channels=channels), multiscales=[multiscale])
    return model.model_dump(mode="json", exclude_none=True)


def _create_label_attributes(multiscale: v04.Multiscale, class_table: ClassTable) -> dict[str, Any]:
    colours = [
        {"label-value": class_id, "rgba": [*to_rgb(colour), 255 if class_id else 0]}
        for class_id, colour in class_table.colours.items()
    ]
    model = v04.LabelImage.model_validate({"multiscales": [multiscale], "image-label": {"colors": colours or None}})
    attributes = model.model_dump(mode="json", exclude_none=True)
    if colours and "image-label" in attributes:
        # The models drop every property but "label-value", and would write that as a float.
        names = [{"label-value": class_id, "name": class_table.names[class_id]} for class_id in class_table.colours]
        attributes["image-label"] |= {"colors": colours, "properties": names}
    return attributes


def _create_multiscale(image: Image, level_count: int) -> v04.Multiscale:
    """Describe the pyramid in the input's units, so that the result also overlays it in viewers that ignore units."""
    calibrated_axes = {axis: step for axis, step in image.axis_calibrations.items() if step.size > 0}
    calibration = {axis: calibrated_axes.get(axis, AxisCalibration(1.0, None)) for axis in image.axes}
    axes = [
        {"name": axis.lower(), "type": AXIS_TYPES[axis], "unit": get_standard_unit_name(step.unit, axis)}
        for axis, step in calibration.items()
    ]
    starts = [step.start for step in calibration.values()]
    datasets = []
    for level in range(level_count):
        factor = _DOWNSAMPLING_FACTOR**level
        scale = [step.size * factor if axis in "YX" else step.size for axis, step in calibration.items()]
        transforms = [{"type": "scale", "scale": scale}]
        if any(starts):
            transforms.append({"type": "translation", "translation": starts})
        datasets.append({"path": str(level), "coordinateTransformations": transforms})
    return v04.Multiscale.model_validate({"axes": axes, "datasets": datasets})


def _subsample_level(path: Path, source: zarr.Array, level: int, progress: ProgressCallback) -> zarr.Array:
    """Create `level` by striding along Y and X of the previous level `source`. Averaging would create new labels."""
    factor = _DOWNSAMPLING_FACTOR
    *leading_shape, height, width = source.shape
    shape = (*leading_shape, math.ceil(height / factor), math.ceil(width / factor))
    target = create_level(path, shape, source.dtype, level)
    source_size = factor * CHUNK_SIZE

    def write_chunk(task: tuple[int, tuple[int, ...]]) -> None:
        completed_count, chunk_index = task
        *plane_index, row, column = chunk_index
        progress(completed_count / target.nchunks)
        slices = [slice(source_size * index, source_size * (index + 1), factor) for index in (row, column)]
        region: Any = (*plane_index, *slices)
        target.blocks[chunk_index] = np.asarray(source[region])[(np.newaxis,) * len(plane_index)]

    map_in_threads(write_chunk, enumerate(np.ndindex(target.cdata_shape)), _DOWNSAMPLING_THREAD_COUNT)
    return target
