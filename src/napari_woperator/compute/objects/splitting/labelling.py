"""Labelling the objects of an image of any size: in 3D in a stack of slices, and separately in each frame."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...data.image import Array, Image
from ...runtime.jit import kernel
from ...runtime.memory_limits import needs_compression
from ...runtime.parallel import get_thread_count, map_in_threads
from ...runtime.progress import ProgressCallback
from ..frames import MAX_TILE_PIXELS, FrameArray
from .fragments import REGION_DTYPE
from .height_map import HeightMap
from .region_graph import RegionAdjacencyGraph
from .region_merging import merge_fragments
from .watershed import run_watershed

_TileIndex = tuple[int, int]
"""The index of a frame, and that of a box within it."""


def label_objects(
    scores: Array, axes: str, height_map: HeightMap, out: Array, threads: int | None, progress: ProgressCallback
) -> NDArray[np.void]:
    """Split the pixels of a class into objects, and write their ids to `out`.

    Parameters
    ----------
    scores : array of uint8
        Object scores: `axes`, followed by an axis of 2.
    axes : str
        The image's label axes.
    height_map : HeightMap
    out : readable and writable array
        Over `axes`. It receives consecutive ids from 1, through all frames, and 0 outside objects. Until a large frame
        is finished, it holds that frame's fragment labels.
    threads : int or None
        By default, one for each core.
    progress : callable
        Receives the completed fraction, from any thread.

    Returns
    -------
    (object,) ndarray of REGION_DTYPE
        The statistics of each object, indexed by id - 1.
    """
    score_image = Image(scores, axes + "C")
    frames = FrameArray(out, axes)
    thread_count = get_thread_count(threads)
    boxes = frames.split_frame(height_map.halo, thread_count)
    frame_pixel_count = math.prod(frames.spatial_shape)
    fits_in_memory = not needs_compression(4 * frame_pixel_count)
    fragment_labels: dict[_TileIndex, NDArray[np.int32]] = {}
    object_ids: dict[_TileIndex, NDArray[np.uint32]] = {}
    graphs: dict[int, RegionAdjacencyGraph] = {}  # by frame

    def segment_tile(tile: _TileIndex) -> None:
        frame, box_index = tile
        progress((frame + box_index / len(boxes)) / frames.frame_count)
        labels, tile_graph = run_watershed(score_image, height_map, frame, boxes[box_index])
        if fits_in_memory:
            fragment_labels[tile] = labels
        else:
            frames.write(frame, boxes[box_index], labels.astype(np.uint32))
        graphs[frame].add_tile(box_index, tile_graph)

    def write_tile(tile: _TileIndex) -> None:
        frame, box_index = tile
        progress((frame + 1) / frames.frame_count)
        labels = fragment_labels.pop(tile) if fits_in_memory else frames.read(frame, boxes[box_index])
        frames.write(frame, boxes[box_index], remap_labels(labels, object_ids.pop(tile)))

    # Small frames are processed in batches, so that every thread has a tile.
    batch_size = max(MAX_TILE_PIXELS // frame_pixel_count, thread_count // len(boxes), 1)
    objects = [np.empty(0, REGION_DTYPE)]
    object_count = 0
    for batch_start in range(0, frames.frame_count, batch_size):
        batch = range(batch_start, min(batch_start + batch_size, frames.frame_count))
        tiles = [(frame, box_index) for frame in batch for box_index in range(len(boxes))]
        graphs.update({frame: RegionAdjacencyGraph() for frame in batch})
        map_in_threads(segment_tile, tiles, threads)
        results = map_in_threads(partial(merge_fragments, height_map=height_map), list(map(graphs.pop, batch)), threads)
        for frame, result in zip(batch, results, strict=True):
            for box_index, ids in enumerate(result.object_ids):
                object_ids[frame, box_index] = np.where(ids > 0, ids + object_count, 0)
            objects.append(result.objects)
            object_count += len(result.objects)
        map_in_threads(write_tile, tiles, threads)
    return np.concatenate(objects)


def remap_labels(labels: NDArray[np.integer], new_ids: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Return `new_ids[labels]` for (Z, Y, X) `labels`.

    Raises
    ------
    OSError
        If a label is out of range, which means that something else has written to the array that held it.
    """
    max_label = labels.max()
    if max_label >= len(new_ids):
        raise OSError(
            f"The output array was modified while its objects were being labelled: it holds the label {max_label}, "
            f"where at most {len(new_ids) - 1} was written."
        )
    return _lookup_labels(labels, new_ids, np.empty(labels.shape, np.uint32))


@kernel
def _lookup_labels(
    labels: NDArray[np.integer], new_ids: NDArray[np.uint32], out: NDArray[np.uint32]
) -> NDArray[np.uint32]:
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            for x in range(out.shape[2]):
                out[z, y, x] = new_ids[np.uint32(labels[z, y, x])]
    return out
