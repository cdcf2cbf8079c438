"""Writing TIFF: ImageJ's variant, which all programs open, or OME-TIFF for tiled or 64-bit data."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC, RESUNIT

from ....compute import Image
from ....compute.data import AxisCalibration, Calibration, convert_to_standard_units, get_irregular_offsets, to_rgb
from .metadata import CLASS_COLOURS_PREFIX, FRAME_TIMES_PREFIX, SOFTWARE_NAME

TILE_SIZE = 512

_TILES_PER_READ = 16
_COLORMAP_TAG = 320
_IMAGEJ_COLORMAP_LENGTH = 256
_MAX_CLASSIC_TIFF_BYTES = 2**31


def write_tiff(
    path: Path,
    image: Image,
    colours: Mapping[int, str],
    provenance_hash: str = "",
    tiles: Iterator[np.ndarray] | Iterator[bytes] | None = None,
) -> None:
    """Write `image` with its calibration as a deflate-compressed TIFF file.

    Parameters
    ----------
    path : Path
    image : Image
        With axes in TZCYX order.
    colours : mapping of int to str
        "#rrggbb" by class id, for the colour table. May be empty.
    provenance_hash : str, optional
        The value that `read_tiff_provenance_hash` will return.
    tiles : iterator of ndarray or of bytes, optional
        The pixels as tiles of `TILE_SIZE` in raster order, either arrays or already compressed. `image.data` then
        supplies only the shape and dtype.
    """
    calibration = convert_to_standard_units(image.axis_calibrations)
    if tiles is None and image.data.dtype.itemsize <= 4:  # ImageJ reads neither tiles nor 64 bits
        options = _create_imagej_options(image, calibration, colours)
    else:
        options = _create_ome_options(image, calibration, colours)
    tifffile.imwrite(
        path,
        np.asarray(image.data) if tiles is None else tiles,
        photometric=PHOTOMETRIC.PALETTE if "colormap" in options else PHOTOMETRIC.MINISBLACK,
        software=f"{SOFTWARE_NAME} {provenance_hash}".strip(),
        # On labels, level 1 takes half the time of the default, and still compresses by a factor of ten.
        compression="zlib",
        compressionargs={"level": 1},
        maxworkers=1,
        **options,
    )


def read_tiff_provenance_hash(path: Path) -> str:
    """Return the provenance hash in the Software tag of `path`, or an empty string if another program wrote it."""
    with tifffile.TiffFile(path) as file:
        software_name, _, provenance_hash = file.pages.first.software.partition(" ")
    return provenance_hash if software_name == SOFTWARE_NAME else ""


def get_tile_grid_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the number of tiles along each axis of an array of `shape`, whose last axes are Y and X."""
    return (*shape[:-2], *(math.ceil(size / TILE_SIZE) for size in shape[-2:]))


def iter_tiles(data: Any) -> Iterator[np.ndarray]:
    """Yield the tiles of `data` in raster order, reading several at a time. `data` need not fit in memory."""
    strip_width = _TILES_PER_READ * TILE_SIZE
    for *plane_index, tile_row in np.ndindex(get_tile_grid_shape(data.shape)[:-1]):
        rows = slice(tile_row * TILE_SIZE, (tile_row + 1) * TILE_SIZE)
        for strip_start in range(0, data.shape[-1], strip_width):
            strip = np.asarray(data[(*plane_index, rows, slice(strip_start, strip_start + strip_width))])
            for start in range(0, strip.shape[1], TILE_SIZE):
                yield strip[:, start : start + TILE_SIZE]


def _create_imagej_options(image: Image, calibration: Calibration, colours: Mapping[int, str]) -> dict[str, Any]:
    """Return the keyword arguments of `tifffile.imwrite` for an ImageJ hyperstack."""
    options: dict[str, Any] = {"metadata": None, "resolutionunit": RESUNIT.NONE, "byteorder": "<"}
    if "Y" in calibration and "X" in calibration:
        options["resolution"] = (1 / calibration["X"].size, 1 / calibration["Y"].size)
    tags = _create_imagej_calibration_tags(image.axes, calibration)
    info_lines = []
    extra_tags: list[Any] = []

    if colours and image.data.dtype == np.uint8:
        options["colormap"] = _create_colormap(colours, _IMAGEJ_COLORMAP_LENGTH)
    elif colours:
        tags |= {"min": 0, "max": max(colours)}
        info_lines.append(CLASS_COLOURS_PREFIX + json.dumps(dict(colours)))
        # tifffile accepts `colormap` only if it has an entry for every value of the dtype.
        values = _create_colormap(_bin_colours(colours), _IMAGEJ_COLORMAP_LENGTH).ravel().tolist()
        extra_tags.append((_COLORMAP_TAG, "H", len(values), values, False))

    time_step = calibration.get("T")
    frame_times = get_irregular_offsets(time_step) if time_step and time_step.unit else ()
    if frame_times:
        info_lines.append(FRAME_TIMES_PREFIX + json.dumps(frame_times))
    if info_lines:
        extra_tags += tifffile.imagej_metadata_tag({"Info": "\n".join(info_lines)}, "<")
    description = tifffile.imagej_description(image.data.shape, image.axes, colormapped="colormap" in options, **tags)
    return options | {"description": description, "extratags": extra_tags}


