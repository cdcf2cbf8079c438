"""The summary table: how much of each frame each class covers."""

import math
from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, get_full_box
from ...data.image import Array, Image
from ...runtime.parallel import map_in_threads
from ...runtime.progress import ProgressCallback
from ..frames import FrameArray
from .inputs import open_label_array, open_region, read_region_mask
from .skeleton import measure_skeleton
from .table import Columns, validate_groups
from .units import MeasurementUnits


def summarise(
    labels: Array,
    image: Image,
    names: Mapping[int, str],
    *,
    groups: Iterable[str] = (),
    within: Array | None = None,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
) -> Columns:
    """Count the pixels of each class in each frame.

    Parameters
    ----------
    labels : array of int
        Class ids over the label axes of `image`. NumPy, zarr or dask, of any size.
    image : Image
        Provides the pixel size and the frame times.
    names : mapping of int to str
        The name of each class id that is to be counted.
    groups : iterable of str, optional
        As in `measure_objects`. "skeleton" adds the `skeleton_length` and `branch_points` of each class as a whole;
        the other groups add nothing to a summary.
    within : array, optional
        A region of interest: a mask over the label axes, over those without T, or over Y and X. Only its pixels count.
    threads : int, optional
        By default, one for each core.
    progress : callable, optional
        Receives the completed fraction, from any thread. Raise from it to cancel.

    Returns
    -------
    dict of str to ndarray
        A row for each frame and class, with the columns `frame`, `time_s` if frame times are known, `class`, `name`,
        `pixels`, `area` or `volume`, `unit`, and `fraction` of the frame or region, which is NaN if that is empty.

    Raises
    ------
    InputError
        If `labels` or `within` has the wrong shape, or a group is unknown.
    """
    has_skeletons = "skeleton" in validate_groups(groups)
    frames = open_label_array(labels, image, "labels")
    region = open_region(within, image)
    units = MeasurementUnits.from_image(image)
    tiles = frames.list_tiles()

    def report_passes(pass_count: float) -> None:
        if progress is not None:
            progress(pass_count / (1 + has_skeletons))

    def count_pixels(tile_index: int) -> tuple[int, list[int]]:
        """Return the number of a tile's pixels that lie in the region, in total and for each class."""
        report_passes(tile_index / len(tiles))
        frame, box = tiles[tile_index]
        values = frames.read(frame, box)
        is_in_region = read_region_mask(region, frame, box)
        if is_in_region is not None:
            values = values[is_in_region]
        return values.size, [int(np.count_nonzero(values == class_id)) for class_id in names]

    frame_totals = np.zeros(frames.frame_count, np.int64)
    class_counts = np.zeros((frames.frame_count, len(names)), np.int64)
    tile_counts = map_in_threads(count_pixels, range(len(tiles)), threads)
    for (frame, _), (total, counts) in zip(tiles, tile_counts, strict=True):
        frame_totals[frame] += total
        class_counts[frame] += np.array(counts, np.int64)

    frame_indices = np.arange(frames.frame_count).repeat(len(names))
    pixel_counts = class_counts.ravel()
    totals = frame_totals[frame_indices]
    table: Columns = {"frame": frame_indices}
    if image.frame_times is not None:
        table["time_s"] = np.array(image.frame_times)[frame_indices]
    table |= {
        "class": np.tile(list(names), frames.frame_count),
        "name": np.tile(list(names.values()), frames.frame_count),
        "pixels": pixel_counts,
        units.size_column: pixel_counts * math.prod(units.spacing),
        "unit": np.full(len(pixel_counts), units.name),
        "fraction": np.divide(pixel_counts, totals, out=np.full(len(pixel_counts), np.nan), where=totals > 0),
    }
    if has_skeletons:
        table |= _measure_class_skeletons(table, frames, region, units, lambda fraction: report_passes(1 + fraction))
    return table


def _measure_class_skeletons(
    table: Columns, frames: FrameArray, region: FrameArray | None, units: MeasurementUnits, progress: ProgressCallback
) -> Columns:
    """Return the skeleton columns for the rows of `table`. Each class is cropped to `region` before it is thinned."""
    row_count = len(table["frame"])

    def read_class_mask(row: int, box: Box) -> NDArray[np.bool_]:
        progress(row / row_count)
        frame = int(table["frame"][row])
        mask = frames.read(frame, box) == table["class"][row]
        is_in_region = read_region_mask(region, frame, box)
        return mask if is_in_region is None else mask & is_in_region

    lengths = np.zeros(row_count)
    branch_point_counts = np.zeros(row_count, np.int64)
    frame_box = get_full_box(frames.spatial_shape)
    for row in np.flatnonzero(table["pixels"]).tolist():
        lengths[row], branch_point_counts[row] = measure_skeleton(
            partial(read_class_mask, row), frame_box, units.spacing
        )
    return {"skeleton_length": lengths, "branch_points": branch_point_counts}


def add_object_counts(summary: Columns, objects: Columns, label: int) -> Columns:
    """Return `summary` with a column `objects`: how many rows the table `objects` has in each frame.

    `label` is the id of the class that `objects` describes. The column is NaN for every other class.
    """
    counts_by_frame = np.bincount(objects["frame"], minlength=summary["frame"].max() + 1)
    return summary | {"objects": np.where(summary["class"] == label, counts_by_frame[summary["frame"]], np.nan)}
