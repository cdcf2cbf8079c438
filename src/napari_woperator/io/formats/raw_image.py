"""An image as its file stores it, before axes are resolved and channels selected."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...compute import InputError
from ...compute.data import Calibration, Well
from .display import Inversion, PaletteLookup, YCbCrConversion

KNOWN_AXES = "TZCYXS"

DisplayConversion = PaletteLookup | Inversion | YCbCrConversion


@dataclass(frozen=True)
class RawImage:
    """The pixels and metadata of one scene of a file."""

    data: Any
    """While the file is open, an array as described in `arrays`. Once loaded, a NumPy or dask array."""
    axes: str
    """A letter of TZCYXS for each axis, or "?" if the file does not name it."""
    calibration: Calibration = field(default_factory=dict)
    channel_names: Sequence[object] | None = None
    """As the file gives them, not validated."""
    scene: str = ""
    """The key that identifies this scene in its file. Projects store it, so it must not change between releases."""
    scene_name: str = ""
    files: tuple[Path, ...] = ()
    """All files that contain the scene, or empty if only the opened one does. The first gives the scene its name."""
    palette: Mapping[int, str] = field(default_factory=dict)
    """The colour of each value, for use if the values are class ids."""
    display: DisplayConversion | None = None
    """The conversion from stored to displayed values, or None if they are the same."""
    error_message: str | None = None
    """Why this scene cannot be read. The other scenes of its file may still be readable."""
    well: Well | None = None
    """The well that the scene lies in, if the file's metadata describe a plate."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.data.shape) * np.dtype(self.data.dtype).itemsize

    def size(self, axis: str) -> int:
        """Return the length of the axis with the letter `axis`, or 1 if there is none."""
        return self.data.shape[self.axes.index(axis)] if axis in self.axes else 1

    def convert_for_display(self) -> "RawImage":
        """Return the image with `display` applied. `data` must be loaded. A colour palette adds an S axis."""
        if self.display is None:
            return self
        data = self.display(self.data)
        axes = self.axes + "S" if data.ndim > len(self.axes) else self.axes
        return replace(self, data=data, axes=axes, display=None)

    def squeeze_axes(self, letters: str) -> "RawImage":
        """Return the image without the axes of length 1 whose letters are in `letters`. `data` must be loaded."""
        is_retained = [
            size > 1 or letter not in letters for letter, size in zip(self.axes, self.data.shape, strict=True)
        ]
        if all(is_retained):
            return self
        index = tuple(slice(None) if retained else 0 for retained in is_retained)
        axes = "".join(letter for letter, retained in zip(self.axes, is_retained, strict=True) if retained)
        return replace(self, data=self.data[index], axes=axes)


@contextmanager
def translate_decoder_errors(subject: object) -> Iterator[None]:
    """Re-raise any exception as an `InputError` whose message starts with `subject`, which is usually a path."""
    try:
        yield
    except InputError as error:
        message = str(error)
        if not message.startswith(str(subject)):
            message = f"{subject} cannot be read: {message}"
        raise type(error)(message) from error
    except Exception as error:  # each decoder raises its own exception types on a damaged file
        detail = f" ({error})" if str(error) else ""
        raise InputError(
            f"{subject} cannot be read: it is damaged, or its format does not match its suffix{detail}"
        ) from error


def create_placeholder_array(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return a read-only array of zeros that occupies no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)
