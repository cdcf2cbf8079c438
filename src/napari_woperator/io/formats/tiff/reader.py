"""Reading TIFF files: selecting their series, and checking that all planes are stored."""

import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPageSeries

from ....compute import InputError
from ....compute.data import get_full_box
from ..acquisition import describe_missing_planes
from ..arrays import ArrayView
from ..display import extract_class_colours
from ..raw_image import KNOWN_AXES, RawImage
from ..scene_splitting import split_scenes
from . import micromanager
from .metadata import read_calibration, read_channel_names, read_class_colours
from .ome_xml import OmeImage, find_first_file_name, find_metadata_file_name, parse_images
from .photometric import choose_display_conversion, convert_colormap
from .series_array import SeriesArray

_POSITION_LETTERS = "RPM"
"""tifffile's axis letters for regions, positions and the tiles of a mosaic."""
_AUXILIARY_SERIES_NAME = re.compile(r"(thumbnail|label|macro|overview|map|probability)( image)?", re.IGNORECASE)
_MAX_THUMBNAIL_AREA_FRACTION = 1 / 16


@contextmanager
def open_scenes(path: Path, scene: str) -> Iterator[list[RawImage]]:
    """Yield a scene for each position of each series of `path`, except auxiliary series such as thumbnails."""
    file, master_path = _open_dataset(path)
    with file:
        _check_not_truncated(file)
        ome_images = parse_images(_read_ome_xml(file))
        ome_images_by_series = _match_ome_images(file, ome_images)
        scenes = []
        for series_index, series in _iter_main_series(file, scene):
            ome_image = ome_images_by_series[series_index]
            raw_image = replace(
                _create_raw_image(file, series, ome_image),
                scene=str(series_index),
                scene_name=_get_series_name(series),
                files=_list_component_files(series, master_path),
            )
            if series.kind == "mmstack":
                scenes += micromanager.split_positions(file, series, raw_image, _find_stored_planes(series), ome_images)
            else:
                raw_image = replace(
                    raw_image,
                    error_message=_describe_missing_pages(file, series, ome_image),
                    well=ome_image.well if ome_image else None,
                )
                scenes += _split_positions(series, raw_image)
        yield scenes


@contextmanager
def open_first_series(path: Path) -> Iterator[list[RawImage]]:
    """Yield only the first series of `path`, neither split into positions nor cropped, and without OME metadata."""
    file, _ = _open_dataset(path)
    with file:
        _check_not_truncated(file)
        yield [_create_raw_image(file, file.series[0], None)]


def _open_dataset(path: Path) -> tuple[TiffFile, Path | None]:
    """Open the file that refers to all files of the data set of `path`. Also return its master or companion file."""
    if path.suffix.lower() == ".ome":
        xml = path.read_text("utf-8-sig")
        return TiffFile(path.parent / find_first_file_name(xml), omexml=xml), path
    file = TiffFile(path)
    try:
        master_name = None if file.is_mmstack else find_metadata_file_name(file.ome_metadata)
        if master_name and master_name != path.name and (path.parent / master_name).exists():
            file.close()
            master_path = path.parent / master_name
            if master_path.suffix.lower() == ".ome":
                return _open_dataset(master_path)
            return TiffFile(master_path), master_path
        if _is_appended_stack(file):
            file.close()
            return TiffFile(path, is_shaped=False), None  # without their shape descriptions the pages are one series
    except BaseException:
        file.close()
        raise
    return file, None


def _is_appended_stack(file: TiffFile) -> bool:
    """Return whether tifffile appended the planes of `file` one by one, which makes a series of each."""
    is_uniform = len({(series.shape, series.dtype) for series in file.series}) == 1
    return file.series[0].kind == "shaped" and is_uniform and 1 < len(file.series) == len(file.pages)


def _check_not_truncated(file: TiffFile) -> None:
    """Raise if the last page points beyond the end of `file`. tifffile would only log this, and shorten the stack."""
    handle = file.filehandle
    handle.seek(file.pages.next_page_offset or 0)
    (next_offset,) = struct.unpack(file.tiff.offsetformat, handle.read(file.tiff.offsetsize))
    if next_offset >= handle.size:
        raise InputError(f"it is truncated: it has {handle.size} bytes, and lists a page at byte {next_offset}")


def _read_ome_xml(file: TiffFile) -> str | None:
    """Return the OME-XML of `file`. Micro-Manager stores it in one file of a data set, to which the others point."""
    master_name = find_metadata_file_name(file.ome_metadata) if file.is_mmstack else None
    if not master_name:
        return file.ome_metadata
    master_path = Path(file.filehandle.dirname, master_name)
    if not master_path.exists():
        return file.ome_metadata
    if master_path.suffix.lower() == ".ome":
        return master_path.read_text("utf-8-sig")
    with TiffFile(master_path) as master_file:
        return master_file.ome_metadata


def _match_ome_images(file: TiffFile, images: list[OmeImage]) -> list[OmeImage | None]:
    """Return the OME image of each series, or None. tifffile has no series for an image whose files are all absent."""
    series_count = len(file.series)
    if file.series[0].kind != "ome":
        return [next(iter(images), None)] * series_count
    if len(images) != series_count:
        images = [image for image in images if _list_absent_files(file, image) != image.file_names]
    return [*images] if len(images) == series_count else [None] * series_count


def _list_absent_files(file: TiffFile, image: OmeImage) -> list[str]:
    return [name for name in image.file_names if name and not Path(file.filehandle.dirname, name).exists()]


