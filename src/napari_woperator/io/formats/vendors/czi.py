"""Reading Zeiss CZI through pylibCZIrw, which also assembles mosaics."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from pylibCZIrw import czi

from ....compute.data import AxisCalibration, Box, Index, create_time_step, get_box_shape, parse_well
from ..arrays import PlaneArray
from ..raw_image import RawImage
from ..scene_splitting import split_scenes
from .czi_timestamps import read_timestamps

_CACHE_BYTES = 2**27
_DTYPES = {"Gray8": "u1", "Gray16": "u2", "Gray32Float": "f4", "Bgr24": "u1", "Bgr48": "u2", "Bgr96Float": "f4"}
_DIMENSIONS_PATH = "Metadata/Information/Image/Dimensions"


@contextmanager
def open_scenes(path: Path, scene: str) -> Iterator[list[RawImage]]:
    """Yield every scene of `path`, cropped to its acquired planes."""
    with czi.open_czi(str(path), cache_options=czi.CacheOptions(max_memory_usage=_CACHE_BYTES)) as file:
        metadata = ElementTree.fromstring(file.raw_metadata or "<none/>")
        channel_names = [channel.get("Name") for channel in metadata.iterfind(f"{_DIMENSIONS_PATH}/Channels/Channel")]
        scene_elements = metadata.findall(f"{_DIMENSIONS_PATH}/S/Scenes/Scene")
        scene_names = {element.get("Index"): _get_scene_name(element) for element in scene_elements}
        wells = {element.get("Index"): parse_well(element.findtext("ArrayName", "")) for element in scene_elements}
        spacing_meters = {
            distance.get("Id"): float(distance.findtext("Value") or 0)
            for distance in metadata.iterfind("Metadata/Scaling/Items/Distance")
        }
        interval, frame_timestamps = _read_timing(path, metadata.find(f"{_DIMENSIONS_PATH}/T/Positions"))
        tiles = _list_tiles(file)
        ranges = _find_index_ranges(file, tiles)
        timestamps = _build_timestamp_table(frame_timestamps, ranges["T"])
        tiles_by_scene = defaultdict(list)
        for tile in tiles:
            tiles_by_scene[tile.get("S")].append(tile)

        rectangles = file.scenes_bounding_rectangle_no_pyramid or {None: file.total_bounding_rectangle_no_pyramid}
        scenes = []
        for scene_index, rectangle in rectangles.items():
            calibration = {}
            for axis, start in {"Z": ranges["Z"].start, "Y": rectangle.y, "X": rectangle.x}.items():
                size = spacing_meters.get(axis, 0.0)
                calibration[axis] = AxisCalibration(size, "m", size * start)
            calibration["T"] = AxisCalibration(interval, "s")
            data = _open_pixels(file, scene_index, rectangle, ranges)
            raw_image = RawImage(
                data,
                "",
                calibration,
                channel_names,
                scene=str(scene_index or 0),
                scene_name=scene_names.get(str(scene_index), ""),
                well=wells.get(str(scene_index or 0)),
            )
            file_axes = ("".join(ranges) + "YXS")[: len(data.shape)]
            acquired = _find_acquired_planes(tiles if scene_index is None else tiles_by_scene[scene_index], ranges)
            scenes += split_scenes(raw_image, file_axes, acquired=acquired, timestamps=timestamps)
        yield scenes


def _read_timing(path: Path, positions: ElementTree.Element | None) -> tuple[float, list[float]]:
    """Return the nominal frame interval and the frames' timestamps in seconds. `positions` is the XML of the T axis."""
    timestamps = read_timestamps(path)
    if positions is None:
        return 0.0, timestamps
    offsets = [float(offset) for offset in positions.findtext("List/Offsets", "").split()]
    interval = float(positions.findtext("Interval/Increment") or create_time_step(offsets, "s").size)
    # The attachment has the measured times, but is only used if it lists the same frames as the XML.
    if offsets and len(offsets) != len(timestamps):
        return interval, offsets
    return interval, timestamps


