"""`ImageSource`, the reference through which the viewer, projects, batches and cluster workers read an image."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..compute import Image, InputError
from ..compute.data import (
    ChannelSelection,
    Well,
    clean_channel_names,
    find_channels_by_name,
    get_calibrated_spacing,
    get_full_box,
    take_channels,
)
from ..compute.runtime import is_large
from .formats.file_stack import stack_files
from .formats.lazy_array import LazyArray
from .formats.raw_image import RawImage, translate_decoder_errors
from .formats.registry import open_scene

AxesResolver = Callable[[tuple[int, ...]], str]
"""Returns the axes of an image from its shape, or raises `InputError`."""


class AmbiguousAxesError(InputError):
    """The file does not name its axes, and they cannot be inferred from its shape."""


class StackedAxis(NamedTuple):
    """An axis along which an image has a separate file for each index."""

    axis: str
    """T, Z or C."""
    values: tuple[str, ...]
    """The number or channel name in the file name at each index."""


@dataclass(frozen=True)
class ImageSource:
    """The location of an image, and the overrides with which to read it. It is picklable and holds no open file."""

    files: tuple[Path, ...]
    """The file to open or, with `stacked`, a file for each index along those axes in raster order."""
    scene: str = ""
    """The key of the scene in its file. If empty, the first scene."""
    stacked: tuple[StackedAxis, ...] = ()
    channels: tuple[int | str, ...] | None = None
    """The channels to read, by name or by number from 1. If None, all."""
    axes: str | None = None
    """Overrides the file's axes."""
    spacing: tuple[float, ...] | None = None
    """The pixel size in micrometres. Overrides the file's calibration."""
    name: str = field(default="", compare=False)
    """The name of the image's layer and the basis of its outputs' names."""
    scene_name: str = field(default="", compare=False)
    """Distinguishes it from the other scenes of its file. Empty if there are none."""
    component_files: tuple[Path, ...] = field(default=(), compare=False)
    """All files that contain a part of it, if the format lists them. If empty, they are `files`."""
    problem: str | None = field(default=None, compare=False)
    """The error message if listing it showed that it cannot be read."""
    time_step: float | None = None
    """The frame interval in seconds. Overrides the file's frame times."""
    well: Well | None = field(default=None, compare=False)
    """The well that the file's metadata or its scene names put it in."""

    @property
    def path(self) -> Path:
        """The first of `files`."""
        return self.files[0]

    @property
    def title(self) -> str:
        """The path and the scene name, for messages."""
        return f"{self.path} ({self.scene_name})" if self.scene_name else str(self.path)

    @property
    def summary(self) -> str:
        """A one-line description of its files and scene, or its `problem`."""
        if self.problem:
            return self.problem
        file_count = len(self.component_files or self.files)
        if file_count == 1:
            description = self.path.name
        elif self.stacked:
            stack_shape = " × ".join(f"{len(values)} {axis}" for axis, values in self.stacked)
            description = f"{file_count} files ({stack_shape}) from {self.path.name}"
        else:
            description = f"{file_count} files from {self.path.name}"
        return f"{description}, {self.scene_name}" if self.scene_name else description

    @contextmanager
    def open_raw_image(self) -> Iterator[RawImage]:
        """Open the file, and yield the image with its pixels unread."""
        if self.problem:
            raise InputError(self.problem)
        with open_scene(self.path, self.scene) as raw_image:
            yield stack_files(raw_image, self.files, self.scene, self.stacked) if self.stacked else raw_image

    def load(self, raw_image: RawImage | None = None, *, lazy: bool = False, slices_only: bool = False) -> RawImage:
        """Return the stored values as an array that outlives the open file.

        Parameters
        ----------
        raw_image : RawImage, optional
            The image, if its file is already open.
        lazy : bool, optional
            Return a lazy array even if the image is small, unless opening the file already decoded it.
        slices_only : bool, optional
            The caller will only index the result with one slice per axis. Where possible, a lazy array is then a
            `LazyArray`, which avoids the second that dask takes to import.

        Returns
        -------
        RawImage
            Its `data` is a NumPy array or, if the image is large, a dask array.
        """
        if raw_image is None:
            with self.open_raw_image() as open_image:
                return self.load(open_image, lazy=lazy, slices_only=slices_only)
        if raw_image.error_message:
            raise InputError(f"{self.title} cannot be read: {raw_image.error_message}")
        data = raw_image.data
        if isinstance(data, np.ndarray):
            return raw_image
        with translate_decoder_errors(self.path):
            if not lazy and not is_large(data.shape, data.dtype):
                native_dtype = np.dtype(data.dtype).newbyteorder("=")
                return replace(raw_image, data=np.require(data[get_full_box(data.shape)], native_dtype, ["C", "W"]))
            absolute_source = replace(self, files=tuple(file.resolve() for file in self.files))
            lazy_array = LazyArray.from_raw_image(raw_image, absolute_source.open_raw_image)
            # `read` converts for display and drops unnamed axes of length 1. Both need more than slicing.
            needs_squeeze = ("?", 1) in zip(raw_image.axes, lazy_array.shape, strict=True)
            if slices_only and raw_image.display is None and not needs_squeeze:
                return replace(raw_image, data=lazy_array)
            return replace(raw_image, data=lazy_array.to_dask())

    def read(self, resolve_axes: AxesResolver | None = None, raw_image: RawImage | None = None) -> Image:
        """Return the image as it is displayed, with the overrides and the channel selection applied.

        Parameters
        ----------
        resolve_axes : callable, optional
            Returns the axes for a shape. It is called if neither `axes` nor the file names them.
        raw_image : RawImage, optional
            The result of `load`, if the caller already has it.
        """
        raw_image = (raw_image or self.load()).convert_for_display()
        if self.axes is None or len(self.axes) != len(raw_image.axes):
            raw_image = raw_image.squeeze_axes("?")
        axes = self.axes.upper() if self.axes else self._resolve_file_axes(raw_image, resolve_axes)
        try:
            return self._create_image(raw_image, axes)
        except InputError as error:
            raise InputError(f"{self.title}: {error}") from error

    def get_channel_indices(self, raw_image: RawImage, channel_count: int) -> tuple[int, ...]:
        """Return the zero-based indices of `channels` among the `channel_count` channels of `raw_image`."""
        names = clean_channel_names(raw_image.channel_names, channel_count)
        indices = []
        for channel in self.channels or range(1, channel_count + 1):
            if (index := find_index(channel, names or [None] * channel_count)) is not None:
                indices.append(index)
            elif isinstance(channel, str) and names:
                indices += find_channels_by_name([channel], names)
            else:
                detail = "" if names else ", with no names"
                raise InputError(f"There is no channel {channel}: the channel count is {channel_count}{detail}.")
        return tuple(indices)

    def _create_image(self, raw_image: RawImage, axes: str) -> Image:
        spacing, unit = (
            (self.spacing, "micrometer") if self.spacing else get_calibrated_spacing(raw_image.calibration, axes)
        )
        data = raw_image.data
        channel_count = 1
        if "C" in axes and len(axes) == data.ndim:  # `Image` reports axes of the wrong length
            channel_count = data.shape[axes.index("C")]
        indices = self.get_channel_indices(raw_image, channel_count)
        if channel_count > 1:
            data = extract_channels(data, axes.index("C"), indices)
        names = clean_channel_names(raw_image.channel_names, channel_count)
        if names:
            names = tuple(names[index] for index in indices)
        image = Image(data, axes, spacing, unit, names, ChannelSelection(indices, channel_count), raw_image.calibration)
        return image if self.time_step is None else image.with_time_step(self.time_step)

    def _resolve_file_axes(self, raw_image: RawImage, resolve_axes: AxesResolver | None) -> str:
        """Return the file's axes. If some are unnamed, use `resolve_axes` provided that it agrees with the others."""
        if "?" not in raw_image.axes:
            return raw_image.axes
        with suppress(InputError):
            axes = resolve_axes(raw_image.data.shape) if resolve_axes else ""
            # Without metadata a writer labels the last two axes Y and X, so the file's Y and X may be overruled.
            agrees_with_file = all(
                file_letter in ("?", "Y", "X", letter)
                for file_letter, letter in zip(raw_image.axes, axes, strict=False)
            )
            if len(axes) == len(raw_image.axes) and agrees_with_file:
                return axes
        raise AmbiguousAxesError(
            f"{self.title} has shape {raw_image.data.shape} and does not say what its axes are. "
            "Name the axes with the letters TZCYXS: for example, ZYX for slices or CYX for channels."
        )


