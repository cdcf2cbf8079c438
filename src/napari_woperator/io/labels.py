"""Reading label files as class ids, whether they store ids, palette indices or colours."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from ..compute import Image, InputError
from .colour_labels import WHITE, decode_colour_labels
from .discovery import PathLike
from .formats.display import PaletteLookup
from .formats.raw_image import RawImage
from .formats.registry import JPEG, find_format
from .reading import load_scene
from .source import align_to_axes

_MIN_BLENDED_VALUE_COUNT = 3
"""The number of blended values that indicates anti-aliasing. One or two could be classes for object boundaries."""
_MIN_INTERMEDIATE_FRACTION = 0.9
"""A value is blended if at least this fraction of its pixels have both a darker and a brighter neighbour."""
_MIN_PEAK_BRIGHTNESS = 64
"""Labels whose maximum is lower are taken to be ids, and are not tested for anti-aliasing."""


@dataclass(frozen=True)
class LabelImage:
    """Class ids, with the colours that their file assigns to them."""

    data: Any
    """A NumPy array, or a dask array if the file is large."""
    colours: Mapping[int, str] = field(default_factory=dict)
    """The colour of each id, as "#rrggbb"."""


class DecodedLabels(NamedTuple):
    """The result of `decode_labels`."""

    raw_image: RawImage
    """The class ids, without axes of length 1 other than Y and X."""
    is_colour_coded: bool
    """Whether the file stores colours, to which the ids were assigned on reading."""


def read_labels(path: PathLike, like: Image | None = None, *, colours: Mapping[int, str] | None = None) -> LabelImage:
    """Read a label file as class ids.

    Parameters
    ----------
    path : path-like
        A file of ids, palette indices or colours, in any readable format except JPEG.
    like : Image, optional
        The labelled image. The result then has its `label_axes` and `label_shape`.
    colours : mapping of int to str, optional
        "#rrggbb" by id, to decode a file of colours. Other colours get the next unused ids.

    Raises
    ------
    InputError
        If the file is a JPEG or a photograph, has anti-aliased edges, or does not have the shape of `like`.
    """
    raw_image = decode_labels(path, colours or {}).raw_image
    if like is None:
        return LabelImage(raw_image.data, raw_image.palette)
    return LabelImage(align_to_axes(raw_image, path, like.label_axes, like.label_shape), raw_image.palette)


def decode_labels(path: PathLike, colours: Mapping[int, str]) -> DecodedLabels:
    """Read a label file with the file's axes. The parameters are those of `read_labels`."""
    if find_format(Path(path)) is JPEG:
        raise InputError(f"{path}: JPEG changes pixel values, so it cannot store labels; save them as PNG or TIFF")
    _, raw_image = load_scene(path)
    raw_image = raw_image.squeeze_axes("TZCS?")
    if _is_indexed_drawing_on_white(raw_image):
        raw_image = raw_image.convert_for_display()
    try:
        if "S" in raw_image.axes:
            return _decode_rgb_labels(raw_image, colours)
        brightness_table = None
        if isinstance(raw_image.display, PaletteLookup):
            brightness_table = raw_image.display.table.sum(axis=1, dtype=np.uint16)
        _check_not_antialiased(raw_image.data, brightness_table)
    except InputError as error:
        raise InputError(f"{path} cannot be used as labels: {error}") from error
    return DecodedLabels(raw_image, is_colour_coded=False)


def _decode_rgb_labels(raw_image: RawImage, class_colours: Mapping[int, str]) -> DecodedLabels:
    pixels = np.moveaxis(np.asarray(raw_image.data), raw_image.axes.index("S"), -1)
    class_ids, palette = decode_colour_labels(pixels, class_colours)
    _check_not_antialiased(pixels[..., :3].sum(axis=-1, dtype=np.uint16) if palette else class_ids)
    decoded_image = replace(raw_image, data=class_ids, axes=raw_image.axes.replace("S", ""), palette=palette)
    return DecodedLabels(decoded_image, is_colour_coded=bool(palette))


def _is_indexed_drawing_on_white(raw_image: RawImage) -> bool:
    """Return whether the palette indices are arbitrary, as after compression by a graphics program, and not ids.

    In a file of ids the background is index 0, whether that is black or white. Here it is white at another index.
    """
    is_indexed = isinstance(raw_image.display, PaletteLookup) and isinstance(raw_image.data, np.ndarray)
    if not is_indexed or 0 not in raw_image.palette:
        return False
    white_indices = [index for index, colour in raw_image.palette.items() if colour == WHITE and index != 0]
    return bool(np.isin(raw_image.data, white_indices).mean() > 0.5)


def _check_not_antialiased(values: Any, brightness_table: NDArray[np.uint16] | None = None) -> None:
    """Raise if many `values` occur only between a darker and a brighter neighbour, as anti-aliasing produces.

    If `values` are palette indices, `brightness_table` has the brightness of each index.
    """
    if not isinstance(values, np.ndarray) or values.dtype not in (np.uint8, np.uint16) or values.ndim < 2:
        return
    if brightness_table is not None:
        values = brightness_table[values]
    if values.max() < _MIN_PEAK_BRIGHTNESS:
        return
    pixel_counts = np.bincount(values.ravel())
    value_count = np.count_nonzero(pixel_counts)
    if value_count < _MIN_BLENDED_VALUE_COUNT + 2:
        return
    local_min = scipy.ndimage.minimum_filter(values, 3, axes=(-2, -1))
    local_max = scipy.ndimage.maximum_filter(values, 3, axes=(-2, -1))
    intermediate_counts = np.bincount(values[(local_min < values) & (values < local_max)], minlength=len(pixel_counts))
    is_blended = (pixel_counts > 0) & (intermediate_counts >= _MIN_INTERMEDIATE_FRACTION * pixel_counts)
    blended_value_count = np.count_nonzero(is_blended)
    has_many_blended_values = blended_value_count >= max(_MIN_BLENDED_VALUE_COUNT, value_count / 2)
    if has_many_blended_values and 2 * pixel_counts[is_blended].sum() < values.size:
        raise InputError(
            f"its edges are anti-aliased, with {blended_value_count} intermediate values between the classes. "
            "Paint with a hard brush, resize without interpolation, or threshold it."
        )
