"""Planning a batch: listing its images, and assigning the output paths of each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...compute import InputError
from ..discovery import PathLike, list_images
from ..formats.registry import get_image_stem
from ..outlines.suffixes import OUTLINE_SUFFIXES
from ..reading import apply_overrides
from ..source import ImageSource, find_index
from ..writing import read_provenance_hash
from .options import BatchOptions
from .outputs.files import read_output_hash
from .outputs.layout import (
    OBJECTS,
    PROBABILITIES,
    RASTER_KINDS,
    RECORD_DIRECTORY,
    REPORT_NAME,
    SEGMENTATION,
    SET_FILE_PATTERN,
    SET_TABLE_PATTERN,
    TABLE_NAMES,
    TIFF_SUFFIX,
    ZARR_SUFFIX,
    ResultPaths,
    find_set_names,
)
from .outputs.naming import assign_stems, normalise_name
from .outputs.records import Metadata, load_all_metadata
from .outputs.tracks import is_track_export
from .regions import RegionFile


@dataclass(frozen=True)
class Task:
    """The work of a batch for one image.

    Attributes
    ----------
    source : ImageSource
        The input, with the overrides of the options applied.
    outputs : tuple of Path
        The segmentation, followed by any requested probabilities, objects and outlines.
    existing_outputs : tuple of Path
        Those of `outputs` that existed before the batch started.
    matching_records : tuple of Metadata
        The records in the output directory that share a file and the scene with `source`.
    """

    source: ImageSource
    outputs: tuple[Path, ...]
    existing_outputs: tuple[Path, ...]
    matching_records: tuple[Metadata, ...] = field(default=(), compare=False)

    @property
    def segmentation_path(self) -> Path:
        return self.outputs[0]


class BatchPlan(NamedTuple):
    """The tasks of a batch, and the entries of the input directories that are not images, counted by suffix."""

    tasks: list[Task]
    skipped_file_counts: Counter[str]


def plan_batch(
    inputs: Iterable[PathLike],
    output_directory: Path,
    options: BatchOptions,
    check_cancelled: Callable[[], object] = lambda: None,
    set_names: Sequence[str] = (),
) -> BatchPlan:
    """Create one task for each image in `inputs`, with distinct output paths. Nothing is written.

    Parameters
    ----------
    inputs : iterable of path-like
        Image files and directories. Outputs of earlier batches in the directories are ignored.
    output_directory : Path
    options : BatchOptions
    check_cancelled : callable, optional
        Called for each image. It may raise to cancel.
    set_names : sequence of str, optional
        The object sets of the analysis that the batch runs.

    Returns
    -------
    BatchPlan

    Raises
    ------
    InputError
        If there is no image, or an output would replace an image or a region file.
    """
    output_directory = Path(output_directory).absolute()

    def is_excluded(path: Path) -> bool:
        return (path == output_directory and not options.recursive) or is_output_file(path)

    listing = list_images(
        inputs,
        recursive=options.recursive,
        pattern=options.group,
        is_output_file=is_excluded,
        check_cancelled=check_cancelled,
    )
    if not listing.sources:
        raise InputError("There are no inputs.")
    sources = _select_scenes(listing.sources, options.scenes)
    if not sources:
        raise InputError(f"No input has any of the scenes {', '.join(map(repr, options.scenes or ()))}.")
    records_by_source = _match_records(sources, load_all_metadata(output_directory), output_directory)
    existing_stems = [
        _list_existing_stems(source, records, output_directory)
        for source, records in zip(sources, records_by_source, strict=True)
    ]
    stems = assign_stems(sources, existing_stems)
    protected_paths = _list_protected_paths(sources, options)
    all_set_names = (*set_names, *find_set_names(output_directory))
    tasks = []
    for source, stem, records in zip(sources, stems, records_by_source, strict=True):
        check_cancelled()
        is_zarr = options.format == "zarr" or (options.format == "auto" and source.path.is_dir())
        paths = ResultPaths(output_directory, stem, ZARR_SUFFIX if is_zarr else TIFF_SUFFIX, all_set_names)
        outputs = _list_requested_outputs(paths, options, set_names)
        for path in paths.list_all_paths():
            # An unrequested file that has a provenance hash may be deleted as obsolete.
            if normalise_name(str(path.resolve())) in protected_paths and (path in outputs or read_output_hash(path)):
                raise InputError(
                    f"The result for {source.title} would replace the input {path}: choose another output directory."
                )
        overridden_source = apply_overrides(
            source, options.axes, options.spacing, options.channels, options.frame_interval
        )
        tasks.append(Task(overridden_source, outputs, tuple(filter(Path.exists, outputs)), tuple(records)))
    return BatchPlan(tasks, listing.skipped_file_counts)


def _list_requested_outputs(paths: ResultPaths, options: BatchOptions, set_names: Sequence[str]) -> tuple[Path, ...]:
    outputs = [paths.get_raster_path(SEGMENTATION)]
    if options.probabilities:
        outputs.append(paths.get_raster_path(PROBABILITIES))
    if options.objects is not None:
        set_names = [""]
    outputs += [paths.get_raster_path(OBJECTS, set_name) for set_name in set_names]
    for outline_format in dict.fromkeys(options.outlines):
        outputs += [paths.get_outline_path(outline_format, set_name) for set_name in set_names]
    return tuple(outputs)


def _list_protected_paths(sources: Sequence[ImageSource], options: BatchOptions) -> set[str]:
    """Return the normalised paths of the images and regions, and of their ancestors."""
    files = {file for source in sources for file in (*source.files, *source.component_files)}
    if options.within:
        files.update(RegionFile(options.within, options.within_class, source).path for source in sources)
    return {normalise_name(str(path)) for file in map(Path.resolve, files) for path in (file, *file.parents)}


def _resolve_input_files(source: ImageSource) -> list[Path]:
    return [file.resolve() for file in source.component_files or source.files]


def _match_records(
    sources: Sequence[ImageSource], records: Sequence[Metadata], output_directory: Path
) -> list[list[Metadata]]:
    """Return for each of `sources` the records that share a file and the scene with it, under any grouping."""
    records_by_file = defaultdict(list)
    for record in records:
        for file in record.list_input_files(output_directory):
            records_by_file[file].append(record)
    matches = []
    for source in sources:
        records_by_name = {
            record.segmentation_name: record
            for file in _resolve_input_files(source)
            for record in records_by_file[file]
            # The only scene of a file has no name, so it matches any scene of another version of that file.
            if record.scene_name == source.scene_name or "" in (record.scene_name, source.scene_name)
        }
        matches.append(list(records_by_name.values()))
    return matches


def _list_existing_stems(source: ImageSource, records: Sequence[Metadata], output_directory: Path) -> list[str]:
    """Return the stems of those `records` that are of exactly this input."""
    input_key = (_resolve_input_files(source), source.scene_name)
    return [
        record.stem for record in records if (record.list_input_files(output_directory), record.scene_name) == input_key
    ]


def _select_scenes(sources: Sequence[ImageSource], scenes: Sequence[int | str] | None) -> list[ImageSource]:
    """Return the `sources` whose scene name or one-based number is in `scenes`, and all single-scene files."""
    if not scenes:
        return list(sources)
    names_by_path = defaultdict(list)
    for source in sources:
        names_by_path[source.path].append(source.scene_name)
    selected_names = {
        (path, names[index])
        for path, names in names_by_path.items()
        for scene in scenes
        if (index := find_index(scene, names)) is not None
    }
    return [source for source in sources if not source.scene_name or (source.path, source.scene_name) in selected_names]


def is_output_file(path: Path) -> bool:
    """Return whether `path` is a result, a table, a report or an export of tracks that a batch wrote."""
    if is_track_export(path):
        return True
    is_table = path.name in (*TABLE_NAMES, REPORT_NAME)
    is_table |= SET_TABLE_PATTERN.fullmatch(path.name) is not None
    is_set_file = SET_FILE_PATTERN.fullmatch(path.name) is not None
    is_outlines = (is_set_file or path.stem.endswith(OBJECTS)) and path.suffix in OUTLINE_SUFFIXES.values()
    if (is_table or is_outlines) and (path.parent / RECORD_DIRECTORY).is_dir():
        return True
    return (is_set_file or get_image_stem(path).endswith(RASTER_KINDS)) and bool(read_provenance_hash(path))
