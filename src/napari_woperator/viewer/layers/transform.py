"""Mapping between an image's pixels and napari's world coordinates, and aligning other layers with those pixels."""

from collections.abc import Iterable, Sequence
from itertools import product
from math import prod
from typing import Any

import dask.array as da
import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer
from numpy.typing import ArrayLike, NDArray

from napari_woperator.compute import InputError
from napari_woperator.compute.data import Box, Index, contains_box, create_box_at, get_full_box
from napari_woperator.compute.runtime import MAX_EAGER_PIXEL_COUNT

Coordinates = Sequence[float] | np.ndarray

MAX_VIEW_SIZE = 2048
"""Maximum size of the visible box along each axis, in image pixels, at any zoom."""

_ALIGNMENT_TOLERANCE = 0.05
"""Maximum distance between the pixel centres of two aligned layers, in pixels."""
_CANVAS_FILL_FRACTION = 0.97


def set_layer_transform(layer: Layer, transform: dict[str, Any]) -> None:
    """Apply a result of `PixelGrid.get_layer_transform`. Unchanged attributes are skipped, as each setter redraws."""
    for name, value in transform.items():
        current_value = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
        if np.array_equal(current_value, value):
            continue
        setattr(layer, name, value)
        if name == "units":
            # napari 0.10 slices a Shapes layer in the previous units until its transform is set again.
            layer.scale = layer.scale


def fit_view(viewer: ViewerModel, layers: Sequence[Layer]) -> None:
    """Fit the camera to `layers`, or to all layers if they have fewer axes than the viewer (a napari 0.10 limit)."""
    if layers[0].ndim == viewer.dims.ndim:
        viewer.fit_to_view(layers=list(layers))
    else:
        viewer.fit_to_view(layers=None)