def _list_tiles(file: czi.CziReader) -> list[dict[str, int]]:
    """Return the coordinates of each full-resolution subblock."""
    tiles = []

    def add_tile(_: int, subblock: Any) -> bool:
        tiles.append(subblock.coordinate.to_dict())
        return True  # continue the enumeration

    file.enumerate_subblocks_subset(add_tile, only_layer0=True)
    return tiles


def _find_index_ranges(file: czi.CziReader, tiles: list[dict[str, int]]) -> dict[str, range]:
    """Return the indices along each axis but X and Y. pylibCZIrw reports every axis as starting at 0."""
    ranges = {}
    for letter in file.total_bounding_box_no_pyramid:
        if letter not in "XY":
            indices = [tile[letter] for tile in tiles if letter in tile] or [0]
            ranges[letter] = range(min(indices), max(indices) + 1)
    return ranges


def _find_acquired_planes(tiles: list[dict[str, int]], ranges: dict[str, range]) -> NDArray[np.bool_]:
    """Return a mask over `ranges` of the planes that have tiles. T is the first axis."""
    tile_counts = np.zeros([len(indices) for indices in ranges.values()], int)
    for tile in tiles:
        # A subblock without a coordinate belongs to every index along that axis.
        tile_counts[tuple(tile[axis] - ranges[axis].start if axis in tile else slice(None) for axis in ranges)] += 1
    acquired = tile_counts > 0
    last_frame = np.nonzero(acquired)[0].max(initial=0)
    if last_frame:  # the acquisition may have stopped within a mosaic
        acquired[last_frame] &= tile_counts[last_frame] >= tile_counts[:last_frame].min(axis=0)
    return acquired


def _build_timestamp_table(frame_timestamps: list[float], frames: range) -> NDArray[np.float64]:
    """Return a timestamp or NaN for each of `frames`.

    `frame_timestamps` is indexed by T if it is long enough for that. Otherwise it starts at the first of `frames`.
    """
    first = frames.start if len(frame_timestamps) >= frames.stop else 0
    recorded = frame_timestamps[first : first + len(frames)]
    timestamps = np.full(len(frames), np.nan)
    timestamps[: len(recorded)] = recorded
    return timestamps


def _get_scene_name(scene: ElementTree.Element) -> str:
    """Return the name of `scene`, after that of its well if it lies on a plate."""
    return " ".join(dict.fromkeys(filter(None, (scene.findtext("ArrayName"), scene.get("Name")))))


def _open_pixels(
    file: czi.CziReader, scene_index: int | None, rectangle: czi.Rectangle, ranges: dict[str, range]
) -> PlaneArray:
    """Return an array over `ranges`, Y, X and, if any channel is in colour, RGB samples."""
    pixel_types = [file.get_channel_pixel_type(channel) for channel in ranges["C"]]
    is_rgb = any(pixel_type.startswith("Bgr") for pixel_type in pixel_types)

    def read_plane(index: Index, box: Box) -> np.ndarray:
        plane = {letter: indices[offset] for (letter, indices), offset in zip(ranges.items(), index, strict=True)}
        rows, columns = box[:2]
        height, width = get_box_shape(box)[:2]
        region = (rectangle.x + columns.start, rectangle.y + rows.start, width, height)
        # By default pylibCZIrw takes the pixel type of channel 0 if there is only one, whatever its index.
        pixels = file.read(region, plane, scene_index, pixel_type=pixel_types[plane["C"] - ranges["C"].start])
        if not is_rgb:
            return pixels[..., 0]
        rgb = np.broadcast_to(pixels, (height, width, 3))[..., ::-1]
        return rgb[..., box[-1]]

    shape = (*map(len, ranges.values()), rectangle.h, rectangle.w)
    if is_rgb:
        shape += (3,)
    dtype = np.result_type(*(_DTYPES[pixel_type] for pixel_type in pixel_types))
    return PlaneArray(shape, dtype, len(ranges), read_plane, supports_partial_reads=True)
