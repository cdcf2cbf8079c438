"""Loading a project, and locating images that have been moved."""

import os
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...compute import InputError, SparseLabels
from ..discovery import PathLike
from ..formats.registry import find_format
from ..source import ImageSource
from .contents import Project, ProjectEntry
from .manifest import ImageRecord, read_manifest
from .migration import migrate_entry
from .pixels import compute_file_digests, compute_pixel_digest, read_pixels
from .strokes import read_strokes

_MAX_SEARCH_DIRECTORY_COUNT = 2000


def load_project(path: PathLike) -> Project:
    """Load a project with its images and annotations.

    An image that was moved into the project's directory or a subdirectory is found by its name and its digest.

    Parameters
    ----------
    path : path-like
        A .wopproj file.

    Returns
    -------
    Project
        An entry whose image is missing or has changed has an `error_message`. The other entries are unaffected.

    Raises
    ------
    InputError
        If the project file is invalid.
    """
    manifest = read_manifest(Path(path))
    entries = find_images([_load_entry(record) for record in manifest.images], Path(path).resolve().parent)
    return Project(
        entries,
        manifest.names,
        manifest.colours,
        manifest.method,
        manifest.zero_is_class,
        manifest.seed,
        manifest.filters,
        manifest.analysis,
        manifest.object_kinds,
        manifest.validation_set,
        tracking=manifest.tracking,
        batch_validation_sets=tuple(manifest.batch_validation_sets),
    )


def find_images(entries: Sequence[ProjectEntry], directory: PathLike) -> list[ProjectEntry]:
    """Search a directory tree for the missing images of `entries`, by file name and pixel digest.

    Parameters
    ----------
    entries : sequence of ProjectEntry
    directory : path-like
        The root of a breadth-first search of at most 2,000 directories.

    Returns
    -------
    list of ProjectEntry
        `entries`, with each one whose image was found replaced by a complete one.
    """
    missing_names = {file.name for entry in entries if entry.image is None for file in entry.files}
    if not missing_names:
        return list(entries)
    paths_by_name = _find_files(Path(directory), missing_names)
    return [_find_image(entry, paths_by_name) for entry in entries]


def locate_image(entry: ProjectEntry, path: PathLike) -> ProjectEntry:
    """Load the image of `entry` from `path`, which may have any name.

    Parameters
    ----------
    entry : ProjectEntry
        An entry of a loaded project.
    path : path-like
        The new path of its first file. Any other files are expected at the same relative paths as before.

    Returns
    -------
    ProjectEntry
        If the pixels differ from the saved digest, its `image` is None and `is_changed` is true.

    Raises
    ------
    InputError
        If the file cannot be read, or has another shape.
    """
    located_entry = _load_image(entry, _relocate_files(entry.files, Path(path).resolve()))
    if located_entry.image is None and not located_entry.is_changed:
        assert located_entry.error_message is not None
        raise InputError(located_entry.error_message)
    return located_entry


def adopt_image(entry: ProjectEntry) -> ProjectEntry:
    """Accept an image whose pixels have changed since its annotations were saved.

    Parameters
    ----------
    entry : ProjectEntry
        An entry of a loaded project, for which `is_changed` is true.

    Returns
    -------
    ProjectEntry
        The same annotations, with the current pixels of the files.
    """
    layout = _require_saved_record(entry).layout
    image = replace(layout, data=read_pixels(entry.source, layout))
    return ProjectEntry(
        entry.name,
        entry.strokes,
        image,
        entry.source,
        entry.objects,
        track_corrections=entry.track_corrections,
        styles=entry.styles,
    )


def _load_entry(record: ImageRecord) -> ProjectEntry:
    entry = ProjectEntry(
        record.name,
        strokes=None,
        image=None,
        source=record.source,
        saved_record=record,
        track_corrections=record.track_corrections,
        styles=record.styles,
    )
    try:
        objects = SparseLabels.of(read_strokes(Path(record.objects), record.layout)) if record.objects else None
        strokes = read_strokes(Path(record.strokes), record.layout)
    except (InputError, OSError) as error:
        return replace(entry, error_message=f"{record.name}: {error}")
    return _load_image(replace(entry, strokes=strokes, objects=objects), entry.files)


def _find_image(entry: ProjectEntry, paths_by_name: Mapping[str, list[Path]]) -> ProjectEntry:
    """Return `entry` with the first candidate in `paths_by_name` that matches its digest, or else unchanged."""
    if entry.image is not None or entry.strokes is None or not entry.files:
        return entry
    for path in paths_by_name.get(entry.files[0].name, ()):
        candidate = _load_image(entry, _relocate_files(entry.files, path))
        if candidate.image is not None:
            return candidate
    return entry


def _load_image(entry: ProjectEntry, files: tuple[Path, ...]) -> ProjectEntry:
    """Return `entry` with `files` as its source, and with either their image or an `error_message`."""
    record = _require_saved_record(entry)
    source = replace(entry.source or ImageSource(files), files=files) if files else None
    entry = _verify_image(replace(entry, source=source, is_changed=False), record)
    if entry.image is None and source is not None:
        with suppress(InputError, OSError):  # already reported in `entry.error_message`
            return migrate_entry(entry, record, source) or entry
    return entry


def _verify_image(entry: ProjectEntry, record: ImageRecord) -> ProjectEntry:
    """Return `entry` with its image if its files match the digests of `record`, else with an `error_message`."""
    try:
        image = replace(record.layout, data=read_pixels(entry.source, record.layout))
        is_unchanged = compute_pixel_digest(image.data) == record.digest
        if is_unchanged and record.file_digests:
            is_unchanged = compute_file_digests(entry.files, image) == record.file_digests
    except (InputError, OSError) as error:
        return replace(entry, error_message=f"{entry.name}: {error}")
    if is_unchanged:
        return replace(entry, image=image, error_message=None)
    subject = str(entry.files[0])
    if len(entry.files) > 1:
        subject += " or another file of its group"
    error_message = f"{entry.name}: {subject} has changed since the strokes were saved"
    return replace(entry, error_message=error_message, is_changed=True)


def _require_saved_record(entry: ProjectEntry) -> ImageRecord:
    if entry.saved_record is None or entry.strokes is None:
        raise InputError(f"{entry.name} has no saved strokes to find an image for.")
    return entry.saved_record


def _relocate_files(files: Sequence[Path], new_first_path: Path) -> tuple[Path, ...]:
    """Return the paths of `files` after a move of all of them that takes the first to `new_first_path`."""
    relative_paths = [os.path.relpath(file, files[0].parent) for file in files[1:]]
    return new_first_path, *(Path(os.path.normpath(new_first_path.parent / path)) for path in relative_paths)


def _find_files(root: Path, names: set[str]) -> Mapping[str, list[Path]]:
    """Return the paths below `root` that have each of `names`, shallowest first."""
    paths_by_name = defaultdict(list)
    for path in _walk_breadth_first(root):
        if path.name in names:
            paths_by_name[path.name].append(path)
    return paths_by_name


def _walk_breadth_first(root: Path) -> Iterator[Path]:
    """Yield the entries below `root`, without descending into hidden directories and image stores."""
    queue = deque([root])
    for _ in range(_MAX_SEARCH_DIRECTORY_COUNT):
        if not queue:
            return
        with suppress(OSError), os.scandir(queue.popleft()) as children:  # a directory may be unreadable
            for child in sorted(children, key=lambda child: child.name):
                path = Path(child)
                yield path
                if child.is_dir() and not child.name.startswith(".") and not find_format(path):
                    queue.append(path)
