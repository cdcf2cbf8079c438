"""Saving a project atomically: an interrupted save leaves the previous one intact."""

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Literal
from weakref import WeakKeyDictionary

from ...compute import Array, Image, InputError, Operator, SparseLabels
from ...compute.runtime import is_large
from ...compute.serialisation import write_atomically
from ..discovery import PathLike
from ..source import ImageSource
from .contents import PROJECT_SUFFIX, Project, ProjectEntry
from .image_copy import copy_image
from .manifest import ImageRecord, Manifest, read_manifest, serialise_manifest
from .pixels import compute_file_digests, compute_pixel_digest, is_in_memory, is_readable_from
from .strokes import write_strokes

SaveMode = Literal["save", "pack", "recovery"]

_DATA_DIRECTORY_SUFFIX = "_strokes"
_BACKUP_SUFFIX = ".previous" + PROJECT_SUFFIX
_MAX_STEM_LENGTH = 40
_GENERATED_NAME_PATTERN = re.compile(r".+-[0-9a-f]{8}-(strokes|objects|image)\.tif")
"""The names of the files that a save writes. The data directory may also contain the user's images."""


def save_project(path: PathLike, project: Project) -> list[str]:
    """Save a project, and keep the previous version as NAME.previous.wopproj.

    Parameters
    ----------
    path : path-like
        The project file, NAME.wopproj. The annotations are written to the sibling directory NAME_strokes.
    project : Project

    Returns
    -------
    list of str
        A message for each image that will be missing when the project is loaded. Its annotations are still saved.
    """
    return ProjectWriter(Path(path), "save").write(project)


def pack_project(path: PathLike, project: Project, operator: Operator | None = None) -> list[str]:
    """Write a self-contained zip archive of a project, with a copy of every image.

    Parameters
    ----------
    path : path-like
        The archive, which is replaced atomically.
    project : Project
    operator : Operator, optional
        Stored beside the project file, so that it can be applied without training.

    Returns
    -------
    list of str
        A message for each image that is missing from the archive.
    """
    path = Path(path).resolve()
    with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=path.parent) as temporary_directory:
        project_directory = Path(temporary_directory, "project")
        project_directory.mkdir()
        warnings = ProjectWriter(project_directory / (path.stem + PROJECT_SUFFIX), "pack").write(project)
        if operator is not None:
            operator.save(project_directory / f"{path.stem}.wop")
        archive_path = Path(shutil.make_archive(str(project_directory), "zip", project_directory))
        archive_path.replace(path)
    return warnings


