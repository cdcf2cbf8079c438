"""Opening and saving in a viewer. This is part of the scripting interface.

Every function returns immediately. `session.wait()` finishes the work, and `session.error` then holds any error.
Functions that write a result first wait for pending results, and refuse one that is outdated.
"""

from __future__ import annotations

from collections.abc import Sequence

from napari.layers import Labels

from napari_woperator import io

from .commands.saving import PathLike
from .session import Session

__all__ = [
    "apply_to_directory",
    "export_labels",
    "export_objects",
    "new_project",
    "open_images",
    "open_operator",
    "open_outlines",
    "open_project",
    "pack_project",
    "save_areas",
    "save_operator",
    "save_project",
    "save_table",
]


def open_images(session: Session, images: Sequence[PathLike | io.ImageSource]) -> None:
    """Add `images` to the viewer, and go to the first. A path stands for all scenes of its file."""
    session.image_files.open_images(images)


def open_outlines(session: Session, path: PathLike) -> None:
    """Add the QuPath or Fiji outlines in `path` as Labels layers, on the active image if there is one."""
    session.image_files.open_outlines(path)


def save_project(session: Session, path: PathLike) -> None:
    """Write the strokes of all training images, open or closed, with the classes and settings, to a .wopproj file."""
    session.project_files.save_project(path)


def pack_project(session: Session, path: PathLike) -> None:
    """Write the project and a copy of its images to a zip file."""
    session.project_files.pack_project(path)


def open_project(session: Session, path: PathLike) -> None:
    """Replace the project with the one in `path`. Unsaved strokes are first written to a recovery copy."""
    session.project_files.open_project(path)


def new_project(session: Session) -> None:
    """Replace the project with an empty one. Unsaved strokes are first written to a recovery copy."""
    session.project_files.close_project()


def save_operator(session: Session, path: PathLike) -> None:
    """Write the operator to a .wop file."""
    session.operator_files.save_operator(path)


def open_operator(session: Session, path: PathLike) -> None:
    """Replace the operator with the one in the .wop file `path`."""
    session.operator_files.open_operator(path)


def export_labels(session: Session, layer: Labels, path: PathLike) -> None:
    """Write the segmentation `layer`, with its colours and calibration, as TIFF or OME-Zarr."""
    session.exports.export_labels(layer, path)


def export_objects(session: Session, layer: Labels, path: PathLike) -> None:
    """Write the objects `layer` as TIFF or OME-Zarr, or as outlines for QuPath (.geojson) or Fiji (.zip)."""
    session.exports.export_objects(layer, path)


def save_table(session: Session, layer: Labels, path: PathLike, *, decimal_comma: bool = False) -> None:
    """Write the measurements of an objects layer, with one row per object.

    Parameters
    ----------
    session : Session
    layer : Labels
        A layer that `objects.find_objects` has added.
    path : str or Path
        A .csv or .tsv file.
    decimal_comma : bool, optional
        Whether to use a comma as the decimal separator.
    """
    session.exports.save_table(layer, path, decimal_comma=decimal_comma)


def save_areas(session: Session, layer: Labels, path: PathLike, *, decimal_comma: bool = False) -> None:
    """Write the size, fraction and any object count of each class in each frame of the segmentation `layer`.

    The other parameters are those of `save_table`.
    """
    session.exports.save_areas(layer, path, decimal_comma=decimal_comma)


def apply_to_directory(
    session: Session, inputs: PathLike, output_directory: PathLike, options: io.BatchOptions
) -> None:
    """Segment every image in the directory `inputs` into `output_directory`, as `woperator apply` does."""
    session.operator_files.apply_to_directory(inputs, output_directory, options)
