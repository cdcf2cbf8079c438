"""Measuring the size, shape, position and intensity of each object of an image."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, expand_box
from ...data.image import Array, Image
from ...runtime.parallel import get_thread_count, map_in_threads
from ...runtime.progress import ProgressCallback
from .accumulators import LABEL_HALO, Accumulators, accumulate_tile, merge_accumulators
from .inputs import open_label_array, open_region, read_region_mask
from .properties import ObjectProperties
from .table import Columns, build_object_table, validate_groups
from .views import ObjectVisitor

_FRAMES_PER_BATCH = 64
"""Accumulators take more memory than the table that follows from them, so a long movie is measured in batches."""


class ObjectMeasurements(NamedTuple):
    """An object table, and the bounding box of each of its rows."""

    columns: Columns
    box_starts: NDArray[np.int32]  # (object, 4): along T, Z, Y and X, in pixels
    box_stops: NDArray[np.int32]  # likewise, exclusive

    def get_bounding_boxes(self, axes: str) -> list[tuple[int, Box]]:
        """Return each object's id, and its bounding box over `axes`, which are some of T, Z, Y and X."""
        axis_indices = ["TZYX".index(axis) for axis in axes]
        starts = self.box_starts[:, axis_indices].tolist()
        stops = self.box_stops[:, axis_indices].tolist()
        boxes = (tuple(map(slice, start, stop)) for start, stop in zip(starts, stops, strict=True))
        return list(zip(self.columns["object"].tolist(), boxes, strict=True))


def measure_objects(
    objects: Array,
    image: Image,
    *,
    groups: Iterable[str] = (),
    within: Array | None = None,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
) -> Columns:
    """Measure each object in each frame, with the definitions of `skimage.measure.regionprops`.

    Parameters
    ----------
    objects : array of int
        Object ids over the label axes of `image`, and 0 for the background. NumPy, zarr or dask, of any size.
    image : Image
        Provides the intensities, the pixel size and the frame times.
    groups : iterable of str, optional
        Groups of columns to add to the default ones: "intensity_statistics", "background", "convex_hull", "surface",
        "skeleton" and "distances".
    within : array, optional
        A region of interest: a mask over the label axes, over those without T, or over Y and X. Only objects that have
        more than half of their pixels in it are measured, each in full.
    threads : int, optional
        By default, one for each core.
    progress : callable, optional
        Receives the completed fraction, from any thread. Raise from it to cancel.

    Returns
    -------
    dict of str to (object,) ndarray
        The columns of the table, with rows ordered by frame and then by id. Lengths are in micrometers if the pixel
        size is known along all of the objects' axes, and else in pixels.

    Raises
    ------
    InputError
        If `objects` or `within` has the wrong shape, `objects` does not hold non-negative integers, or a group is
        unknown.
    """
    return compute_measurements(objects, image, within, threads, progress, groups).columns


def compute_measurements(
    objects: Array,
    image: Image,
    within: Array | None,
    threads: int | None,
    progress: ProgressCallback | None,
    groups: Iterable[str] = (),
) -> ObjectMeasurements:
    """Return the table of `measure_objects`, which describes the parameters, with each object's bounding box."""
    group_names = validate_groups(groups)
    frames = open_label_array(objects, image, "objects")
    region = open_region(within, image)
    tiles = frames.list_tiles(get_thread_count(threads))

    def measure_tile(tile_index: int) -> Accumulators:
        frame, box = tiles[tile_index]
        outer = expand_box(box, LABEL_HALO, frames.spatial_shape)
        labels = frames.read(frame, outer)
        is_in_region = read_region_mask(region, frame, box)
        pixels = image.read(frame, box) if labels.any() else np.empty((image.channel_count, 0, 0, 0))
        return accumulate_tile(labels, outer, box, frame, pixels, is_in_region)

    def measure_batch(tile_indices: range) -> ObjectMeasurements:
        def report_passes(pass_count: float) -> None:
            """Report progress in passes over the batch: one over its tiles, and at most one for each group."""
            if progress is not None:
                progress((tile_indices.start + len(tile_indices) * pass_count / (1 + len(group_names))) / len(tiles))

        def report_and_measure_tile(tile_index: int) -> Accumulators:
            report_passes((tile_index - tile_indices.start) / len(tile_indices))
            return measure_tile(tile_index)

        merged = merge_accumulators(map_in_threads(report_and_measure_tile, tile_indices, threads))
        selected = merged.select_rows(2 * merged.region_pixel_count > merged.pixel_count)
        visitor = ObjectVisitor(selected, frames, image, threads, lambda pass_count: report_passes(1 + pass_count))
        return ObjectMeasurements(
            columns=build_object_table(ObjectProperties(selected, image, visitor, region), group_names),
            box_starts=np.column_stack([selected.frame, selected.box_start]).astype(np.int32),
            box_stops=np.column_stack([selected.frame + 1, selected.box_stop]).astype(np.int32),
        )

    batch_size = len(tiles) // frames.frame_count * _FRAMES_PER_BATCH
    batches = [
        measure_batch(range(start, min(start + batch_size, len(tiles)))) for start in range(0, len(tiles), batch_size)
    ]
    # Popping frees each batch's column as soon as it has been copied.
    names = list(batches[0].columns)
    return ObjectMeasurements(
        columns={name: np.concatenate([batch.columns.pop(name) for batch in batches]) for name in names},
        box_starts=np.concatenate([batch.box_starts for batch in batches]),
        box_stops=np.concatenate([batch.box_stops for batch in batches]),
    )