class PixelGrid:
    """The pixel grid of an image layer. Indices and boxes span the label axes, which are all axes except "C".

    napari aligns layers by their last axes, so an aligned layer can omit the channel axis only if that axis is first.
    Otherwise it has a channel axis of length 1, scaled to cover all channels.

    Parameters
    ----------
    layer : Layer
        The image layer.
    axes : str
        One letter for each dimension of `layer`.

    Attributes
    ----------
    axes : str
        The label axes.
    shape : tuple of int
        The length of each label axis.
    size : int
        The number of pixels.
    full_box : Box
        The box that contains all pixels.
    yx_dims : list of int
        The positions of Y and X in the label axes.
    has_large_slices : bool
        Whether one YX slice has more than `MAX_EAGER_PIXEL_COUNT` pixels.
    """

    def __init__(self, layer: Layer, axes: str) -> None:
        self.layer = layer
        self.axes = axes.replace("C", "")
        self._channel_dim = axes.find("C")  # -1 without a channel axis
        self._label_dims = [dim for dim, axis in enumerate(axes) if axis != "C"]
        self.shape: Index = tuple(layer.data.shape[dim] for dim in self._label_dims)
        self.size = prod(self.shape)
        self.full_box = get_full_box(self.shape)
        self.yx_dims = [self.axes.index("Y"), self.axes.index("X")]
        self.has_large_slices = prod(self.shape[dim] for dim in self.yx_dims) > MAX_EAGER_PIXEL_COUNT

    def get_square_shape(self, size: int) -> Index:
        """Return a shape with `size` along Y and X, and 1 along the other label axes."""
        return tuple(size if axis in "YX" else 1 for axis in self.axes)

    def get_box_around(self, index: Sequence[int], size: int) -> Box:
        """Return a box inside the image around `index`: up to `size` pixels along Y and X, full along other axes."""
        box_shape = np.array(self.shape)
        box_shape[self.yx_dims] = np.minimum(box_shape[self.yx_dims], size)
        start = np.clip(index - box_shape // 2, 0, self.shape - box_shape)
        return create_box_at(start, box_shape)

    def to_world(self, index: Coordinates) -> NDArray[np.float64]:
        """Convert pixel coordinates on the label axes to world coordinates, of shape (layer.ndim,)."""
        point = np.zeros(self.layer.ndim)
        point[self._label_dims] = index
        return np.array(self.layer.data_to_world(point))

    def from_world(self, position: Sequence[float]) -> NDArray[np.float64]:
        """Convert world coordinates to fractional pixel coordinates on the label axes."""
        return np.asarray(self.layer.world_to_data(position))[self._label_dims]

    def find_pixel_index(self, position: Sequence[float]) -> Index | None:
        """Return the index of the pixel at the world coordinates `position`, or None outside the image."""
        index = np.rint(self.from_world(position)).astype(int)
        if np.all((index >= 0) & (index < self.shape)):
            return tuple(index.tolist())
        return None

    def get_world_spacing(self) -> NDArray[np.float64]:
        """Return the length of a pixel along each label axis, in world units."""
        origin = self.to_world([0] * len(self.shape))
        return np.array([np.linalg.norm(self.to_world(step) - origin) for step in np.eye(len(self.shape))])

    def get_layer_transform(self, origin: Sequence[int], target_layer: Layer | None = None) -> dict[str, Any]:
        """Return the transform that aligns another layer with this grid.

        Parameters
        ----------
        origin : sequence of int
            The index of the image pixel under the other layer's first pixel.
        target_layer : Layer, optional
            An existing layer, which determines whether the transform has a channel axis. By default, the transform is
            for a new layer with data from `to_layer_data`.

        Returns
        -------
        dict
            `scale`, `translate`, `rotate`, `shear`, `affine` and `units`, for a layer's constructor or for
            `set_layer_transform`.
        """
        layer = self.layer
        scale = np.array(layer.scale)
        corner = np.zeros(layer.ndim)
        corner[self._label_dims] = origin

        if target_layer is None:
            has_channel_axis = self._channel_dim > 0
        else:
            has_channel_axis = self._channel_dim >= 0 and target_layer.ndim == layer.ndim
        if has_channel_axis and (target_layer is None or target_layer.data.shape[self._channel_dim] == 1):
            channel_count = layer.data.shape[self._channel_dim]
            scale[self._channel_dim] *= channel_count
            corner[self._channel_dim] = (channel_count - 1) / 2

        translate = layer.affine.inverse(layer.data_to_world(corner)) if corner.any() else layer.translate
        dims = list(range(layer.ndim)) if has_channel_axis else self._label_dims
        shear_matrix = np.zeros((layer.ndim, layer.ndim))
        shear_matrix[np.triu_indices(layer.ndim, 1)] = layer.shear
        return {
            "scale": scale[dims],
            "translate": np.array(translate)[dims],
            "rotate": layer.rotate[np.ix_(dims, dims)],
            "shear": shear_matrix[np.ix_(dims, dims)][np.triu_indices(len(dims), 1)],
            "affine": layer.affine.affine_matrix[np.ix_([*dims, -1], [*dims, -1])],
            "units": tuple(layer.units[dim] for dim in dims),
        }

    def insert_channel_entry(self, values: ArrayLike, fill_value: int) -> np.ndarray:
        """Insert `fill_value` into shapes or coordinates, if an aligned layer needs a channel axis.

        The last axis of `values` has one entry for each label axis.
        """
        if self._channel_dim <= 0:
            return np.asarray(values)
        return np.insert(values, self._channel_dim, fill_value, axis=-1)

    def to_layer_data(self, array: Any) -> Any:
        """Insert a channel axis of length 1 into a NumPy or zarr `array`, if an aligned layer needs one."""
        if self._channel_dim <= 0:
            return array
        if not isinstance(array, np.ndarray):
            array = da.from_zarr(array)
        return np.expand_dims(array, self._channel_dim)

    def get_label_dims(self, layer: Layer) -> list[int]:
        """Return the positions of the label axes in another `layer`, which may or may not have a channel axis."""
        if layer.ndim == self.layer.ndim:
            return self._label_dims
        return list(range(layer.ndim))

    def locate_layer(self, layer: Layer, is_patch: bool = False) -> Box:
        """Return the box of the image that a Labels layer covers.

        Parameters
        ----------
        layer : Layer
            A layer that covers the full image, or a crop that is translated by an integer number of pixels.
        is_patch : bool
            Whether `layer` is known to be a crop. Otherwise a smaller layer at the image's origin is rejected, since
            it more probably belongs to another image or another resolution.

        Raises
        ------
        InputError
            If `layer` is not aligned with the grid, or extends beyond it.
        """
        dims = self.get_label_dims(layer)
        shape = np.array(layer.data.shape)[dims]
        if len(dims) == len(self.shape):
            offsets = self._compute_corner_offsets(layer)
            origin = np.rint(offsets[0])
            box = create_box_at(origin, shape)
            is_aligned = np.allclose(offsets, origin, rtol=0, atol=_ALIGNMENT_TOLERANCE)
            is_plausible = origin.any() or box == self.full_box or is_patch
            if is_aligned and contains_box(self.full_box, box) and is_plausible:
                return box
        raise self._create_alignment_error(layer)

    def validate_trailing_alignment(self, layer: Layer) -> None:
        """Raise `InputError` unless `layer`, which has fewer axes than the grid, is aligned with its last axes."""
        if not np.allclose(self._compute_corner_offsets(layer), 0, rtol=0, atol=_ALIGNMENT_TOLERANCE):
            raise self._create_alignment_error(layer)

    def _compute_corner_offsets(self, layer: Layer) -> NDArray[np.float64]:
        """Return the grid coordinates minus the layer coordinates of corners of `layer`, on the last label axes."""
        dims = self.get_label_dims(layer)
        shape = np.array(layer.data.shape)[dims]
        # The transforms are affine, so the origin and one corner along each axis determine all pixels.
        corners = np.vstack([np.zeros(len(dims)), np.diag(np.maximum(shape - 1, 1))])
        layer_points = np.zeros((len(corners), layer.ndim))
        layer_points[:, dims] = corners
        layer_world_points = np.array([layer.data_to_world(point) for point in layer_points])
        world_points = np.zeros((len(corners), self.layer.ndim))
        world_points[:, self._label_dims[-len(dims) :]] = layer_world_points[:, dims]
        return np.array([self.from_world(point)[-len(dims) :] for point in world_points]) - corners

    def _create_alignment_error(self, layer: Layer) -> InputError:
        return InputError(
            f"The labels do not lie on the image's pixels: {_describe_layer(layer)}; {_describe_layer(self.layer)}."
        )

    def get_visible_box(self, viewer: ViewerModel) -> Box:
        """Return the pixels on the canvas, or the nearest ones, cropped to `MAX_VIEW_SIZE` about their centre."""
        # Computed from the camera, because `layer.corner_pixels` is stale until the next draw.
        camera = viewer.scene.camera
        half_size = np.array(viewer.canvas.size) / camera.zoom / 2
        directions = list(product((-1, 1), repeat=2))
        world_corners = np.tile(np.array(viewer.dims.point, dtype=float), (4, 1))
        world_corners[:, viewer.dims.displayed[-2:]] = camera.center[-2:] + half_size * directions
        corners = np.rint([self.from_world(corner) for corner in world_corners])
        corners = np.clip(corners, 0, np.array(self.shape) - 1)
        shape = np.ptp(corners, axis=0) + 1
        start = corners.min(axis=0) + np.maximum(shape - MAX_VIEW_SIZE, 0) // 2
        return create_box_at(start, np.minimum(shape, MAX_VIEW_SIZE))

    def centre_camera(self, viewer: ViewerModel, index: Coordinates, view_size: float) -> None:
        """Display the slice of pixel `index`, centred on it, with `view_size` pixels along the shorter canvas side."""
        first_dim = viewer.dims.ndim - self.layer.ndim
        point = np.array(viewer.dims.point, dtype=float)
        point[first_dim + np.array(self._label_dims)] = self.to_world(index)[self._label_dims]
        viewer.dims.point = tuple(point)
        viewer.scene.camera.center = tuple(point[list(viewer.dims.displayed)])
        viewer.scene.camera.zoom = min(viewer.canvas.size) / (view_size * self.get_world_spacing()[self.yx_dims].max())

    def fit_camera(self, viewer: ViewerModel, corners: np.ndarray, only_if_centred: bool) -> None:
        """Fit the camera to points of one slice. Does nothing unless the viewer displays the Y and X axes.

        Parameters
        ----------
        viewer : ViewerModel
            The viewer whose camera is changed.
        corners : ndarray, shape (point_count, len(axes))
            Pixel coordinates.
        only_if_centred : bool
            Do nothing unless the camera is already centred on `corners`, that is, the user has not panned.
        """
        first_dim = viewer.dims.ndim - self.layer.ndim
        if list(viewer.dims.displayed) != [first_dim + self._label_dims[dim] for dim in self.yx_dims]:
            return
        displayed_dims = np.subtract(viewer.dims.displayed, first_dim)
        world_corners = np.array([self.to_world(corner) for corner in corners])[:, displayed_dims]
        centre = (world_corners.min(axis=0) + world_corners.max(axis=0)) / 2
        camera = viewer.scene.camera
        if only_if_centred and not np.allclose(camera.center[-2:], centre):
            return
        camera.center = tuple(centre)
        camera.zoom = _CANVAS_FILL_FRACTION * (viewer.canvas.size / np.ptp(world_corners, axis=0)).min()


def _describe_layer(layer: Layer) -> str:
    """Return the shape and transform of `layer`, for an error message."""
    description = (
        f"“{layer.name}” has shape ({_format_values(layer.data.shape[: layer.ndim])}), "
        f"scale ({_format_values(layer.scale)}) and offset ({_format_values(layer.translate)})"
    )
    is_rotated = not np.allclose(layer.rotate, np.eye(layer.ndim))
    has_affine = not np.allclose(layer.affine.affine_matrix, np.eye(layer.ndim + 1))
    if is_rotated or np.any(layer.shear) or has_affine:
        description += ", and is rotated or sheared"
    return description


def _format_values(values: Iterable[float]) -> str:
    return ", ".join(f"{value:g}" for value in values)
