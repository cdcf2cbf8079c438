"""Lazy prediction as a dask graph. Each tile's task depends on one task that estimates its frame's illumination."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.tokenize import tokenize

from ..data.boxes import Box, get_full_box, get_relative_box, split_box
from ..data.image import Image, as_block
from ..preprocessing.illumination.channels import Illuminations, estimate_frame_illuminations
from ..preprocessing.illumination.normalised_image import NormalisedImage
from ..preprocessing.intensity_statistics import IntensityStatistics, collect_statistics, get_statistics_boxes
from ..preprocessing.pipeline import get_illumination_sample_boxes
from ..preprocessing.resampling import Resampling
from .diagnostics import TileDiagnostics, format_warnings
from .predictor import Predictor, Region, WarningCallback

_TileOutput = tuple[np.ndarray, TileDiagnostics]


class _GraphLayer:
    """The tasks of one dask array under construction. Their keys contain `name`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.tasks: dict[Any, Any] = {}

    def add_data(self, prefix: str, value: object) -> TaskRef:
        key = f"{prefix}-{self.name}"
        self.tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def add_task(self, prefix: str, index: Sequence[int], function: Callable[..., Any], *arguments: Any) -> TaskRef:
        """Add an intermediate task, or a chunk of the array if `prefix` is empty."""
        key: tuple[Any, ...] = (f"{prefix}-{self.name}" if prefix else self.name, *index)
        self.tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def to_array(self, sources: Sequence[Image], shape: tuple[int, ...], chunks: Any, dtype: np.dtype) -> da.Array:
        """Return the dask array whose tasks read from the dask arrays of `sources`."""
        dependencies = [cast(da.Array, source.data) for source in sources]
        graph = HighLevelGraph.from_collections(self.name, self.tasks, dependencies=dependencies)
        return da.Array(graph, self.name, chunks, shape=shape, meta=np.empty((0,) * len(shape), dtype))


def build_prediction_graph(predictor: Predictor, image: Image, region: Region, report: WarningCallback) -> da.Array:
    """Return the lazy result of `predictor` for `region` of a dask-backed `image`, with one chunk for each tile.

    `report` is called with the warnings of each chunk when that chunk is computed.
    """
    shape = predictor.get_output_shape(region)
    if not math.prod(shape):
        return da.empty(shape, dtype=predictor.dtype, chunks=-1)
    layer = _GraphLayer("woperator-" + tokenize(predictor, image.data, image.axes, region, report))
    predictor_ref = layer.add_data("predictor", predictor)
    is_resampled = not predictor.resampling.is_identity
    working_image = _resample_lazily(image, predictor.resampling) if is_resampled else image

    statistics_ref = None if predictor.normalisation.is_blockwise else _add_statistics_tasks(layer, image)
    illumination_refs = {}
    for frame in region.frames:
        sample_refs = [
            layer.add_task("illumination_sample", (frame, index), np.copy, _create_read_task(working_image, frame, box))
            for index, box in enumerate(get_illumination_sample_boxes(predictor.resampling, predictor.normalisation))
        ]
        illumination_refs[frame] = layer.add_task(
            "illumination", (frame,), _estimate_illumination, predictor_ref, statistics_ref, List(*sample_refs)
        )

    tile_shape = predictor.choose_tile_shape(region)
    chunk_sizes = dict(zip("TZYXK", (1, *tile_shape, predictor.values_per_pixel), strict=True))
    normalised_image = predictor.normalise_image(image)
    # Resampling spreads non-finite values, so their exact positions must be read from the original image.
    needs_source_pixels = is_resampled and image.data.dtype.kind == "f"
    for frame, box in predictor.list_tiles(region, tile_shape):
        slices = region.get_output_slices(frame, box)
        chunk_index = [slices[axis].start // chunk_sizes[axis] if axis in slices else 0 for axis in predictor.axes]
        required_box = normalised_image.get_required_box(predictor.get_working_tile(frame, box).outer)
        tile_ref = layer.add_task(
            "tile",
            chunk_index,
            _predict_tile,
            predictor_ref,
            frame,
            box,
            required_box,
            _create_read_task(working_image, frame, required_box),
            _create_read_task(image, frame, box) if needs_source_pixels else None,
            illumination_refs[frame],
        )
        layer.add_task("", chunk_index, _extract_result, tile_ref, image.size("T"), report)
        layer.add_task("diagnostics", chunk_index, _extract_diagnostics, tile_ref)

    sources = [image, working_image] if is_resampled else [image]
    return layer.to_array(sources, shape, tuple(chunk_sizes[axis] for axis in predictor.axes), predictor.dtype)


def get_diagnostics_array(result: da.Array) -> da.Array:
    """Return an object array with the `TileDiagnostics` of each chunk of a result of `build_prediction_graph`.

    If both arrays are computed in the same call, each tile is predicted only once.
    """
    name = f"diagnostics-{result.name}"
    result_tasks = result.dask.layers[result.name]
    tasks = {key: result_tasks[key] for key in result_tasks if key[0] == name}
    dependencies: list[Any] = [result]
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=dependencies)
    chunks = tuple((1,) * chunk_count for chunk_count in result.numblocks)
    return da.Array(graph, name, chunks, meta=np.empty((0,) * result.ndim, object))


