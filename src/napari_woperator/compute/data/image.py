"""An array with named axes, which is read frame by frame as blocks of shape (C, Z, Y, X)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError
from ..preprocessing.intensity_statistics import IntensityStatistics, collect_statistics, get_statistics_boxes
from ..runtime.cache import NO_CACHE, Cache
from ..settings import MAX_CHANNELS
from .arrays import Array, is_dask_array
from .axes import rearrange_axes, remove_channel_axes, validate_axes
from .boxes import Box, Shape
from .calibration import (
    AxisCalibration,
    Calibration,
    convert_to_standard_units,
    create_time_step,
    get_calibrated_spacing,
    map_spacing_to_axes,
    validate_time_step,
)
from .channels import ChannelSelection, find_channels_by_index, find_channels_by_name, take_channels


@dataclass(frozen=True, eq=False)
class Image:
    """An array with axis names and calibration.

    Parameters
    ----------
    data : array
        Any object with `shape`, `dtype` and slicing, such as a NumPy, zarr or dask array. It must not be modified while
        the image is in use, because statistics of it are cached.
    axes : str
        One of the letters T, Z, C, Y, X and S (colour samples) for each axis, in any order.
    spacing : tuple of float, optional
        The pixel size along (Z,) Y and X, in `unit`. Z may be omitted if it is unknown.
    unit : str, optional
        The unit of `spacing`, such as "micrometer".
    channel_names : tuple of str, optional
        A distinct name for each index of the C axis. An operator selects its input channels by name.
    channel_selection : ChannelSelection, optional
        The indices of the channels in their file. Without names, an operator selects its input channels by these.
    calibration : mapping of str to AxisCalibration, optional
        The file's metadata for each axis: pixel size, position and frame times.
    cache : Cache, optional
        With `Cache.create()`, training and prediction cache intermediate results, and are faster when repeated.
    """

    data: Array
    axes: str
    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    channel_names: tuple[str, ...] | None = None
    channel_selection: ChannelSelection | None = None
    calibration: Calibration = field(default_factory=dict)
    cache: Cache = field(default=NO_CACHE, repr=False)

    def __post_init__(self) -> None:
        self._validate_data()
        if self.spacing is not None:
            spacing = tuple(map(float, self.spacing))
            spatial_axes = "ZYX" if "Z" in self.axes else "YX"
            if len(spacing) not in (2, len(spatial_axes)) or not all(0 < size < math.inf for size in spacing):
                raise InputError(f"The spacing needs one positive number for each of {spatial_axes}, got {spacing}.")
            object.__setattr__(self, "spacing", spacing)
        if self.channel_names is not None:
            names = tuple(self.channel_names)
            if not len(names) == len(set(names)) == self.size("C"):
                raise InputError(f"channel_names must be {self.size('C')} distinct names, got {names}.")
            object.__setattr__(self, "channel_names", names)

    def _validate_data(self) -> None:
        shape = tuple(self.data.shape)
        validate_axes(self.axes)
        if len(self.axes) != len(shape):
            raise InputError(f"The axes {self.axes} do not fit an image of shape {shape}.")
        if 0 in shape:
            raise InputError(f"The image is empty: its shape is {shape}.")
        if np.dtype(self.data.dtype).kind not in "buif":
            raise InputError(f"The image must contain real numbers, got dtype {self.data.dtype}.")
        if self.size("S") > 4:
            raise InputError(f"The S axis has at most 4 colour samples, got {self.size('S')}; use C for channels.")
        if self.channel_count > MAX_CHANNELS:
            raise InputError(f"The image has {self.channel_count} channels; the limit is {MAX_CHANNELS}.")

    def size(self, axis: str) -> int:
        """Return the length of the axis with the letter `axis`, or 1 if the image does not have it."""
        return int(self.data.shape[self.axes.index(axis)]) if axis in self.axes else 1

    @property
    def label_axes(self) -> str:
        """The axes of a label array for this image: `axes` without C and S."""
        return remove_channel_axes(self.axes)

    @property
    def label_shape(self) -> tuple[int, ...]:
        """The shape of a label array for this image."""
        return tuple(map(self.size, self.label_axes))

    @property
    def spatial_shape(self) -> Shape:
        """The lengths of Z, Y and X."""
        return self.size("Z"), self.size("Y"), self.size("X")

    @property
    def is_rgb(self) -> bool:
        """Whether the S axis is RGB or RGBA."""
        return self.size("S") >= 3

    @property
    def channel_count(self) -> int:
        """The number of values per pixel, excluding alpha."""
        return self.size("C") * (3 if self.is_rgb else 1)

    @property
    def axis_calibrations(self) -> dict[str, AxisCalibration]:
        """The `calibration` of the image's axes. If `spacing` differs from it, `spacing` replaces Z, Y and X."""
        calibrations = {axis: entry for axis, entry in self.calibration.items() if axis in self.axes}
        if "T" in calibrations and len(calibrations["T"].offsets) != self.size("T"):
            # The offsets were recorded for a different number of frames.
            calibrations["T"] = calibrations["T"]._replace(offsets=())
        if get_calibrated_spacing(calibrations, self.axes) == (self.spacing, self.unit):
            return calibrations
        temporal = {axis: entry for axis, entry in calibrations.items() if axis == "T"}
        spatial = {axis: AxisCalibration(size, self.unit) for axis, size in map_spacing_to_axes(self.spacing).items()}
        return temporal | spatial

    @property
    def time_step(self) -> float | None:
        """Seconds from one frame to the next; None if that is unknown or the frames are unevenly spaced."""
        time_axis = convert_to_standard_units(self.axis_calibrations).get("T")
        return time_axis.size if time_axis and time_axis.unit and time_axis.size else None

    @cached_property
    def frame_times(self) -> tuple[float, ...] | None:
        """Seconds from the first frame to each frame: as recorded, else multiples of `time_step`, else None."""
        time_axis = convert_to_standard_units(self.axis_calibrations).get("T")
        if time_axis is None or time_axis.unit is None:
            return None
        return time_axis.offsets or tuple(frame * time_axis.size for frame in range(self.size("T")))

    @cached_property
    def statistics(self) -> IntensityStatistics:
        """Intensity statistics of a sample of bounded size from all frames."""
        boxes = get_statistics_boxes(self.size("T"), self.spatial_shape)
        return collect_statistics([self.read(frame, box) for frame, box in boxes])

    def with_time_step(self, time_step: float) -> "Image":
        """Return the image with evenly spaced frames, replacing any recorded times.

        Parameters
        ----------
        time_step : float
            The frame interval in seconds. It has no effect on an image without a T axis.
        """
        time_axis = AxisCalibration(validate_time_step(time_step), "second")
        return replace(self, calibration={**self.calibration, "T": time_axis})

    def with_frame_times(self, frame_times: Sequence[float]) -> "Image":
        """Return the image with a time for each frame.

        Parameters
        ----------
        frame_times : sequence of float
            In seconds, strictly increasing. Times are reported relative to the first.
        """
        frame_count = self.size("T")
        if len(frame_times) != frame_count:
            raise InputError(f"frame_times has {len(frame_times)} values, but the image has {frame_count} frames.")
        time_axis = create_time_step(frame_times, "second")
        if frame_count > 1 and not time_axis.offsets:
            raise InputError("frame_times must be finite and strictly increasing.")
        return replace(self, calibration={**self.calibration, "T": time_axis})

    def labelled(self, labels: Array) -> "Image":
        """Wrap a label array in an image with this image's `label_axes`, spacing and calibration.

        Parameters
        ----------
        labels : array of shape `label_shape`
        """
        return Image(labels, self.label_axes, self.spacing, self.unit, calibration=self.calibration)

    def with_channels(self, indices: Sequence[int]) -> "Image":
        """Return an image of the channels at `indices` along C, without reading any pixels."""
        indices = tuple(indices)
        all_indices = tuple(range(self.size("C")))
        if indices == all_indices:
            return self
        if indices not in self._channel_subsets:
            selection = self.channel_selection or ChannelSelection(all_indices, len(all_indices))
            file_indices = tuple(selection.indices[index] for index in indices)
            self._channel_subsets[indices] = replace(
                self,
                data=take_channels(self.data, self.axes.index("C"), indices),
                channel_names=tuple(self.channel_names[index] for index in indices) if self.channel_names else None,
                channel_selection=ChannelSelection(file_indices, selection.total_count),
                cache=self.cache.get_namespace(indices),
            )
        return self._channel_subsets[indices]

    @cached_property
    def _channel_subsets(self) -> dict[tuple[int, ...], "Image"]:
        """The results of `with_channels`, cached so that each computes its `statistics` only once."""
        return {}

    def select_matching_channels(self, names: Sequence[str] | None, selection: ChannelSelection | None) -> "Image":
        """Return the channels that correspond to another image's: by `names` if both have them, else by `selection`."""
        if names and self.channel_names:
            return self.with_channels(find_channels_by_name(names, self.channel_names))
        if not selection:
            return self
        indices = find_channels_by_index(selection, self.channel_selection, self.size("C"))
        return self.with_channels(indices) if indices else self

    def get_slices(self, frame: int, box: Box) -> tuple[slice, ...]:
        """Return the slices of `data` for a (Z, Y, X) `box` of `frame`, with all channels except alpha."""
        slices = {
            "T": slice(frame, frame + 1),
            "C": slice(0, self.size("C")),
            "S": slice(0, 3 if self.is_rgb else 1),
        }
        slices.update(zip("ZYX", box, strict=True))
        return tuple(slices[axis] for axis in self.axes)

    def read(self, frame: int, box: Box) -> np.ndarray:
        """Return a (Z, Y, X) `box` of `frame` as an array of shape (C, Z, Y, X), in the dtype of `data`."""
        pixels = self.data[self.get_slices(frame, box)]
        if is_dask_array(pixels):
            from dask.local import get_sync  # scheduler="sync" would import `distributed`

            # Each tile already has its own thread; dask's thread pool or cluster would only queue the reads.
            pixels = pixels.compute(scheduler=get_sync)
        return as_block(np.asarray(pixels), self.axes)


ImageLike = Image | Array


def as_block(array: np.ndarray, axes: str) -> np.ndarray:
    """Rearrange pixels of one frame from `axes` to (C, Z, Y, X), merging S into C."""
    block = rearrange_axes(array, axes, "CSZYX")
    return block.reshape(-1, *block.shape[2:])


def as_array(data: Any) -> Any:
    """Return `data` unchanged if it has a dtype, and else convert it (a nested list, for example) to a NumPy array."""
    return data if hasattr(data, "dtype") else np.asarray(data)


def as_image(image: ImageLike, axes: str | None, spacing: tuple[float, ...] | None) -> Image:
    """Wrap an array in an `Image`, or override the `axes` and `spacing` of an `Image` where they are not None."""
    if not isinstance(image, Image):
        return Image(as_array(image), axes or "", spacing)
    if axes is not None and axes != image.axes:
        # The channel metadata is dropped, because a different axis may now be C.
        return Image(image.data, axes, image.spacing if spacing is None else spacing, image.unit)
    return image if spacing is None else replace(image, spacing=spacing)
