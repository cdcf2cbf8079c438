"""Reading image files as arrays with axes, calibration and channel names."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..compute import Image, InputError, Operator
from ..compute.data import infer_prediction_axes, validate_time_step
from ..compute.runtime import is_large
from .discovery import PathLike, create_scene_sources, find_pattern_sources
from .formats.raw_image import RawImage
from .formats.registry import get_image_stem, open_scenes
from .grouping import has_placeholder
from .source import AxesResolver, ImageSource, find_index

_MAX_LISTED_SCENE_COUNT = 8


def read_image(
    path: PathLike,
    axes: str | None = None,
    *,
    spacing: Sequence[float] | None = None,
    time_step: float | None = None,
    scene: int | str | None = None,
    channels: Sequence[int | str] | None = None,
    resolve_axes: AxesResolver | None = None,
) -> Image:
    """Read one image.

    Parameters
    ----------
    path : path-like
        Its name may contain {T}, {Z} and {C}, for an image with a file for each frame, slice or channel.
    axes : str, optional
        A letter of TZCYXS for each axis. Overrides the file's axes.
    spacing : sequence of float, optional
        The pixel size along (Z,) Y and X in micrometres. Overrides the file's calibration.
    time_step : float, optional
        The frame interval in seconds. Overrides the file's frame times.
    scene : int or str, optional
        The scene to read, by name or by number from 1. Required if the file has several.
    channels : sequence of int or str, optional
        The channels to read, by name or by number from 1. By default, all.
    resolve_axes : callable, optional
        Returns the axes for a shape. It is called if neither `axes` nor the file names them.

    Returns
    -------
    Image
        Its `data` is a NumPy array, or a dask array if it exceeds 128 MiB.

    Raises
    ------
    AmbiguousAxesError
        If the axes cannot be determined.
    InputError
        If the file cannot be decoded, or does not have `scene` or `channels`.
    """
    source, raw_image = load_scene(path, scene)
    return apply_overrides(source, axes, spacing, channels, time_step).read(resolve_axes, raw_image)


def read_images(
    path: PathLike, axes: str | None = None, *, time_step: float | None = None, resolve_axes: AxesResolver | None = None
) -> list[Image]:
    """Read every scene, position or series of a file. The parameters are those of `read_image`.

    Returns
    -------
    list of Image
        In the file's order. Their `data` are dask arrays if together they exceed 128 MiB.
    """
    source = _create_source(path)
    with open_scenes(source.path) as scenes:
        total_bytes = sum(raw_image.nbytes for raw_image in scenes) * len(source.files)
        lazy = is_large((total_bytes,), "u1")
        scene_sources = create_scene_sources(apply_overrides(source, axes, None, None, time_step), scenes)
        return [
            scene_source.read(resolve_axes, _load_open_scene(scene_source, raw_image, lazy=lazy))
            for scene_source, raw_image in zip(scene_sources, scenes, strict=True)
        ]


def read_image_for_operator(
    operator: Operator, source: ImageSource, default_axes: str | None = None, *, slices_only: bool = False
) -> Image:
    """Read an image to which `operator` is to be applied.

    Parameters
    ----------
    operator : Operator
    source : ImageSource
    default_axes : str, optional
        The axes if neither `source` nor its file names them. By default they are inferred from `operator.axes`.
    slices_only : bool, optional
        See `ImageSource.load`.
    """

    def resolve_axes(shape: tuple[int, ...]) -> str:
        return default_axes.upper() if default_axes else infer_prediction_axes(shape, operator.axes)

    image = source.read(resolve_axes, source.load(slices_only=slices_only))
    return drop_channel_metadata(image) if source.channels else image


def drop_channel_metadata(image: Image) -> Image:
    """Return `image` without channel names and selection, so that channels that the user selected match by order."""
    return replace(image, channel_names=None, channel_selection=None)


def apply_overrides(
    source: ImageSource,
    axes: str | None,
    spacing: Sequence[float] | None,
    channels: Sequence[int | str] | None,
    time_step: float | None = None,
) -> ImageSource:
    """Return a copy of `source` with these overrides, which `read_image` describes. None removes an override."""
    return replace(
        source,
        axes=axes,
        spacing=tuple(spacing) if spacing else None,
        channels=tuple(channels) if channels else None,
        time_step=None if time_step is None else validate_time_step(time_step),
    )


def select_source(path: PathLike, scene: int | str | None = None) -> ImageSource:
    """Return the source of `scene` (a name, or a number from 1) of the file `path`, or of its only scene."""
    source = _create_source(path)
    with open_scenes(source.path) as scenes:
        sources = create_scene_sources(source, scenes)
    return sources[_find_scene_index(path, sources, scene)]


def load_scene(path: PathLike, scene: int | str | None = None) -> tuple[ImageSource, RawImage]:
    """Return the result of `select_source` and its stored values, opening the file only once."""
    source = _create_source(path)
    with open_scenes(source.path) as scenes:
        sources = create_scene_sources(source, scenes)
        index = _find_scene_index(path, sources, scene)
        return sources[index], _load_open_scene(sources[index], scenes[index])


def parse_number_or_name(text: str) -> int | str:
    """Parse a reference to a scene or channel: an integer if `text` is decimal, and otherwise a name."""
    text = text.strip()
    return int(text) if text.isdecimal() else text


def parse_channels(text: str | None) -> tuple[int | str, ...] | None:
    """Parse a comma-separated list of channel numbers and names. Return None if `text` is None or blank."""
    if not text or not text.strip():
        return None
    return tuple(map(parse_number_or_name, text.split(",")))


def _create_source(path: PathLike) -> ImageSource:
    """Return the source of the file `path`, or of the only group of files that the pattern in its name matches."""
    path = Path(path)
    if path.exists() or not has_placeholder(path.name):
        return ImageSource((path,), name=get_image_stem(path))
    sources = find_pattern_sources(path)
    if sources[0].problem:
        raise InputError(sources[0].problem)
    if len(sources) > 1:
        raise InputError(f"{path} matches {len(sources)} images, expected one.")
    return sources[0]


def _load_open_scene(source: ImageSource, raw_image: RawImage, *, lazy: bool = False) -> RawImage:
    """Load `source`. `raw_image` is its scene in the open first file, which is only a part of a stacked source."""
    return source.load(None if source.stacked else raw_image, lazy=lazy)


def _find_scene_index(path: PathLike, sources: Sequence[ImageSource], scene: int | str | None) -> int:
    """Return the index of `scene` in `sources`. If there is only one source, `scene` is ignored."""
    names = [source.scene_name for source in sources]
    if len(names) == 1:
        return 0
    if scene is not None and (index := find_index(scene, names)) is not None:
        return index
    name_list = ", ".join(names[:_MAX_LISTED_SCENE_COUNT])
    if len(names) > _MAX_LISTED_SCENE_COUNT:
        name_list += " …"
    message = f"{path} contains {len(names)} separate images ({name_list}): choose a scene, by name or number."
    raise InputError(message, parameter="scene")