def _split_positions(series: TiffPageSeries, raw_image: RawImage) -> list[RawImage]:
    if not set(series.axes) & set(_POSITION_LETTERS):
        return [raw_image]
    file_axes = [
        series_letter if series_letter in _POSITION_LETTERS else letter
        for series_letter, letter in zip(series.axes, raw_image.axes, strict=False)
    ]
    return split_scenes(raw_image, file_axes, _POSITION_LETTERS)


def _iter_main_series(file: TiffFile, scene: str) -> Iterator[tuple[int, TiffPageSeries]]:
    """Yield each series with its index, except thumbnails and a slide's label and overview unless they are `scene`."""
    overview_indices = _find_scn_overviews(file) if file.is_scn else set()
    main_index = next((index for index in range(len(file.series)) if index not in overview_indices), 0)
    areas = [series.keyframe.imagelength * series.keyframe.imagewidth for series in file.series]
    for index, series in enumerate(file.series):
        name = _get_series_name(series)
        is_small = areas[index] < _MAX_THUMBNAIL_AREA_FRACTION * areas[main_index]
        is_thumbnail = series.keyframe.is_reduced or (not name and is_small)
        is_auxiliary = index in overview_indices or is_thumbnail or _AUXILIARY_SERIES_NAME.fullmatch(name)
        if index == main_index or str(index) == scene or not is_auxiliary:
            yield index, series


def _find_scn_overviews(file: TiffFile) -> set[int]:
    """Return the indices of the series of a Leica SCN file whose view is the entire slide."""
    collections = ElementTree.fromstring(file.pages.first.description).iterfind("{*}collection")
    views = [(slide, view) for slide in collections for view in slide.iterfind("{*}image/{*}view")]
    return {
        index
        for index, (slide, view) in enumerate(views)
        if all(view.get(size) == slide.get(size) for size in ("sizeX", "sizeY"))
    }


def _get_series_name(series: TiffPageSeries) -> str:
    """Return the name of `series`, or an empty string if it is a default name."""
    return "" if re.fullmatch(r"Image\d*|Baseline", series.name) else series.name


def _list_component_files(series: TiffPageSeries, master_path: Path | None) -> tuple[Path, ...]:
    """Return the files of `series`. `master_path` is first, and so names the image, if the pixels are in several."""
    pages = series if series.is_multifile or series.kind == "mmstack" else [series.keyframe]
    files = sorted({Path(page.parent.filehandle.path) for page in pages if page is not None})
    if master_path and len(files) > 1:
        files.insert(0, master_path)
    elif master_path:
        files.append(master_path)
    return tuple(dict.fromkeys(files))


def _create_raw_image(file: TiffFile, series: TiffPageSeries, ome_image: OmeImage | None) -> RawImage:
    page = series.keyframe
    axes = series.axes
    data: SeriesArray | ArrayView = SeriesArray(series)
    if "C" not in axes:
        axes = axes.replace("E", "C")  # wavelengths
    if "S" in axes and page.photometric not in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
        if axes.endswith("S") and data.shape[-1] == 2 and page.extrasamples != (EXTRASAMPLE.UNSPECIFIED,):
            axes = axes[:-1]  # grey and alpha
            data = ArrayView(data, range(len(axes)))
        axes = axes.replace("S", "C")
    if axes.endswith("SYX") and series.kind == "shaped" and "axes" not in (file.shaped_metadata or [{}])[0]:
        # tifffile stores any array of 3 or 4 planes as RGB unless it is told the axes.
        axes = axes.replace("S", "?")
    palette = read_class_colours(file)
    if not palette and page.colormap is not None:
        palette = extract_class_colours(convert_colormap(page.colormap))
    return RawImage(
        data,
        "".join(letter if letter in KNOWN_AXES else "?" for letter in axes),
        ome_image.calibration if ome_image else read_calibration(file, page),
        ome_image.channel_names if ome_image else read_channel_names(file, series),
        palette=palette,
        display=choose_display_conversion(file, series),
    )


def _describe_missing_pages(file: TiffFile, series: TiffPageSeries, ome_image: OmeImage | None) -> str | None:
    """Return a message if `series` lists planes that are not stored, which tifffile would fill with zeros."""
    if series.kind not in ("ome", "ndtiff"):
        listed_count = (file.imagej_metadata or {}).get("images", 0)
        missing_count = listed_count - series.size // (series.keyframe.imagelength * series.keyframe.imagewidth)
        return f"{missing_count} of the planes that it lists are missing" if missing_count > 0 else None
    if series.dataoffset is not None:
        return None
    stored = _find_stored_planes(series)
    message = describe_missing_planes(stored, series.axes, get_full_box(stored.shape))
    absent_files = _list_absent_files(file, ome_image) if message and ome_image else []
    if absent_files:
        return f"{message}; {absent_files[0]} does not exist"
    return message


def _find_stored_planes(series: TiffPageSeries) -> NDArray[np.bool_]:
    """Return a mask over the leading axes of `series` of the pages that are stored."""
    # tifffile gives data offset 0 to the pages that lie beyond the end of a truncated Micro-Manager stack.
    is_mmstack = series.kind == "mmstack"
    stored = np.array([page is not None and not (is_mmstack and page.dataoffsets[0] == 0) for page in series])
    axis_count = next(count for count in range(series.ndim + 1) if math.prod(series.shape[:count]) >= len(stored))
    return stored.reshape(series.shape[:axis_count])
