"""JPEG thumbnails that overlay a result on its image."""

import io
import math
from collections.abc import Iterable, Mapping

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from ....compute import Array, Image
from ....compute.data import Box, create_box_at, to_rgb
from ....compute.objects import FrameArray
from ....visualisation.contrast import stretch_contrast

_MAX_THUMBNAIL_SIZE = 400
_MAX_CROP_SIZE = 4096
"""A larger image is cropped to its centre, to avoid decoding all of it a second time."""

_CLASS_OPACITY = 0.3
_JPEG_QUALITY = 80


def is_cropped(image: Image) -> bool:
    """Return whether the thumbnail of `image` shows only its centre."""
    return max(image.spatial_shape[1:]) > _MAX_CROP_SIZE


def render_class_thumbnail(image: Image, labels: Array, colours: Mapping[int, str]) -> bytes:
    """Return a JPEG of the central plane of `image`, blended with the class colours.

    Parameters
    ----------
    image : Image
    labels : array of int
        Class ids, of shape `image.label_shape`.
    colours : mapping of int to str
        The "#rrggbb" colour of each class id.
    """
    view = _ThumbnailView(image)
    class_ids = sorted(colours)
    overlay = PIL.Image.fromarray(np.searchsorted(class_ids, view.read_labels(labels)).astype(np.uint8))
    overlay.putpalette([component for class_id in class_ids for component in to_rgb(colours[class_id])])
    return _encode_jpeg(PIL.Image.blend(view.render_image(), overlay.convert("RGB"), _CLASS_OPACITY))


def render_object_thumbnail(image: Image, object_sets: Iterable[tuple[Array, str]]) -> bytes:
    """Return a JPEG of the central plane of `image`, with the boundaries of the objects.

    Parameters
    ----------
    image : Image
    object_sets : iterable of (array of int, str)
        The object ids of each set, of shape `image.label_shape`, and the "#rrggbb" colour of its boundaries.
    """
    view = _ThumbnailView(image)
    thumbnail = view.render_image()
    for objects, colour in object_sets:
        padded = np.pad(view.read_labels(objects), ((0, 1), (0, 1)), "edge")
        object_ids = padded[:-1, :-1]
        is_boundary = (padded[1:, :-1] != object_ids) | (padded[:-1, 1:] != object_ids)
        thumbnail.paste(to_rgb(colour), mask=PIL.Image.fromarray(is_boundary))
    return _encode_jpeg(thumbnail)


class _ThumbnailView:
    """The central frame and slice of an image, cropped and subsampled to the size of a thumbnail."""

    def __init__(self, image: Image) -> None:
        crop_shape = [1, *(min(size, _MAX_CROP_SIZE) for size in image.spatial_shape[1:])]
        starts = [(size - crop_size + 1) // 2 for size, crop_size in zip(image.spatial_shape, crop_shape, strict=True)]
        self._image = image
        self._frame = image.size("T") // 2
        self._box: Box = create_box_at(starts, crop_shape)
        self._stride = math.ceil(max(crop_shape) / _MAX_THUMBNAIL_SIZE)

    def read_labels(self, labels: Array) -> NDArray[np.integer]:
        """Return the (height, width) part of `labels` that the thumbnail shows."""
        block = FrameArray(labels, self._image.label_axes).read(self._frame, self._box)
        return block[0, :: self._stride, :: self._stride]

    def render_image(self) -> PIL.Image.Image:
        """Return the contrast-stretched image. Unless it is RGB, this is the maximum over the stretched channels."""
        block = self._image.read(self._frame, self._box)
        is_rgb = self._image.is_rgb and self._image.channel_count == 3
        pixels = 255 * stretch_contrast(block[:, 0, :: self._stride, :: self._stride], is_rgb)
        pixels = np.moveaxis(pixels, 0, -1) if is_rgb else pixels.max(axis=0)
        return PIL.Image.fromarray(pixels.astype(np.uint8)).convert("RGB")


def _encode_jpeg(thumbnail: PIL.Image.Image) -> bytes:
    buffer = io.BytesIO()
    thumbnail.save(buffer, "JPEG", quality=_JPEG_QUALITY, subsampling=0)  # subsampling would fade thin boundaries
    return buffer.getvalue()
