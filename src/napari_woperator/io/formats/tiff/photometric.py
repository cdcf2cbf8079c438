"""The photometric interpretation of a TIFF series: how its stored values are to be displayed."""

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffPage, TiffPageSeries

from ....compute import InputError
from ..display import Inversion, PaletteLookup, YCbCrConversion
from ..raw_image import DisplayConversion
from .metadata import SOFTWARE_NAME

_MEASUREMENT_FLAGS = {"imagej", "lsm", "stk", "sem", "fluoview", "micromanager"}
"""tifffile's flags for programs that store measured values, and use the photometric tags only to colour them."""
_COLOUR_CONVERTING_CODECS = ("JPEG", "JP2000", "WEBP")
"""Substrings of the names of the compression schemes whose decoders return RGB for interleaved YCbCr."""


def choose_display_conversion(file: TiffFile, series: TiffPageSeries) -> DisplayConversion | None:
    """Return the conversion of the values of `series` for display, or None if they are used as stored."""
    page = series.keyframe
    if page.photometric == PHOTOMETRIC.YCBCR:
        return _create_ycbcr_conversion(page, series.axes)
    if (file.imagej_metadata or {}).get("8bitcolor") and page.colormap is not None:  # ImageJ's indexed colour type
        return PaletteLookup(convert_colormap(page.colormap))
    if file.flags & _MEASUREMENT_FLAGS or page.software.startswith(SOFTWARE_NAME):
        return None
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None and not file.is_ome:
        return PaletteLookup(convert_colormap(page.colormap))
    # tifffile writes every boolean array as white-is-zero.
    if page.photometric == PHOTOMETRIC.MINISWHITE and not (series.kind == "shaped" and series.dtype == bool):
        return Inversion(2**page.bitspersample - 1 if series.dtype.kind == "u" else 0)
    return None


def convert_colormap(colormap: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """Convert a TIFF `colormap` of shape (3, entry_count) to 8-bit RGB of shape (entry_count, 3).

    Some programs write 8-bit values although TIFF specifies 16 bits.
    """
    if colormap.max() > 255:
        return (colormap.T >> 8).astype(np.uint8)
    return colormap.T.astype(np.uint8)


def _create_ycbcr_conversion(page: TiffPage, axes: str) -> YCbCrConversion | None:
    """Return the conversion of a YCbCr `page` to RGB, or None if it has only luma or its decoder converts it."""
    is_converted = any(codec in COMPRESSION(page.compression).name for codec in _COLOUR_CONVERTING_CODECS)
    if "S" not in axes or (is_converted and page.planarconfig == PLANARCONFIG.CONTIG):
        return None
    if page.bitspersample != 8:
        raise InputError(f"YCbCr is supported with 8 bits per sample, not {page.bitspersample}")

    def read_rationals(tag: str, default: tuple[float, ...]) -> tuple[float, ...]:
        values = page.tags.valueof(tag)
        return default if values is None else tuple(np.divide(values[::2], values[1::2]).tolist())

    luma_weights = read_rationals("YCbCrCoefficients", (0.299, 0.587, 0.114))
    reference_levels = read_rationals("ReferenceBlackWhite", (0, 255, 128, 255, 128, 255))
    return YCbCrConversion(axes.index("S") - len(axes), luma_weights, reference_levels)
