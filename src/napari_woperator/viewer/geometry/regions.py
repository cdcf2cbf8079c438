"""A Shapes or Labels layer as the region of interest for measurements."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.layers import Labels, Shapes
from numpy.typing import NDArray

from napari_woperator.compute import ClassTable, InputError, SparseLabels
from napari_woperator.compute.data import create_label_mask
from napari_woperator.compute.objects import create_empty_plane

from ..layers.image_adapter import LayerImage, compute_checksum, get_full_resolution_data

_ELLIPSE_ANGLES = np.linspace(0, 2 * np.pi, 360, endpoint=False)[:, None]
_OPEN_SHAPE_TYPES = ("line", "path")


@dataclass(frozen=True)
class RegionLayer:
    """A snapshot of a region layer. Two snapshots are equal if the layer's content is unchanged.

    Attributes
    ----------
    layer : Shapes or Labels
        The layer. Shapes apply to every frame and slice.
    label : int
        The label of a Labels layer that forms the region. 0 selects all non-zero labels.
    content_key : Hashable
        A value that changes with the layer's content.
    outlines : list of ndarray, shape (vertex_count, layer.ndim)
        The closed shapes of a Shapes layer, as polygons in world coordinates.
    """

    layer: Shapes | Labels
    label: int
    content_key: Hashable
    outlines: list[NDArray[np.floating]] = field(compare=False)

    @classmethod
    def from_layer(cls, layer: Shapes | Labels, label: int, edit_count: int) -> RegionLayer:
        """Take a snapshot of `layer`. `edit_count` is the content key of labels that are not in memory."""
        if isinstance(layer, Labels):
            return cls(layer, label, compute_checksum(get_full_resolution_data(layer)) or edit_count, [])
        outlines = []
        for vertices, shape_type in zip(layer.data, layer.shape_type, strict=True):
            if shape_type in _OPEN_SHAPE_TYPES or len(vertices) <= 2:
                continue
            polygon = _sample_ellipse(vertices) if shape_type == "ellipse" else vertices
            outlines.append(np.array([layer.data_to_world(vertex) for vertex in polygon]))
        return cls(layer, 0, tuple(outline.tobytes() for outline in outlines), outlines)

    def create_mask(self, image: LayerImage) -> Any:
        """Return the region on the pixel grid of `image`.

        Returns
        -------
        array-like or SparseLabels
            Non-zero inside the region. It spans the label axes of `image`, or only the last of them.

        Raises
        ------
        InputError
            If a Labels layer does not cover `image`, or a Shapes layer has no closed shape.
        """
        if isinstance(self.layer, Shapes):
            return self._rasterise_shapes(image)
        data = get_full_resolution_data(self.layer)
        grid = image.grid
        if data.ndim >= len(grid.shape):
            if grid.locate_layer(self.layer) != grid.full_box:
                raise InputError(f"The region “{self.layer.name}” does not span the whole image.")
            if data.shape != grid.shape:
                data = data.reshape(grid.shape)
        else:
            grid.validate_trailing_alignment(self.layer)
        if self.label:
            return create_label_mask(data, self.label)
        return data

    def _rasterise_shapes(self, image: LayerImage) -> SparseLabels:
        """Fill `outlines` on one YX plane of `image`."""
        from shapely import Polygon, make_valid  # shapely is slow to import

        from napari_woperator.io.outlines import Outline, rasterise_outlines

        if not self.outlines:
            raise InputError(f"Draw the region in “{self.layer.name}”: a polygon, a rectangle or an ellipse.")
        # napari aligns coordinates by their last axes, so the padding fills any axes that the Shapes layer lacks.
        padding = [0.0] * image.layer.ndim
        xy_dims = image.grid.yx_dims[::-1]
        pixel_outlines = []
        for outline in self.outlines:
            vertices = np.array([image.grid.from_world([*padding, *vertex]) for vertex in outline])
            # napari's origin is the centre of the first pixel, and an Outline's is its corner.
            pixel_outlines.append(Outline(make_valid(Polygon(vertices[:, xy_dims] + 0.5))))
        return rasterise_outlines(pixel_outlines, create_empty_plane(image.image), ClassTable()).labels


def _sample_ellipse(corners: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return a polygon for the ellipse that is inscribed in the four `corners`, which is how napari stores it."""
    first_semi_axis = (corners[1] - corners[0]) / 2
    second_semi_axis = (corners[3] - corners[0]) / 2
    return corners.mean(axis=0) + np.cos(_ELLIPSE_ANGLES) * first_semi_axis + np.sin(_ELLIPSE_ANGLES) * second_semi_axis