class ProjectWriter:
    """Saves repeatedly to one project file, without reading an `Image` or `SparseLabels` instance twice.

    No file of an earlier save is modified: annotations get new file names, and replacing the project file commits them.

    Parameters
    ----------
    path : Path
        The project file.
    mode : {"save", "pack", "recovery"}
        "save" copies the images that cannot be read back from their files, and "pack" copies all images. "recovery"
        must be fast, so it copies no large image, and compares one with its files only by its sampled digest.
    """

    def __init__(self, path: Path, mode: SaveMode) -> None:
        self._path = path.resolve()
        self._mode = mode
        self._data_directory = self._path.with_name(self._path.stem + _DATA_DIRECTORY_SUFFIX)
        self._backup_path = self._path.with_name(self._path.stem + _BACKUP_SUFFIX)
        self._image_records: WeakKeyDictionary[Image, ImageRecord] = WeakKeyDictionary()
        self._label_files: WeakKeyDictionary[SparseLabels, tuple[Path, str]] = WeakKeyDictionary()  # path and axes

    def write(self, project: Project) -> list[str]:
        """Save `project`, and return a message for each image that will be missing when it is loaded."""
        self._data_directory.mkdir(exist_ok=True)
        warnings: list[str] = []
        records = [self._write_entry(entry, project.colours, warnings) for entry in project.entries]
        manifest = Manifest(
            images=[record.with_paths(self._make_relative) for record in records],
            names=dict(project.names),
            colours=dict(project.colours),
            method=project.method,
            zero_is_class=project.zero_is_class,
            seed=project.seed,
            filters=dict(project.filters),
            tracking=project.tracking,
            analysis=project.analysis,
            object_kinds=dict(project.object_kinds),
            validation_set=project.validation_set,
            batch_validation_sets=list(project.batch_validation_sets),
        )
        expired_files = _list_referenced_files(self._backup_path)
        if self._path.exists():
            with write_atomically(self._backup_path) as temporary_path:
                temporary_path.write_bytes(self._path.read_bytes())
        with write_atomically(self._path) as temporary_path:
            # A file name that is not valid UTF-8 contains lone surrogates, whose backslash escapes are valid JSON.
            temporary_path.write_text(serialise_manifest(manifest), encoding="utf-8", errors="backslashreplace")
        self._delete_unreferenced(expired_files)
        return warnings

    def _delete_unreferenced(self, files: set[Path]) -> None:
        """Delete the generated `files` that no project references, including manual copies of this project file."""
        for project_path in self._path.parent.glob(f"*{PROJECT_SUFFIX}"):
            files = files - _list_referenced_files(project_path)
        for file in files:
            if file.parent == self._data_directory and _GENERATED_NAME_PATTERN.fullmatch(file.name):
                file.unlink(missing_ok=True)

    def _write_entry(self, entry: ProjectEntry, colours: Mapping[int, str], warnings: list[str]) -> ImageRecord:
        """Write the files of `entry`, and return its record. Append to `warnings` if its image is missing."""
        safe_name = re.sub(r"\W+", "-", entry.name).strip("-")[:_MAX_STEM_LENGTH]
        stem = self._data_directory / (safe_name or "image")
        if entry.image is not None:
            record = self._store_image(entry, entry.image, stem, warnings)
        elif entry.saved_record is not None:
            record = entry.saved_record
            warnings.append(entry.error_message or f"{entry.name} has no image")
        else:
            raise InputError(f"{entry.name} has no image.")
        record = record.model_copy(update={"track_corrections": entry.track_corrections, "styles": entry.styles})
        if entry.strokes is None:
            return record

        layout = record.layout
        strokes_shape = tuple(entry.strokes.shape)
        if strokes_shape != layout.label_shape:
            raise InputError(
                f"The strokes of {entry.name} have shape {strokes_shape}, expected {layout.label_shape} "
                f"for an image of shape {record.shape} ({record.axes})."
            )
        strokes_file = self._write_labels(entry.strokes, layout, stem, "strokes", colours)
        objects_file = None
        if entry.objects is not None and len(entry.objects.ids) > 0:
            objects_file = self._write_labels(entry.objects, layout, stem, "objects", {})
        return record.model_copy(update={"name": entry.name, "strokes": strokes_file, "objects": objects_file})

    def _write_labels(
        self, labels: Array, layout: Image, stem: Path, kind: Literal["strokes", "objects"], colours: Mapping[int, str]
    ) -> str:
        """Return the path of a file that contains `labels`. Only `SparseLabels` are cached, as arrays are mutable."""
        if isinstance(labels, SparseLabels) and labels in self._label_files:
            path, axes = self._label_files[labels]
            if axes == layout.axes and path.exists():
                return str(path)
        path = Path(f"{stem}-{secrets.token_hex(4)}-{kind}.tif")
        write_strokes(path, labels, layout, colours)
        if isinstance(labels, SparseLabels):
            self._label_files[labels] = (path, layout.axes)
        return str(path)

    def _store_image(self, entry: ProjectEntry, image: Image, stem: Path, warnings: list[str]) -> ImageRecord:
        """Return the record of `image` without annotations, copying the image into the project if necessary."""
        cached_record = self._image_records.get(image)
        if cached_record and all(Path(file).exists() for file in cached_record.files):
            return cached_record
        files = tuple(file.resolve() for file in entry.files)
        source = replace(entry.source, files=files) if entry.source else None
        if not is_in_memory(image.data):
            # Reading a deleted zarr store returns zeros instead of raising.
            missing_files = [file for file in files if not file.exists()]
            if missing_files:
                warnings.append(f"{entry.name}: {missing_files[0]} was moved while it was open")
                return entry.saved_record or ImageRecord.from_image(entry.name, image, source, digest="")

        digest = compute_pixel_digest(image.data)
        is_recovery = self._mode == "recovery"
        can_reference = self._mode != "pack" and is_readable_from(source, image, digest, not is_recovery)
        if is_recovery and is_large(image.data.shape, image.data.dtype):
            record = ImageRecord.from_image(entry.name, image, source if can_reference else None, digest)
        elif can_reference and not any(map(self._is_owned_by_other_project, files)):
            record = ImageRecord.from_image(entry.name, image, source, digest, compute_file_digests(files, image))
        else:
            record = ImageRecord.from_image(entry.name, image, ImageSource((copy_image(image, stem),)), digest)
        self._image_records[image] = record
        return record

    def _is_owned_by_other_project(self, file: Path) -> bool:
        """Return whether `file` is an image copy that another project deletes when it no longer needs it."""
        return bool(_GENERATED_NAME_PATTERN.fullmatch(file.name)) and file.parent != self._data_directory

    def _make_relative(self, file: str) -> str:
        """Return the path to store for `file`: relative to the project file, with forward slashes."""
        if self._mode == "pack" and Path(file).parent != self._data_directory:
            return Path(file).name  # a missing image, whose directory is meaningless to the recipient
        with suppress(ValueError):  # on Windows there is no relative path to another drive
            file = os.path.relpath(file, self._path.parent)
        return PurePath(file).as_posix()


def _list_referenced_files(project_path: Path) -> set[Path]:
    """Return the image and annotation files of a project, or an empty set if it cannot be read."""
    try:
        records = read_manifest(project_path).images
    except (InputError, OSError):
        return set()
    return {Path(file) for record in records for file in (record.strokes, record.objects, *record.files) if file}
