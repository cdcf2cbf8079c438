"""Channel names and selections, and matching the channels of an image to those of the training images."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from .arrays import Array, is_dask_array
from .boxes import Box
from .lazy_view import LazyView

_PLACEHOLDER_NAME = re.compile(r"channel[\d\s:_]*|\d{0,2}(:\d+)*|default", re.IGNORECASE)
"""A number of three or more digits is a name, because it is usually a wavelength."""
_MAX_LISTED_NAMES = 8


class ChannelSelection(NamedTuple):
    """The channels of a file that an image contains.

    Attributes
    ----------
    indices : tuple of int
        For each channel of the image, its zero-based index in the file.
    total_count : int
        The number of channels in the file.
    """

    indices: tuple[int, ...]
    total_count: int


def clean_channel_names(names: Sequence[object] | None, channel_count: int) -> tuple[str, ...] | None:
    """Return a distinct name for each channel, from the `names` in a file's metadata.

    Returns None if there are not `channel_count` names, or if all are placeholders such as "Channel:0:1".
    """
    stripped_names = [str(name or "").strip() for name in names or ()]
    if len(stripped_names) != channel_count or all(map(_PLACEHOLDER_NAME.fullmatch, stripped_names)):
        return None
    distinct_names: list[str] = []
    for index, name in enumerate(stripped_names):
        name = name or f"channel {index + 1}"
        candidates = chain([name], (f"{name} ({number})" for number in count(2)))
        distinct_names.append(next(each for each in candidates if each not in distinct_names))
    return tuple(distinct_names)


def find_channels_by_name(requested_names: Sequence[str], names: Sequence[str]) -> tuple[int, ...]:
    """Return the index in `names` of each of `requested_names`, ignoring case unless there is an exact match."""
    folded_names = [name.casefold() for name in names]
    missing_names = [name for name in requested_names if name.casefold() not in folded_names]
    if missing_names:
        missing_text = _format_names(missing_names)
        subject = f"channel {missing_text} is" if len(missing_names) == 1 else f"channels {missing_text} are"
        raise InputError(f"The {subject} missing: the image has {_format_names(names)}.")
    return tuple(
        names.index(name) if name in names else folded_names.index(name.casefold()) for name in requested_names
    )


def find_channels_by_index(
    requested: ChannelSelection, available: ChannelSelection | None, channel_count: int
) -> tuple[int, ...] | None:
    """Locate channels in an image by their indices in a file with the same number of channels.

    Parameters
    ----------
    requested : ChannelSelection
        The channels to find.
    available : ChannelSelection or None
        The channels that the image contains; None for an array without metadata.
    channel_count : int
        The length of the image's C axis.

    Returns
    -------
    tuple of int or None
        Indices along the image's C axis, or None if they cannot be determined.
    """
    if available is None:
        # An array that has exactly the requested number of channels is used unchanged.
        has_all_file_channels = channel_count == requested.total_count != len(requested.indices)
        return requested.indices if has_all_file_channels else None
    if available.total_count == requested.total_count and set(requested.indices) <= set(available.indices):
        return tuple(map(available.indices.index, requested.indices))
    return None


def take_channels(data: Array, axis: int, indices: Sequence[int]) -> Any:
    """Select `indices` along `axis` of `data` without reading or copying it.

    The result is a dask array for a dask array, a NumPy view for one channel of a NumPy array, and else a lazy view.
    """
    leading_slices = (slice(None),) * axis
    if is_dask_array(data):
        return data[(*leading_slices, list(indices))]
    if isinstance(data, np.ndarray) and len(indices) == 1:
        return data[(*leading_slices, slice(indices[0], indices[0] + 1))]
    shape = (*data.shape[:axis], len(indices), *data.shape[axis + 1 :])
    return LazyView(shape, data.dtype, partial(_read_channels, data, axis, tuple(indices)))


def _read_channels(data: Array, axis: int, indices: tuple[int, ...], box: Box) -> np.ndarray:
    channels = [np.asarray(data[*box[:axis], index : index + 1, *box[axis + 1 :]]) for index in indices[box[axis]]]
    return np.concatenate(channels, axis)


def _format_names(names: Sequence[str]) -> str:
    text = ", ".join(f"“{name}”" for name in names[:_MAX_LISTED_NAMES])
    return f"{text} …" if len(names) > _MAX_LISTED_NAMES else text
