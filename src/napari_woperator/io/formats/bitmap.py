"""Reading PNG, JPEG and BMP."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

import imagecodecs
import numpy as np
import PIL.Image

from .display import PaletteLookup, extract_class_colours
from .raw_image import RawImage

_PNG_COLOUR_TYPE_OFFSET = 25  # in bytes: IHDR is always the first chunk
_PNG_PALETTE_COLOUR_TYPE = 3
_PIXEL_LIMIT_LOCK = Lock()


@contextmanager
def open_scenes(path: Path, scene: str) -> Iterator[list[RawImage]]:
    """Yield the only scene of `path`, already decoded."""
    if path.suffix.lower() == ".png":
        encoded = path.read_bytes()
        if encoded[_PNG_COLOUR_TYPE_OFFSET] != _PNG_PALETTE_COLOUR_TYPE:
            yield [_create_raw_image(imagecodecs.png_decode(encoded))]  # Pillow would truncate 16-bit colour to 8 bits
            return
    with _open_with_pillow(path) as bitmap:
        if bitmap.mode == "P":
            yield [_read_indexed_image(bitmap)]
        elif bitmap.mode in ("1", "L", "RGB"):
            yield [_create_raw_image(np.array(bitmap))]
        else:
            yield [_create_raw_image(np.array(bitmap.convert("RGB")))]


def _open_with_pillow(path: Path) -> PIL.Image.Image:
    """Read the header of `path` without Pillow's pixel limit, which stitched images exceed."""
    # The limit is process-wide, so it is restored for other users of Pillow.
    with _PIXEL_LIMIT_LOCK:
        pixel_limit = PIL.Image.MAX_IMAGE_PIXELS
        PIL.Image.MAX_IMAGE_PIXELS = None
        try:
            return PIL.Image.open(path)
        finally:
            PIL.Image.MAX_IMAGE_PIXELS = pixel_limit


def _read_indexed_image(bitmap: PIL.Image.Image) -> RawImage:
    """Return the palette indices of `bitmap`, with a table in which the unused entries are black."""
    indices = np.array(bitmap)
    colours = np.reshape(bitmap.getpalette() or [], (-1, 3))
    used_indices = np.flatnonzero(bitmap.histogram()[: len(colours)])
    table = np.zeros((256, 3), np.uint8)
    table[used_indices] = colours[used_indices]
    return RawImage(indices, "YX", palette=extract_class_colours(table), display=PaletteLookup(table))


def _create_raw_image(pixels: np.ndarray) -> RawImage:
    if pixels.shape[2:] == (2,):  # grey and alpha
        pixels = pixels[..., 0]
    return RawImage(pixels, "YXS"[: pixels.ndim])
