"""Decoding labels that were saved as an RGB or RGBA image."""

import itertools
from collections.abc import Mapping

import numpy as np

from ..compute import MAX_CLASSES, InputError
from ..compute.data import to_rgb
from .formats.display import is_grey

WHITE = "#ffffff"
_BLACK = "#000000"
_PACKING_WEIGHTS = np.array([1 << 16, 1 << 8, 1], np.int32)


def decode_colour_labels(pixels: np.ndarray, class_colours: Mapping[int, str]) -> tuple[np.ndarray, dict[int, str]]:
    """Convert colours to class ids.

    Black and transparent pixels become 0, a colour in `class_colours` its id, a grey its value, and any other colour
    the next unused id. If the image has colours and is mostly white, white becomes 0 and black is an ordinary colour.

    Parameters
    ----------
    pixels : ndarray of shape (..., 3) or (..., 4)
        RGB or RGBA. It must be uint8 unless it is grey.
    class_colours : mapping of int to str
        "#rrggbb" by id, for the classes that already exist.

    Returns
    -------
    class_ids : ndarray of shape (...)
    colours : dict of int to str
        "#rrggbb" by id, for the ids in `class_ids` that are not grey values.
    """
    rgb = pixels[..., :3]
    has_alpha = pixels.shape[-1] == 4
    if has_alpha:
        rgb = rgb * (pixels[..., 3:] > 0)
    if rgb.dtype != np.uint8:
        if is_grey(rgb):
            return rgb[..., 0], {}
        raise InputError(f"colour labels must have 8 bits per sample, got {rgb.dtype}")

    codes, colour_indices, pixel_counts = np.unique(rgb @ _PACKING_WEIGHTS, return_inverse=True, return_counts=True)
    colours = [f"#{code:06x}" for code in codes]
    ids_by_grey = {colour: to_rgb(colour)[0] for colour in colours if len(set(to_rgb(colour))) == 1}
    is_mostly_white = colours[-1] == WHITE and 2 * pixel_counts[-1] > colour_indices.size
    if is_mostly_white and len(ids_by_grey) < len(colours) and WHITE not in class_colours.values():
        ids_by_grey = {WHITE: 0}
        if has_alpha and not pixels[..., 3].all():
            ids_by_grey[_BLACK] = 0  # transparent pixels were set to black

    ids_by_colour = {
        colour.lower(): class_id
        for class_id, colour in class_colours.items()
        if colour != _BLACK or (class_id and _BLACK not in ids_by_grey)
    }
    new_colours = [colour for colour in colours if colour not in ids_by_grey and colour not in ids_by_colour]
    if len(new_colours) > MAX_CLASSES:
        raise InputError(
            f"it has {len(colours)} colours, and at most {MAX_CLASSES} classes are supported. "
            "It may be a photograph, or have anti-aliased edges."
        )
    used_ids = {*class_colours, *ids_by_grey.values()}
    unused_ids = (class_id for class_id in itertools.count(1) if class_id not in used_ids)
    ids_by_colour |= dict(zip(new_colours, unused_ids, strict=False))

    all_ids = ids_by_grey | ids_by_colour
    lookup_table = np.array([all_ids[colour] for colour in colours])
    class_ids = lookup_table.astype(np.min_scalar_type(lookup_table.max()))[colour_indices]
    return class_ids, {ids_by_colour[colour]: colour for colour in colours if colour in ids_by_colour}