def find_index(reference: int | str, names: Sequence[str | None]) -> int | None:
    """Return the index of a number from 1, or of one of `names`. A number beyond their count may be a name, as 488."""
    if isinstance(reference, int) and 1 <= reference <= len(names):
        return reference - 1
    return names.index(str(reference)) if str(reference) in names else None


def extract_channels(data: Any, axis: int, indices: Sequence[int]) -> Any:
    """Return the channels `indices` along `axis` of `data`. The result is lazy unless `data` is a NumPy array."""
    if list(indices) == list(range(data.shape[axis])):
        return data
    selected = take_channels(data, axis, indices)
    return np.asarray(selected) if isinstance(data, np.ndarray) else selected


def align_to_axes(raw_image: RawImage, path: object, axes: str, shape: tuple[int, ...]) -> Any:
    """Return the data of `raw_image` with the given `axes` and `shape`.

    Axes of length 1 are added or dropped. The others are transposed if the file has the same letters as `axes`.

    Parameters
    ----------
    raw_image : RawImage
        With loaded data.
    path : path-like
        Names the file in the error message.
    axes : str
    shape : tuple of int

    Raises
    ------
    InputError
        If the lengths of the axes differ from `shape`.
    """
    raw_image = raw_image.squeeze_axes("TZCYXS?")
    target_letters = [letter for letter, size in zip(axes, shape, strict=True) if size > 1]
    data = raw_image.data
    if sorted(raw_image.axes) == sorted(target_letters):
        data = data.transpose([raw_image.axes.index(letter) for letter in target_letters])
    if data.shape != tuple(size for size in shape if size > 1):
        raise InputError(f"{path} has shape {raw_image.data.shape}, expected {shape} ({axes})")
    return data[tuple(slice(None) if size > 1 else np.newaxis for size in shape)]
