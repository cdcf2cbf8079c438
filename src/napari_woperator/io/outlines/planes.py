"""Resolving the frame and slice index of each outline on a particular image."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...compute import Image, InputError
from .outline import Outline

_PLANE_NOUNS = {"T": "frame", "Z": "slice"}
_MAX_PLANE_INDEX = 2**62
"""Larger indices, which JSON allows, are clipped so that they fit in int64."""


def resolve_planes(outlines: Sequence[Outline], image: Image) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the plane of `image` on which each of `outlines` lies.

    Returns
    -------
    frames, slices : (n,) arrays of int
        Zero-based indices along T and Z. They may exceed the shape of `image`.

    Raises
    ------
    InputError
        If an outline has no index along an axis on which `image` has several planes.
    """
    outlines = [_resolve_implicit_plane(outline, image) for outline in outlines]
    indices = {"T": [outline.frame for outline in outlines], "Z": [outline.z for outline in outlines]}
    stack_axis = _find_stack_axis(outlines, image)
    if stack_axis is not None:
        indices[stack_axis] = [
            outline.position if index is None else index
            for outline, index in zip(outlines, indices[stack_axis], strict=True)
        ]
    frames = _complete_indices("T", indices["T"], outlines, image)
    slices = _complete_indices("Z", indices["Z"], outlines, image)
    return frames, slices


def _resolve_implicit_plane(outline: Outline, image: Image) -> Outline:
    """Return `outline` with the `frame` and `z` that its format implies on `image`."""
    if outline.defaults_to_first_plane:
        return replace(outline, frame=outline.frame or 0, z=outline.z or 0)
    if outline.position is None or not outline.position_counts_channels:
        return outline
    file_channel_count = image.channel_selection.total_count if image.channel_selection else image.size("C")
    plane_index = outline.position // file_channel_count
    if image.size("T") == 1:
        return replace(outline, z=plane_index, position=None)
    frame, z = divmod(plane_index, image.size("Z"))
    return replace(outline, frame=frame, z=z, position=None)


def _find_stack_axis(outlines: Sequence[Outline], image: Image) -> str | None:
    """Return the axis that `Outline.position` indexes, or None if it is ambiguous or is the channel axis."""
    candidate_axes = [axis for axis in _PLANE_NOUNS if image.size(axis) > 1]
    if len(candidate_axes) == 1:
        return candidate_axes[0]
    if not candidate_axes and any((outline.position or 0) >= image.size("C") for outline in outlines):
        return "Z"
    return None


def _complete_indices(
    axis: str, indices: list[int | None], outlines: Sequence[Outline], image: Image
) -> NDArray[np.int64]:
    """Return `indices` with None replaced by 0. Raise InputError if one is None and `axis` has several planes."""
    noun = _PLANE_NOUNS[axis]
    plane_count = image.size(axis)
    if plane_count > 1 and None in indices:
        outline_index = indices.index(None)
        outline = outlines[outline_index]
        subject = f'The outline "{outline.name}"' if outline.name else f"Outline {outline_index + 1}"
        if outline.position is not None:
            raise InputError(f"{subject} has a single stack position, but the image has both slices and frames.")
        raise InputError(f"{subject} specifies no {noun}, but the image has {plane_count} {noun}s.")
    if axis not in image.axes and len(set(indices) - {None}) == 1:
        # The outlines were drawn on one plane of a stack, and that plane was then saved as `image`.
        return np.zeros(len(indices), np.int64)
    return np.array([min(index or 0, _MAX_PLANE_INDEX) for index in indices], np.int64)
