"""The table of readable formats, and the dispatch from a path to its reader.

A reader is a module with a context manager ``open_scenes(path, scene)``, which yields a `RawImage` for every scene of
the file, in the file's order and with the pixels unread. If creating them all is slow and the key `scene` is not empty,
it may yield only that scene. A reader is imported when the first file of its format is opened.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from ...compute import InputError
from .ome_zarr.detection import is_zarr
from .raw_image import RawImage, translate_decoder_errors

LEGACY_SCENE = "as stored"
"""The scene key of images from projects of version 1, which had no scenes. Later versions store it when they are saved.

It means the file's first array, with no display conversion and, in a TIFF, not split into positions. Only `open_scene`
interprets it.
"""


class Format(NamedTuple):
    """A readable file format."""

    name: str
    suffixes: tuple[str, ...]
    """In lower case."""
    module: str
    """The reader, relative to this package."""
    package: str | None = None
    """The distribution that the reader needs, if it is installed only with the `formats` extra."""
    decodes_on_open: bool = False
    """Whether opening a file decodes its only scene, so that it should not be opened just for its metadata."""


_TIFF_SUFFIXES = (
    ".tif",
    ".tiff",
    ".btf",
    ".tf2",
    ".tf8",
    ".lsm",
    ".stk",
    ".svs",
    ".qptiff",
    ".ndpi",
    ".scn",
    ".companion.ome",
)
TIFF = Format("TIFF", _TIFF_SUFFIXES, "tiff.reader")
JPEG = Format("JPEG", (".jpg", ".jpeg"), "bitmap", decodes_on_open=True)
ZARR = Format("OME-Zarr", (".zarr",), "ome_zarr.reader")
FORMATS = (
    TIFF,
    Format("PNG", (".png",), "bitmap", decodes_on_open=True),
    JPEG,
    Format("BMP", (".bmp",), "bitmap", decodes_on_open=True),
    ZARR,
    Format("CZI", (".czi",), "vendors.czi", package="pylibCZIrw"),
    Format("ND2", (".nd2",), "vendors.nd2", package="nd2"),
    Format("LIF", (".lif",), "vendors.lif", package="liffile"),
    Format("OIB", (".oib", ".oif"), "vendors.oif", package="oiffile"),
    Format("MRC", (".mrc", ".mrcs", ".map", ".rec", ".st"), "mrc", package="mrcfile"),
    Format("HDF5", (".h5", ".hdf5", ".hdf"), "hdf5", package="h5py"),
)
FORMAT_NAMES_TEXT = ", ".join(image_format.name for image_format in FORMATS[:-1]) + f" or {FORMATS[-1].name}"


def find_format(path: Path) -> Format | None:
    """Return the format of `path`, or None. Only a file's name counts, so a damaged image is reported, not skipped."""
    if path.is_dir():
        return ZARR if is_zarr(path) or path.suffix.lower() == ".zarr" else None
    name = path.name.lower()
    return next((image_format for image_format in FORMATS if name.endswith(image_format.suffixes)), None)


def find_enclosing_store(path: Path) -> Path:
    """Return the outermost zarr store that contains `path`, or `path` itself if there is none.

    A file dialog cannot select a directory, so any file inside a store stands for the store.
    """
    return next((directory for directory in reversed(path.parents) if is_zarr(directory)), path)


def get_image_stem(path: Path) -> str:
    """Return the name of `path` without its suffix, which may be compound, as in ".ome.tif"."""
    return path.stem.removesuffix(".ome").removesuffix(".companion")


@contextmanager
def open_scenes(path: Path, scene: str = "") -> Iterator[list[RawImage]]:
    """Open the file `path`, and yield its scenes with their pixels unread.

    Parameters
    ----------
    path : Path
    scene : str, optional
        The key of the scene that the caller needs. The reader may then omit the others.

    Raises
    ------
    FileNotFoundError
        If `path` does not exist.
    InputError
        If its format is unknown, its reader is not installed, or it is damaged or contains no image.
    """
    with _enter_reader(path, _import_reader(path).open_scenes(path, scene)) as scenes:
        yield scenes


@contextmanager
def open_scene(path: Path, scene: str) -> Iterator[RawImage]:
    """Open the file `path`, and yield the scene with the key `scene`, or the first scene if the key is empty."""
    if scene == LEGACY_SCENE:
        with _open_legacy_scenes(path) as scenes:
            yield replace(scenes[0], display=None)
        return
    with open_scenes(path, scene) as scenes:
        raw_image = next((candidate for candidate in scenes if scene in ("", candidate.scene)), None)
        if raw_image is None:
            raise InputError(f"{path} no longer has the scene {scene}")
        if raw_image.error_message:
            raise InputError(f"{path} cannot be read: {raw_image.error_message}")
        yield raw_image


def _open_legacy_scenes(path: Path) -> AbstractContextManager[list[RawImage]]:
    if find_format(path) is not TIFF:
        return open_scenes(path)
    return _enter_reader(path, _import_reader(path).open_first_series(path))


def _import_reader(path: Path) -> ModuleType:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    image_format = find_format(path)
    if image_format is None:
        raise InputError(f"{path} is not a {FORMAT_NAMES_TEXT} image")
    try:
        return import_module(f"{__package__}.{image_format.module}")
    except ImportError as error:
        if image_format.package is None:
            raise
        raise InputError(
            f"{path} needs the reader for {image_format.name}. Install it: pip install {image_format.package}"
        ) from error


@contextmanager
def _enter_reader(path: Path, context: AbstractContextManager[list[RawImage]]) -> Iterator[list[RawImage]]:
    """Enter a reader's `context`, and translate the errors of opening `path` but not those of the caller's block."""
    with ExitStack() as stack:
        with translate_decoder_errors(path):
            scenes = stack.enter_context(context)
            if not scenes:
                raise InputError("it contains no image")
        yield scenes