def _add_statistics_tasks(layer: _GraphLayer, image: Image) -> TaskRef:
    """Add the tasks that compute `image.statistics`."""
    sample_refs = []
    for index, (frame, (z, y, x)) in enumerate(get_statistics_boxes(image.size("T"), image.spatial_shape)):
        read_task = _create_read_task(image, frame, (z, slice(y.start, y.stop), x))
        sample_refs.append(layer.add_task("sample", (index,), _subsample_rows, read_task, y.step))
    return layer.add_task("statistics", (0,), collect_statistics, List(*sample_refs))


def _resample_lazily(image: Image, resampling: Resampling) -> Image:
    """Return the working pixels as a separate dask array, because the source pixels of a tile may not fit in memory."""
    layer = _GraphLayer("resampled-" + tokenize(image.data, image.axes, resampling))
    strip_shape = resampling.choose_strip_shape(resampling.working_shape)
    for frame in range(image.size("T")):
        for box in split_box(get_full_box(resampling.working_shape), strip_shape):
            strip_index = [interval.start // size for interval, size in zip(box, strip_shape, strict=True)]
            read_task = _create_read_task(image, frame, resampling.get_source_box(box))
            layer.add_task("", (frame, 0, *strip_index), _resample_strip, resampling, read_task, box)
    shape = (image.size("T"), image.channel_count, *resampling.working_shape)
    dtype = np.result_type(image.data.dtype, np.float32)
    return Image(layer.to_array([image], shape, (1, -1, *strip_shape), dtype), "TCZYX")


def _create_read_task(image: Image, frame: int, box: Box) -> Task:
    """Return a task equivalent to `image.read(frame, box)`. Slicing the dask array would add a graph layer per tile."""
    data = cast(da.Array, image.data)
    # For each axis: the index of each overlapping chunk, and the slice to take from it.
    overlaps_by_axis = []
    for interval, chunk_sizes in zip(image.get_slices(frame, box), data.chunks, strict=True):
        edges = np.cumsum((0, *chunk_sizes))
        overlaps = []
        for index in np.flatnonzero((edges[1:] > interval.start) & (edges[:-1] < interval.stop)).tolist():
            chunk_start = int(edges[index])
            overlaps.append((index, slice(max(interval.start - chunk_start, 0), interval.stop - chunk_start)))
        overlaps_by_axis.append(overlaps)

    def build_nested_list(chunk_index: tuple[int, ...], slices: tuple[slice, ...]) -> Task:
        """Return the argument of `np.block` for all chunks whose index starts with `chunk_index`."""
        if len(chunk_index) == len(overlaps_by_axis):
            return Task(None, operator.getitem, TaskRef((data.name, *chunk_index)), slices)
        overlaps = overlaps_by_axis[len(chunk_index)]
        return List(*(build_nested_list((*chunk_index, index), (*slices, part)) for index, part in overlaps))

    return Task(None, as_block, Task(None, np.block, build_nested_list((), ())), image.axes)


def _subsample_rows(block: np.ndarray, step: int) -> np.ndarray:
    return block[:, :, ::step].copy()


def _resample_strip(resampling: Resampling, pixels: np.ndarray, box: Box) -> np.ndarray:
    return resampling.resample_pixels(pixels, box)[None]


def _estimate_illumination(
    predictor: Predictor, statistics: IntensityStatistics, samples: Sequence[np.ndarray]
) -> Illuminations:
    return estimate_frame_illuminations(predictor.normalisation, lambda: statistics, samples)


def _predict_tile(
    predictor: Predictor,
    frame: int,
    box: Box,
    required_box: Box,
    working_pixels: np.ndarray,
    source_pixels: np.ndarray,
    frame_illuminations: Illuminations,
) -> _TileOutput:
    """Predict `box`, given the `working_pixels` of `required_box` and, if needed, the `source_pixels` of `box`."""

    def read_working_box(frame: int, working_box: Box) -> np.ndarray:
        return working_pixels[:, *get_relative_box(working_box, required_box)]

    image = NormalisedImage(
        predictor.normalisation,
        read_working_box,
        predictor.resampling.working_shape,
        predictor.blended_slice_count,
        lambda frame: frame_illuminations,
    )
    return predictor.predict_tile(frame, box, image, lambda: source_pixels)


def _extract_result(tile_output: _TileOutput, frame_count: int, report: WarningCallback) -> np.ndarray:
    result, diagnostics = tile_output
    for message in format_warnings([diagnostics], frame_count):
        report(message)
    return result


def _extract_diagnostics(tile_output: _TileOutput) -> np.ndarray:
    result, diagnostics = tile_output
    return np.full((1,) * result.ndim, diagnostics, object)
