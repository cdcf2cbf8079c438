"""The format-independent representation of a shape drawn on one plane of an image."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import shapely
from numpy.typing import NDArray

from ...compute import InputError

# The values of `shapely.get_dimensions`.
POINT = 0
LINE = 1
AREA = 2

Geometries = NDArray[np.object_]
"""A one-dimensional array of shapely geometries."""

Points = NDArray[np.float64]
"""Coordinates of shape (n, 2), as x and y in pixels."""


@dataclass(frozen=True)
class Outline:
    """An area, a line or a set of points, with its class and plane. An attribute is None if the file omits it.

    Attributes
    ----------
    geometry : shapely.Geometry
        In pixels. The pixel in row r and column c spans x from c to c + 1, and y from r to r + 1.
    class_name : str or None
    colour : str or None
        As "#rrggbb".
    frame, z : int or None
        Zero-based indices along T and Z.
    object_id : int or None
        Outlines with the same id in one frame are slices of one object.
    name : str
    position : int or None
        Zero-based index in a plain ImageJ stack, which does not record whether its axis is Z or T.
    width : float
        Line width in pixels.
    position_counts_channels : bool
        Whether `position` is ImageJ's flat index, in which channels vary fastest, then slices, then frames.
    defaults_to_first_plane : bool
        Whether the format omits `frame` and `z` where they are 0, as QuPath's GeoJSON does.
    measurements : mapping of str to float
        Finite values by name. GeoJSON writes them; no format reads them.
    """

    geometry: shapely.Geometry
    class_name: str | None = None
    colour: str | None = None
    frame: int | None = None
    z: int | None = None
    object_id: int | None = None
    name: str = ""
    position: int | None = None
    width: float = 0.0
    position_counts_channels: bool = False
    defaults_to_first_plane: bool = False
    measurements: Mapping[str, float] = field(default_factory=dict, compare=False)


def split_geometries(geometries: shapely.Geometry | Geometries) -> tuple[Geometries, NDArray[np.intp]]:
    """Split multi-part geometries and nested collections into non-empty polygons, lines and points.

    Returns
    -------
    parts : (n,) array of shapely.Geometry
    geometry_indices : (n,) array of int
        The index in `geometries` of the geometry that contains each part.
    """
    parts, geometry_indices = shapely.get_parts(geometries, return_index=True)
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, parent_indices = shapely.get_parts(parts, return_index=True)
        geometry_indices = geometry_indices[parent_indices]
    is_nonempty = ~shapely.is_empty(parts)
    return parts[is_nonempty], geometry_indices[is_nonempty]


def require_finite(coordinates: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return `coordinates`, or raise InputError if any is NaN or infinite."""
    if not np.isfinite(coordinates).all():
        raise InputError("an outline has coordinates that are not finite numbers.")
    return coordinates
