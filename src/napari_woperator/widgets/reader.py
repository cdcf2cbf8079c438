"""The napari reader for operators, projects, outlines and microscope files."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import napari

from napari_woperator import io
from napari_woperator.io.formats.registry import find_format
from napari_woperator.io.outlines.suffixes import is_outline_entry
from napari_woperator.viewer import Session, files
from napari_woperator.viewer.layers.factory import read_layers

from .common.qt_bridge import get_qt_session, open_dock_widget


class _FileHandler(NamedTuple):
    """The function that loads a type of file into the session, and the widget that displays it."""

    widget_name: str
    open_file: Callable[[Session, str], object]


_HANDLER_BY_SUFFIX = {
    ".wop": _FileHandler("Apply", files.open_operator),
    io.PROJECT_SUFFIX: _FileHandler("Train", files.open_project),
    ".geojson": _FileHandler("Train", files.open_outlines),
    ".roi": _FileHandler("Train", files.open_outlines),
    ".zip": _FileHandler("Train", files.open_outlines),
}
_NO_LAYERS = [(None,)]
"""napari's sentinel for a file that was read successfully and adds no layer."""


def get_reader(path: str | list[str]) -> Callable[[str], list[Any]] | None:
    """Return the function that reads `path`, or None for an unsupported file or a list of paths."""
    if not isinstance(path, str):
        return None
    suffix = Path(path).suffix.lower()
    if suffix == ".zip" and not _contains_outlines(path):
        return None
    if suffix in _HANDLER_BY_SUFFIX:
        return _read_into_session
    if find_format(Path(path)):
        return _read_image
    return None


def _contains_outlines(path: str) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(map(is_outline_entry, archive.namelist()))


def _read_into_session(path: str) -> list[Any]:
    """Load an operator, a project or outlines into the session of the current viewer."""
    viewer = napari.current_viewer()
    if viewer is None:
        raise ValueError(
            f"Opening {Path(path).name} requires a napari window; in a script, use napari_woperator.viewer.files."
        )
    handler = _HANDLER_BY_SUFFIX[Path(path).suffix.lower()]
    open_dock_widget(viewer, handler.widget_name)
    handler.open_file(get_qt_session(viewer), path)
    return _NO_LAYERS


def _read_image(path: str) -> list[Any]:
    """Return the layer data of an image file. For a file with several scenes, open the scene selector instead."""
    sources = io.list_images([path]).sources
    viewer = napari.current_viewer()
    if len(sources) > 1 and viewer is not None:
        open_dock_widget(viewer, "Train").project_bar.scene_selector.open_paths([Path(path)])
        return _NO_LAYERS
    return [layer.as_layer_data_tuple() for source in sources for layer in read_layers(source)]