def _create_imagej_calibration_tags(axes: str, calibration: Calibration) -> dict[str, Any]:
    """Return the entries of ImageJ's description that give units, slice spacing, frame interval and origin."""
    tags: dict[str, Any] = {}
    if "Y" in calibration and "X" in calibration:
        tags["unit"] = _get_imagej_unit(calibration["X"])
        if "Z" in axes:
            slice_step = calibration.get("Z", AxisCalibration(1.0, None))
            tags |= {"spacing": slice_step.size, "zunit": _get_imagej_unit(slice_step)}
    time_step = calibration.get("T")
    if time_step and time_step.size:
        tags |= {"finterval": time_step.size, "tunit": "sec" if time_step.unit else "frame"}
    for axis, step in calibration.items():
        if step.start and axis != "T":
            tags[f"{axis.lower()}origin"] = -step.start / step.size
    return tags


def _get_imagej_unit(step: AxisCalibration) -> str:
    return "micron" if step.unit else "pixel"


def _bin_colours(colours: Mapping[int, str]) -> dict[int, str]:
    """Return `colours` by entry of ImageJ's colour table, which spans 0 to the largest id. Close ids may share one."""
    id_count = max(colours) + 1
    binned_colours = {}
    for class_id, colour in colours.items():
        entry = min(round(class_id * _IMAGEJ_COLORMAP_LENGTH / id_count), _IMAGEJ_COLORMAP_LENGTH - 1)
        if class_id > 0:
            entry = max(entry, 1)  # entry 0 is the background's
        binned_colours[entry] = colour
    return binned_colours


def _create_ome_options(image: Image, calibration: Calibration, colours: Mapping[int, str]) -> dict[str, Any]:
    """Return the keyword arguments of `tifffile.imwrite` for a tiled OME-TIFF."""
    shape = image.data.shape
    dtype = image.data.dtype
    options = {
        "shape": shape,
        "dtype": dtype,
        "ome": True,
        "tile": (TILE_SIZE, TILE_SIZE),
        "metadata": _create_ome_metadata(image.axes, shape[:-2], calibration),
        "bigtiff": math.prod(shape) * dtype.itemsize > _MAX_CLASSIC_TIFF_BYTES,
    }
    if colours and dtype.itemsize <= 2:
        options["colormap"] = _create_colormap(colours, 256**dtype.itemsize)
    return options


def _create_ome_metadata(axes: str, leading_shape: tuple[int, ...], calibration: Calibration) -> dict[str, Any]:
    def get_plane_indices(axis: str) -> NDArray[np.intp]:
        return np.indices(leading_shape)[axes.index(axis)].ravel()

    metadata: dict[str, Any] = {"axes": axes}
    planes: dict[str, Any] = {}
    for axis, step in calibration.items():
        if axis != "T":
            unit = "µm" if step.unit else "pixel"
            metadata |= {f"PhysicalSize{axis}": step.size, f"PhysicalSize{axis}Unit": unit}
            if step.start:
                indices = get_plane_indices("Z") if axis == "Z" else np.zeros(math.prod(leading_shape))
                planes[f"Position{axis}"] = (step.start + step.size * indices).tolist()
                planes[f"Position{axis}Unit"] = [unit] * len(indices)
        elif step.unit:
            if step.size:
                metadata |= {"TimeIncrement": step.size, "TimeIncrementUnit": "s"}
            frame_times = get_irregular_offsets(step)
            if frame_times:
                planes["DeltaT"] = np.take(frame_times, get_plane_indices("T")).tolist()
    if planes:
        metadata["Plane"] = planes
    return metadata


def _create_colormap(colours: Mapping[int, str], length: int) -> NDArray[np.uint16]:
    """Return a TIFF colour table of shape (3, `length`), which is black except at the ids in `colours`."""
    colormap = np.zeros((3, length), np.uint16)
    for class_id, colour in colours.items():
        colormap[:, class_id] = np.multiply(to_rgb(colour), 257)  # 255 becomes 65535
    return colormap
