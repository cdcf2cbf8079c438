"""Converting napari Image layers into a `compute.Image`, with its channels, axes and calibration."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from inspect import unwrap
from typing import Any

import numpy as np
from napari.layers import Image, Layer

from napari_woperator import compute
from napari_woperator.compute.data import (
    AxisCalibration,
    Box,
    LazyView,
    convert_to_standard_units,
    get_calibrated_spacing,
)
from napari_woperator.compute.runtime import MAX_EAGER_PIXEL_COUNT
from napari_woperator.io.project.pixels import compute_pixel_digest, is_in_memory

from .provenance import get_provenance, merge_provenances
from .transform import PixelGrid

ImageLayers = tuple[Image, ...]
"""The layers of one image: a single layer, or one for each channel."""

_UNCALIBRATED = AxisCalibration(1, None)


def unwrap_layers(layers: Image | Sequence[Image]) -> ImageLayers:
    """Return `layers` as a tuple without napari's plugin proxies, which are slow and fail identity comparisons."""
    if isinstance(layers, Layer):
        return (unwrap(layers),)
    return tuple(map(unwrap, layers))


def get_full_resolution_data(layer: Layer) -> Any:
    """Return `layer.data`, or its first pyramid level if the layer is multiscale."""
    return layer.data[0] if layer.multiscale else layer.data


def compute_checksum(data: object) -> int:
    """Return the CRC-32 of a NumPy array, or 0 for other `data`. It detects in-place writes, which emit no event."""
    if not isinstance(data, np.ndarray):
        return 0
    return zlib.crc32(np.ascontiguousarray(data).data)


def can_be_channels(first: Image, other: Image) -> bool:
    """Return whether neither layer is RGB and both have the same shape and transform."""
    if first.rgb or other.rgb or first.data.shape != other.data.shape:
        return False
    points = np.vstack([np.zeros(first.ndim), np.eye(first.ndim)])
    return all(np.allclose(first.data_to_world(point), other.data_to_world(point)) for point in points)


def group_composites(layers: Iterable[Image]) -> list[ImageLayers]:
    """Group consecutive `layers` into images.

    A layer with additive blending on the same pixel grid as the preceding image is a further channel of that image.
    This is how napari splits a channel axis into layers.
    """
    groups: list[ImageLayers] = []
    for layer in layers:
        if groups and layer.blending == "additive" and can_be_channels(groups[-1][0], layer):
            groups[-1] += (layer,)
        else:
            groups.append((layer,))
    return groups


