"""Finding the images in files and directories."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..compute import InputError
from ..compute.data import find_scene_wells
from .formats.raw_image import RawImage
from .formats.registry import FORMAT_NAMES_TEXT, find_format, get_image_stem, open_scenes
from .grouping import group_files, has_placeholder
from .source import ImageSource

PathLike = str | os.PathLike[str]

# Keys of `Listing.skipped_file_counts` that are not suffixes. They appear in the JSON output of `woperator apply`.
_DIRECTORY_KEY = "folder"
_NO_SUFFIX_KEY = "with no suffix"


@dataclass
class Listing:
    """The result of `list_images`."""

    sources: list[ImageSource] = field(default_factory=list)
    skipped_file_counts: Counter[str] = field(default_factory=Counter)
    """The number of other files in the directories by suffix, and of the subdirectories that were not searched."""


def list_images(
    inputs: Iterable[PathLike],
    *,
    recursive: bool = False,
    pattern: str | None = None,
    is_output_file: Callable[[Path], bool] | None = None,
    check_cancelled: Callable[[], object] | None = None,
) -> Listing:
    """List every scene of every image file once, reading only metadata.

    Parameters
    ----------
    inputs : iterable of path-like
        Files, directories, or paths whose name is a pattern with {T}, {Z} or {C}.
    recursive : bool, optional
        Whether to search subdirectories.
    pattern : str, optional
        Groups the files whose names contain it into images; see `group_files`.
    is_output_file : callable, optional
        Returns True for the entries of a directory to ignore without counting them.
    check_cancelled : callable, optional
        Called before each file is opened. It may raise to cancel.

    Returns
    -------
    Listing
        A source that cannot be read is included, with a `problem`.
    """
    listing = Listing()
    sources = []
    paths: dict[Path, Path] = {}  # by resolved path, to drop duplicates
    for input_path in inputs:
        path = Path(os.path.normpath(Path(input_path).absolute()))
        if has_placeholder(path.name) and not path.exists():
            sources += find_pattern_sources(path, is_output_file)
        elif path.is_dir() and not find_format(path):
            skipped_counts: Counter[str] = Counter()
            image_paths = list(_iter_image_paths(path, recursive, is_output_file, skipped_counts))
            if not image_paths:
                message = f"{path} holds no {FORMAT_NAMES_TEXT} image. {describe_skipped_files(skipped_counts)}"
                raise InputError(message.strip())
            paths |= {image_path.resolve(): image_path for image_path in image_paths}
            listing.skipped_file_counts += skipped_counts
        else:
            paths[path.resolve()] = path

    ungrouped_paths = list(paths.values())
    if pattern:
        grouped_sources, ungrouped_paths = group_files(ungrouped_paths, pattern)
        sources += grouped_sources
    sources += [ImageSource((path,), name=get_image_stem(path)) for path in ungrouped_paths]

    listed_files: set[Path] = set()
    for source in sources:
        if check_cancelled is not None:
            check_cancelled()
        if source.path.resolve() not in listed_files:  # any file of a multi-file OME-TIFF gives all its scenes
            scenes = list_scenes(source)
            listed_files.update(file.resolve() for scene in scenes for file in (*scene.files, *scene.component_files))
            listing.sources += scenes
    return listing


def find_pattern_sources(path: Path, is_output_file: Callable[[Path], bool] | None = None) -> list[ImageSource]:
    """Return the groups of image files in the directory of `path` that match the pattern in its name."""
    image_paths = _iter_image_paths(
        path.parent, recursive=False, is_output_file=is_output_file, skipped_counts=Counter()
    )
    sources, _ = group_files(image_paths, path.name, match_full_name=True)
    if not sources:
        raise FileNotFoundError(f"No file matches {path}")
    return sources


def create_scene_sources(source: ImageSource, scenes: Sequence[RawImage]) -> list[ImageSource]:
    """Return a copy of `source` for each of the `scenes` of its file, with a name that identifies the scene."""
    first_file_counts = Counter(raw_image.files[:1] for raw_image in scenes)
    sources = []
    wells = [raw_image.well for raw_image in scenes]
    if not any(wells):
        wells = find_scene_wells([raw_image.scene_name for raw_image in scenes])
    for raw_image, scene_name, well in zip(scenes, _create_scene_names(scenes), wells, strict=True):
        component_files = () if source.stacked else raw_image.files
        name = source.name
        has_separate_file = False
        if component_files and component_files[0].is_file():
            name = get_image_stem(component_files[0])
            has_separate_file = first_file_counts[component_files[:1]] == 1
        if scene_name and not has_separate_file:
            name = f"{name} {scene_name}"
        scene_source = replace(
            source,
            scene=raw_image.scene,
            name=name,
            scene_name=scene_name,
            component_files=component_files,
            well=well,
        )
        if raw_image.error_message:
            error_message = f"{scene_source.title} cannot be read: {raw_image.error_message}"
            scene_source = replace(scene_source, problem=error_message)
        sources.append(scene_source)
    return sources


def describe_skipped_files(skipped_file_counts: Counter[str]) -> str:
    """Return a sentence that summarises `Listing.skipped_file_counts`, or an empty string if nothing was skipped."""
    file_counts = skipped_file_counts.copy()
    directory_count = file_counts.pop(_DIRECTORY_KEY, 0)
    parts = []
    if file_counts:
        noun = "files" if file_counts.total() > 1 else "file"
        counts_by_suffix = ", ".join(f"{count} {suffix}" for suffix, count in file_counts.most_common())
        parts.append(f"{file_counts.total()} other {noun} ({counts_by_suffix})")
    if directory_count:
        noun = "directories" if directory_count > 1 else "directory"
        parts.append(f"{directory_count} {noun}")
    return f"Ignored {' and '.join(parts)}." if parts else ""


def list_scenes(source: ImageSource) -> list[ImageSource]:
    """Return a source for each scene of the file of `source`, or one with a `problem` if it cannot be opened."""
    image_format = find_format(source.path)
    if source.problem or (image_format and image_format.decodes_on_open):
        return [source]
    try:
        with open_scenes(source.path) as scenes:
            return create_scene_sources(source, scenes)
    except (InputError, OSError) as error:
        return [replace(source, problem=str(error))]


def _create_scene_names(scenes: Sequence[RawImage]) -> list[str]:
    """Return a unique name for each scene, adding its number to a missing or duplicate one. A sole scene has none."""
    if len(scenes) == 1:
        return [""]
    name_counts = Counter(raw_image.scene_name for raw_image in scenes)
    names = []
    for index, raw_image in enumerate(scenes):
        name = raw_image.scene_name
        if not name or name_counts[name] > 1:
            name = f"scene {index + 1} {name}".strip()
        names.append(name)
    return names


def _iter_image_paths(
    directory: Path, recursive: bool, is_output_file: Callable[[Path], bool] | None, skipped_counts: Counter[str]
) -> Iterator[Path]:
    """Yield the images in `directory` in sorted order, and add the other entries to `skipped_counts`."""
    for path in sorted(directory.iterdir()):
        # Hidden files include the "._" metadata files that macOS creates beside images on foreign file systems.
        if path.name.startswith(".") or path.name.lower().endswith(".oif.files"):
            continue
        if is_output_file is not None and is_output_file(path):
            continue
        if find_format(path):
            yield path
        elif not path.is_dir():
            skipped_counts[path.suffix.lower() or _NO_SUFFIX_KEY] += 1
        elif recursive:
            yield from _iter_image_paths(path, recursive, is_output_file, skipped_counts)
        else:
            skipped_counts[_DIRECTORY_KEY] += 1
