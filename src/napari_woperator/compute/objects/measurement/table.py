"""The registry of the columns of an object table: their names, their order, and how each is derived."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ...data.image import Image
from ...errors import InputError
from .intensity import MAXIMUM, MEDIAN, MINIMUM, STANDARD_DEVIATION
from .properties import ObjectProperties

Columns = dict[str, np.ndarray]
"""A table: one-dimensional arrays of equal length, by column name."""


class Column(NamedTuple):
    """The definition of one column.

    Attributes
    ----------
    name : str
    compute : callable
        Returns the (object,) values, or (object, channel) values in a group that is `per_channel`.
    condition : callable, optional
        Returns whether the table has this column. By default it always does.
    """

    name: str
    compute: Callable[[ObjectProperties], np.ndarray]
    condition: Callable[[ObjectProperties], bool] | None = None


class ColumnGroup(NamedTuple):
    """Related columns.

    Attributes
    ----------
    columns : list of Column
    per_channel : bool
        The columns are repeated for each channel, with its name as a suffix.
    title : str or None
        Describes an optional group to users. A group without a title is in every table.
    """

    columns: list[Column]
    per_channel: bool = False
    title: str | None = None


def _is_2d(objects: ObjectProperties) -> bool:
    return objects.ndim == 2


def _is_3d(objects: ObjectProperties) -> bool:
    return objects.ndim == 3


def _has_frame_times(objects: ObjectProperties) -> bool:
    return objects.image.frame_times is not None


COLUMN_GROUPS = {
    "identity": ColumnGroup(
        [
            Column("frame", lambda objects: objects.accumulators.frame),
            Column(
                "time_s",
                lambda objects: np.array(objects.image.frame_times)[objects.accumulators.frame],
                _has_frame_times,
            ),
            Column("object", lambda objects: objects.accumulators.object_id),
        ]
    ),
    "size": ColumnGroup(
        [
            Column("pixels", lambda objects: objects.accumulators.pixel_count.astype(int)),
            Column("area", lambda objects: objects.size, _is_2d),
            Column("volume", lambda objects: objects.size, _is_3d),
            Column("unit", lambda objects: np.full(objects.object_count, objects.units.name)),
        ]
    ),
    "position": ColumnGroup(
        [
            Column("x", lambda objects: objects.centroid[:, -1]),
            Column("y", lambda objects: objects.centroid[:, -2]),
            Column("z", lambda objects: objects.centroid[:, -3], _is_3d),
        ]
    ),
    "shape": ColumnGroup(
        [
            Column("diameter", lambda objects: objects.equivalent_diameter),
            Column("length", lambda objects: objects.axis_lengths[:, -1]),
            Column("width", lambda objects: objects.axis_lengths[:, 0]),
            Column("eccentricity", lambda objects: objects.eccentricity, _is_2d),
            Column("perimeter", lambda objects: objects.perimeter, _is_2d),
            Column("circularity", lambda objects: objects.circularity, _is_2d),
        ]
    ),
    "border": ColumnGroup([Column("on_border", lambda objects: objects.touches_border)]),
    "intensity": ColumnGroup(
        [
            Column("mean_intensity", lambda objects: objects.mean_intensity),
            Column("total_intensity", lambda objects: objects.accumulators.intensity_sums),
        ],
        per_channel=True,
    ),
    "intensity_statistics": ColumnGroup(
        [
            Column("median_intensity", lambda objects: objects.intensity_statistics[:, MEDIAN]),
            Column("min_intensity", lambda objects: objects.intensity_statistics[:, MINIMUM]),
            Column("max_intensity", lambda objects: objects.intensity_statistics[:, MAXIMUM]),
            Column("std_intensity", lambda objects: objects.intensity_statistics[:, STANDARD_DEVIATION]),
        ],
        per_channel=True,
        title="Median, minimum, maximum and standard deviation",
    ),
    "background": ColumnGroup(
        [
            Column("background_intensity", lambda objects: objects.background_intensity),
            Column("corrected_mean_intensity", lambda objects: objects.corrected_mean_intensity),
            Column(
                "corrected_total_intensity",
                lambda objects: objects.corrected_mean_intensity * objects.accumulators.pixel_count[:, None],
            ),
        ],
        per_channel=True,
        title="Background-corrected intensity",
    ),
    "convex_hull": ColumnGroup(
        [
            Column("feret_diameter", lambda objects: objects.feret_diameter),
            Column("solidity", lambda objects: objects.solidity),
        ],
        title="Feret diameter and solidity",
    ),
    "surface": ColumnGroup(
        [
            Column("surface_area", lambda objects: objects.surface_area, _is_3d),
            Column("sphericity", lambda objects: objects.sphericity, _is_3d),
        ],
        title="Surface area and sphericity (3D)",
    ),
    "skeleton": ColumnGroup(
        [
            Column("skeleton_length", lambda objects: objects.skeleton_length),
            Column("branch_points", lambda objects: objects.branch_point_count),
        ],
        title="Skeleton length and branch points",
    ),
    "distances": ColumnGroup(
        [
            Column("neighbour_distance", lambda objects: objects.neighbour_distance),
            Column("border_distance", lambda objects: objects.border_distance),
            Column("region_edge_distance", lambda objects: objects.region_edge_distance),
        ],
        title="Distances to the nearest neighbour and to the edge",
    ),
}
"""All columns of an object table, in their order. Exported files have these names, so they do not change."""
OPTIONAL_GROUPS = {name: group.title for name, group in COLUMN_GROUPS.items() if group.title is not None}
"""The title of each group that `groups=` can add, by its name. Stored analyses have these names."""


def validate_groups(groups: str | Iterable[str]) -> tuple[str, ...]:
    """Return the distinct `groups` in table order, or raise `InputError` if one is not in `OPTIONAL_GROUPS`."""
    requested = [groups] if isinstance(groups, str) else list(groups)
    for name in requested:
        if name not in OPTIONAL_GROUPS:
            raise InputError(f"Unknown measurement group {name!r}; the groups are {', '.join(OPTIONAL_GROUPS)}.")
    return tuple(name for name in OPTIONAL_GROUPS if name in requested)


def build_object_table(objects: ObjectProperties, groups: tuple[str, ...]) -> Columns:
    """Return the default columns and those of the optional `groups`, with a row for each of `objects`."""
    table: Columns = {}
    for group_name, group in COLUMN_GROUPS.items():
        if group_name in OPTIONAL_GROUPS and group_name not in groups:
            continue
        values_by_name = {
            column.name: column.compute(objects)
            for column in group.columns
            if column.condition is None or column.condition(objects)
        }
        if not group.per_channel:
            table |= values_by_name
            continue
        for channel, suffix in enumerate(get_channel_suffixes(objects.image)):
            table |= {name + suffix: values[:, channel] for name, values in values_by_name.items()}
    return table


def get_channel_suffixes(image: Image) -> list[str]:
    """Return a suffix such as "_DAPI", "_2" or "_red" for each channel; "" for the only one, if it has no name."""
    channel_count = image.size("C")
    if image.channel_names:
        names = list(image.channel_names)
    elif channel_count > 1:
        names = [str(index + 1) for index in range(channel_count)]
    else:
        names = [""]
    colours = ["red", "green", "blue"] if image.is_rgb else [""]
    return ["".join(f"_{part}" for part in (name, colour) if part) for name in names for colour in colours]