class LayerImage:
    """A snapshot of the layers of one image.

    Two snapshots are equal if they have the same layers, pixels, axes, calibration and channel names.

    Parameters
    ----------
    layers : tuple of Image
        One layer, or one for each channel.
    axes : str
        The axes of each layer.
    has_assumed_axes : bool
        Whether `axes` were inferred instead of explicit.
    revision : int
        The number of assignments to the layers' `data`. It replaces the checksum of a large image, whose array may be
        assigned again with different values.

    Attributes
    ----------
    layer : Image
        The first of `layers`.
    grid : PixelGrid
        The pixel grid of `layer`.
    source : ImageSource or None
        How to read the same image from its files.
    files : tuple of Path
        The files of all layers.
    is_large : bool
        Whether the image exceeds `MAX_EAGER_PIXEL_COUNT`, is multiscale or is not a NumPy array.
    image : compute.Image
        The operator's input. It retains its intensity statistics between strokes, and is safe to use in a worker.
    cached_image : compute.Image
        `image` with a cache of intermediate results, for computations that are repeated after every stroke.

    Raises
    ------
    InputError
        If several `layers` are not single channels on the same pixel grid.
    """

    def __init__(self, layers: ImageLayers, axes: str, *, has_assumed_axes: bool = False, revision: int = 0) -> None:
        self.layers = layers
        self.layer = layers[0]
        self.axes = axes
        self.has_assumed_axes = has_assumed_axes
        for other in layers[1:]:
            if "C" in axes or not can_be_channels(self.layer, other):
                raise compute.InputError(
                    f"“{self.layer.name}” and “{other.name}” are not single channels on the same pixels."
                )
        self.grid = PixelGrid(self.layer, axes)

        provenances = [get_provenance(layer) for layer in layers]
        self._provenance = merge_provenances(provenances)
        self.source = self._provenance.source
        sources = [provenance.source for provenance in provenances if provenance.source]
        self.files = tuple(dict.fromkeys(file for source in sources for file in source.files))

        self._arrays = [get_full_resolution_data(layer) for layer in layers]
        is_numpy = all(isinstance(array, np.ndarray) for array in self._arrays)
        self.is_large = self.grid.size > MAX_EAGER_PIXEL_COUNT or self.layer.multiscale or not is_numpy
        self.image = self._create_image()
        self.cached_image = replace(self.image, cache=compute.Cache.create())

        array_ids = tuple(map(id, self._arrays))
        content_key = revision if self.is_large else tuple(map(compute_checksum, self._arrays))
        calibration = (self.image.spacing, self.image.unit, self.image.frame_times)
        self._comparison_key = (layers, array_ids, content_key, axes, calibration, self.image.channel_names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LayerImage) and self._comparison_key == other._comparison_key

    def __hash__(self) -> int:
        return hash(self._comparison_key)

    @cached_property
    def digest(self) -> str:
        """The hash of the pixels by which a project identifies the image."""
        return compute_pixel_digest(self.image.data)

    @cached_property
    def channel_first_digest(self) -> str:
        """The hash of the pixels with any channel axis first. Unlike `digest`, it survives reopening a project."""
        channel_axis = self.image.axes.find("C")
        data: Any = self.image.data
        if channel_axis <= 0 or not hasattr(data, "transpose"):
            return self.digest
        return compute_pixel_digest(np.moveaxis(data, channel_axis, 0))

    def has_replaced_data(self) -> bool:
        """Return whether any layer has been assigned a different array since this snapshot was taken."""
        return any(
            get_full_resolution_data(layer) is not array for layer, array in zip(self.layers, self._arrays, strict=True)
        )

    def create_label_image(self, labels: Any) -> compute.Image:
        """Wrap `labels`, an array of shape `grid.shape`, in an image with the layer's current calibration."""
        return replace(self.image.labelled(labels), calibration=self._merge_calibrations())

    def _create_image(self) -> compute.Image:
        data = self._arrays[0]
        axes = self.axes
        if len(self._arrays) > 1:
            data = _LazyChannelStack(self._arrays)
            axes = "C" + axes
        if self.layer.rgb:
            axes += "S"
        if self._provenance.display:
            # Convert the pixels as batch processing does when it reads the file. A palette adds an RGB axis.
            data = self._provenance.display(data)
            if data.ndim > len(axes):
                axes += "S"
        spacing, unit = self._get_pixel_size()
        return self._add_channel_metadata(
            compute.Image(data, axes, spacing, unit, calibration=self._merge_calibrations())
        )

    def _add_channel_metadata(self, image: compute.Image) -> compute.Image:
        """Add the file's channel names and channel selection, if they match the channel count of `image`."""
        names = self._provenance.channel_names
        selection = self._provenance.channel_selection
        channel_count = image.size("C")
        return replace(
            image,
            channel_names=names if names and len(names) == channel_count else None,
            channel_selection=selection if selection and len(selection.indices) == channel_count else None,
        )

    def _get_layer_calibration(self) -> dict[str, AxisCalibration]:
        """Return the calibration of each label axis according to the layer's transform and units."""
        origin = self.grid.to_world([0] * len(self.grid.axes))
        calibration = {}
        for axis, size in zip(self.grid.axes, self.grid.get_world_spacing(), strict=True):
            dim = self.axes.index(axis)
            calibration[axis] = AxisCalibration(float(size), str(self.layer.units[dim]), float(origin[dim]))
        return calibration

    def _get_pixel_size(self) -> tuple[tuple[float, ...] | None, str | None]:
        """Return the spacing and unit of the layer, or those of its file if the layer has none."""
        spacing, unit = get_calibrated_spacing(self._get_layer_calibration(), self.axes)
        if spacing:
            return spacing, unit
        return get_calibrated_spacing(self._provenance.calibration, self.axes)

    def _merge_calibrations(self) -> dict[str, AxisCalibration]:
        """Return the layer's calibration, with the file's step and start position where the layer has none."""
        layer_calibration = convert_to_standard_units(self._get_layer_calibration())
        file_calibration = convert_to_standard_units(self._provenance.calibration)
        calibration: dict[str, AxisCalibration] = {}
        for axis, layer_axis in layer_calibration.items():
            file_axis = file_calibration.get(axis)
            if layer_axis != _UNCALIBRATED:
                file_start = file_axis.start if file_axis is not None and file_axis.unit == layer_axis.unit else 0.0
                calibration[axis] = layer_axis._replace(start=layer_axis.start or file_start)
            elif file_axis is not None:
                calibration[axis] = file_axis

        layer_time = layer_calibration.get("T")
        file_time = file_calibration.get("T")
        if layer_time is None:
            return calibration
        if self._provenance.time_step:
            calibration["T"] = AxisCalibration(self._provenance.time_step, "second")
        elif file_time is not None and (layer_time.unit is None or layer_time.size == file_time.size):
            calibration["T"] = file_time  # `layer.scale` cannot represent the time of each frame
        return calibration


class _LazyChannelStack(LazyView):
    """Arrays that are stacked along a new first axis on indexing. NumPy and dask would copy all of them in advance."""

    def __init__(self, arrays: list[Any]) -> None:
        dtype = np.result_type(*(array.dtype for array in arrays))
        super().__init__((len(arrays), *arrays[0].shape), dtype, partial(_stack_channels, arrays, dtype))
        if not all(map(is_in_memory, arrays)):
            self.chunks = None  # `is_in_memory` tests for the presence of this attribute


def _stack_channels(arrays: list[Any], dtype: np.dtype, box: Box) -> np.ndarray:
    return np.stack([np.asarray(array[box[1:]]) for array in arrays[box[0]]], dtype=dtype)
