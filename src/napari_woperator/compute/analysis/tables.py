"""The tables of an analysis: one of objects for each set, and a summary that counts the sets."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from ..data.arrays import Array
from ..data.image import Image
from ..errors import InputError
from ..objects.measurement import Columns, MeasurementUnits, ObjectMeasurements, compute_measurements
from ..objects.measurement.inputs import open_label_array
from ..objects.measurement.table import get_channel_suffixes
from ..runtime.progress import ProgressCallback, create_subrange_callback
from .definition import Analysis, ObjectSet
from .relations import divide_or_nan, find_parents, look_up_column, subtract_children, summarise_children


def measure_channel_groups(
    objects: Array,
    channel_groups: Sequence[Image],
    within: Array | None,
    threads: int | None,
    progress: ProgressCallback | None,
    groups: Sequence[str] = (),
) -> ObjectMeasurements:
    """Return the measurements of `objects`, with the intensity columns of all `channel_groups`.

    Parameters
    ----------
    objects : array of int
    channel_groups : sequence of Image
        Different channels of one image, which may have more than one `Image` can hold.
    within, threads, progress, groups
        As for `measure_objects`.
    """
    suffixes = [suffix for image in channel_groups for suffix in get_channel_suffixes(image)]
    if len(channel_groups) > 1 and len(set(suffixes)) < len(suffixes):
        raise InputError("The images in channel_groups need distinct channel_names, which name their columns.")
    parts = []
    for index, image in enumerate(channel_groups):
        subrange = create_subrange_callback(progress, index / len(channel_groups), (index + 1) / len(channel_groups))
        parts.append(compute_measurements(objects, image, within, threads, subrange, groups))
    return parts[0]._replace(columns={name: column for part in parts for name, column in part.columns.items()})


def measure_sets(
    analysis: Analysis,
    objects: Mapping[str, Array],
    channel_groups: Sequence[Image],
    within: Array | None,
    threads: int | None,
    progress: ProgressCallback | None,
) -> dict[str, ObjectMeasurements]:
    """Measure each set, and add the columns of parents and children. `run_analysis` describes the parameters.

    The objects of sets that have the same root are related by id, and not by overlap.
    """
    missing_names = [name for name in analysis.names if name not in objects]
    if missing_names:
        raise InputError(f"objects has no label array for the sets {missing_names}.")
    child_sets = [object_set for object_set in analysis.object_sets if object_set.parent is not None]
    step_count = len(analysis.object_sets) + len(child_sets)
    step_callbacks = (
        create_subrange_callback(progress, index / step_count, (index + 1) / step_count) for index in range(step_count)
    )
    results = {
        object_set.name: measure_channel_groups(
            objects[object_set.name], channel_groups, within, threads, next(step_callbacks), object_set.measurements
        )
        for object_set in analysis.object_sets
    }

    def relate_to_parents(child_set: ObjectSet, parent_name: str, step_progress: ProgressCallback) -> None:
        child_objects = objects[child_set.name]
        parent_objects = objects[parent_name]
        parents = results[parent_name].columns
        children = results[child_set.name].columns
        measure_all = partial(measure_channel_groups, channel_groups=channel_groups, within=None, threads=threads)
        remainders = measure_all(subtract_children(parent_objects, child_objects), progress=step_progress).columns
        # A parent inside the region also counts those of its children that lie outside it.
        all_children = children
        if within is not None:
            all_children = measure_all(child_objects, progress=lambda _: step_progress(1)).columns
        if analysis.get_root_name(child_set.name) == analysis.get_root_name(parent_name):
            frames = np.append(remainders["frame"], parents["frame"])
            links = _link_equal_ids(frames, np.append(remainders["object"], parents["object"]))
        else:
            child_frames = open_label_array(child_objects, channel_groups[0], "objects")
            parent_frames = open_label_array(parent_objects, channel_groups[0], "objects")
            links = find_parents(child_frames, parent_frames, threads, partial(step_progress, 1))
        for table in (children, all_children):
            table["parent"] = look_up_column(links, "parent", table["frame"], table["object"], 0)
        parents.update(summarise_children(parents, all_children, remainders, child_set.name))

    for child_set in child_sets:
        assert child_set.parent is not None
        relate_to_parents(child_set, child_set.parent, next(step_callbacks))
    return results


def summarise_sets(analysis: Analysis, tables: Mapping[str, Columns], image: Image) -> Columns:
    """Count the objects of each set and kind in each frame. `AnalysisResult.summary` describes the columns."""
    frame_count = image.size("T")
    set_names = []
    kind_names = []
    object_counts = []
    pixel_counts = []
    fractions = []
    for object_set in analysis.object_sets:
        table = tables[object_set.name]
        set_counts = np.bincount(table["frame"], minlength=frame_count)
        selections = [("", np.ones(len(table["frame"]), bool))]
        selections += [(name, table["kind_id"] == kind_id) for kind_id, name in object_set.kind_table.names.items()]
        for kind_name, is_selected in selections:
            selected_frames = table["frame"][is_selected]
            set_names.append(object_set.name)
            kind_names.append(kind_name)
            object_counts.append(np.bincount(selected_frames, minlength=frame_count))
            pixel_counts.append(np.bincount(selected_frames, table["pixels"][is_selected], frame_count))
            fractions.append(
                divide_or_nan(object_counts[-1], set_counts) if kind_name else np.full(frame_count, np.nan)
            )
    frames = np.arange(frame_count).repeat(len(set_names))
    pixels = np.transpose(pixel_counts).ravel().astype(np.int64)
    units = MeasurementUnits.from_image(image)
    summary: Columns = {"frame": frames}
    if image.frame_times is not None:
        summary["time_s"] = np.array(image.frame_times)[frames]
    return summary | {
        "set": np.tile(set_names, frame_count),
        "kind": np.tile(kind_names, frame_count),
        "objects": np.transpose(object_counts).ravel(),
        "object_fraction": np.transpose(fractions).ravel(),
        "pixels": pixels,
        units.size_column: pixels * math.prod(units.spacing),
        "unit": np.full(len(frames), units.name),
    }


def _link_equal_ids(frames: np.ndarray, parent_ids: np.ndarray) -> Columns:
    """Return links as `find_parents` does, in which each of `parent_ids` is the parent of the child of the same id."""
    frames, parent_ids = np.unique(np.column_stack([frames, parent_ids]), axis=0).T
    return {"frame": frames, "object": parent_ids, "parent": parent_ids}
