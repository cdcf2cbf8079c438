"""Deciding which outputs of one image a run keeps, writes or deletes, and whether its options allow that."""

from itertools import chain
from pathlib import Path

from ...compute import Operator
from ..fingerprint import Fingerprint
from ..outlines.suffixes import is_outline_file
from .object_sets import get_stored_analysis, list_set_names
from .outcome import BatchContext
from .outputs.files import delete_output, read_output_hash
from .outputs.layout import OBJECTS, PROBABILITIES, SEGMENTATION, ResultPaths
from .outputs.provenance import (
    compute_analysis_hash,
    compute_objects_hash,
    compute_outlines_hash,
    compute_segmentation_hash,
    compute_sets_hash,
)
from .outputs.records import Metadata, Record, get_record_path, load_metadata
from .outputs.tracks import delete_exports
from .planner import Task


class ImageOutputs:
    """The files that one image must have after a run, each with its provenance hash.

    These are the requested outputs and, unless the run overwrites without resuming, those of earlier runs that are
    still valid. Any other file that has the image's stem and a provenance hash is obsolete.

    Parameters
    ----------
    operator : Operator
    context : BatchContext
    task : Task
    fingerprint : Fingerprint
        Of the input files.
    region_identity : str
        The result of `RegionFile.compute_identity`, or "" without a region.

    Attributes
    ----------
    paths : ResultPaths
    expected_hashes : dict of Path to str
        The provenance hash of each file that must exist after the run.
    segmentation_hash, objects_hash : str
        `objects_hash` is empty if the image is to have no objects.
    analysis : Analysis or None
        The operator's, unless the options replace it.
    analysis_hash : str
        Empty without `analysis`.
    objects_paths : dict of str to Path
        The label image of each set of `analysis`; else that of one class under the name "", or nothing.
    previous_record : Record or None
        The existing record of the same segmentation, in either format.
    messages : list of str
        Messages for the user, such as the names of deleted files.
    """

    def __init__(
        self, operator: Operator, context: BatchContext, task: Task, fingerprint: Fingerprint, region_identity: str
    ) -> None:
        self._context = context
        self._task = task
        self._fingerprint = fingerprint
        self._operator = operator
        self.messages: list[str] = []
        self.analysis = get_stored_analysis(operator, context.options)
        self.analysis_hash = compute_analysis_hash(self.analysis)
        set_names = (*list_set_names(operator, context.options), *context.existing_set_names)
        self.paths = ResultPaths.from_segmentation(task.segmentation_path, set_names)
        self.segmentation_hash = self._compute_segmentation_hash(context.operator_digest, fingerprint.paths[0].name)
        self.previous_record = self._find_previous_record()
        self.objects_paths: dict[str, Path] = {}
        self.objects_hash = ""
        self.expected_hashes = {task.segmentation_path: self.segmentation_hash}
        keeps_existing = context.options.resume or not context.options.overwrite
        self._add_probabilities(keeps_existing)
        self._add_objects(keeps_existing)
        self._add_outlines(
            keeps_existing, compute_outlines_hash(self.objects_hash, region_identity, self.analysis_hash)
        )

    def list_pending_paths(self) -> list[Path]:
        """Return the outputs to write. Raise FileExistsError if the options do not allow replacing one."""
        pending_paths = [path for path in self.expected_hashes if self._needs_write(path)]
        objects_paths = self.objects_paths.values()
        if any(path in pending_paths for path in objects_paths):  # another release may find other objects for one hash
            dependent_paths = [*objects_paths, *filter(is_outline_file, self.expected_hashes)]
            pending_paths += [path for path in dependent_paths if path not in pending_paths]
        return pending_paths

    def list_obsolete_paths(self) -> list[Path]:
        """Return the files to delete. Raise FileExistsError if the options do not allow that."""
        obsolete_paths = []
        for path in self.paths.list_all_paths():
            provenance_hash = read_output_hash(path)
            if provenance_hash and provenance_hash != self.expected_hashes.get(path):
                is_reproduced = is_outline_file(path) or self._is_reformatted(path, provenance_hash)
                self._require_replaceable(path, is_reproduced)
                obsolete_paths.append(path)
        return obsolete_paths

    def prepare_publication(self, path: Path | None = None) -> None:
        """Delete the obsolete files. Call this immediately before a new file is renamed to `path`.

        Raises
        ------
        OSError
            If the input has changed, or another run has written a conflicting file in the meantime.
        """
        self._fingerprint.require_unchanged()
        if path:
            self._needs_write(path)  # raises for a conflicting file
        for obsolete_path in self.list_obsolete_paths():
            if obsolete_path == path and not is_outline_file(path):
                continue  # replaced atomically
            if obsolete_path not in self.expected_hashes:
                self.messages.append(f"Deleted {obsolete_path.name}, which this run supersedes.")
            self.messages += delete_output(obsolete_path)

    def delete_other_records(self) -> None:
        """Delete any record that has this stem, but belongs to a segmentation in the other format."""
        for path in self.paths.list_raster_paths(SEGMENTATION)[1:]:
            get_record_path(path).unlink(missing_ok=True)

    def find_superseded_records(self) -> list[Metadata]:
        """Return the records of this input under other stems. Raise FileExistsError unless they may be deleted."""
        output_directory = self.paths.output_directory
        candidates = list(self._task.matching_records)
        if not any(map(self._has_same_content, self._load_stem_records())):
            candidates += filter(self._is_renamed_input, self._context.existing_records)
        superseded = {record.segmentation_name: record for record in candidates if record.stem != self.paths.stem}
        for record in superseded.values():
            path = output_directory / record.segmentation_name
            if read_output_hash(path) != record.segmentation_hash or self._context.options.overwrite:
                continue
            if not (self._context.options.resume and self._can_reproduce(record)):
                remedy = "overwrite" if self._context.options.resume else "resume or overwrite"
                raise FileExistsError(f"{path} is an earlier result of the same image: choose {remedy} to replace it.")
        return list(superseded.values())

    def _add_probabilities(self, keeps_existing: bool) -> None:
        if self._context.options.probabilities:
            self.expected_hashes[self.paths.get_raster_path(PROBABILITIES)] = self.segmentation_hash
        elif keeps_existing:
            self._retain_existing(self.paths.list_raster_paths(PROBABILITIES), self.segmentation_hash)

    def _add_objects(self, keeps_existing: bool) -> None:
        previous = self.previous_record.metadata if self.previous_record else None
        if self.analysis or self._context.options.objects is not None:
            set_names = self.analysis.names if self.analysis else ("",)
            self.objects_paths = {set_name: self.paths.get_raster_path(OBJECTS, set_name) for set_name in set_names}
            self.objects_hash = self._compute_objects_hash(self.segmentation_hash)
            self.expected_hashes |= dict.fromkeys(self.objects_paths.values(), self.objects_hash)
        elif keeps_existing and previous and previous.objects_hash:
            path = self._retain_existing(self.paths.list_raster_paths(OBJECTS), previous.objects_hash)
            if path:
                self.objects_paths = {"": path}
                self.objects_hash = previous.objects_hash

    def _add_outlines(self, keeps_existing: bool, provenance_hash: str) -> None:
        for path in chain.from_iterable(map(self.paths.list_outline_paths, self.objects_paths)):
            if path in self._task.outputs or (keeps_existing and read_output_hash(path)):
                self.expected_hashes[path] = provenance_hash

    def _retain_existing(self, paths: list[Path], provenance_hash: str) -> Path | None:
        """Add the first of `paths` that has `provenance_hash` to `expected_hashes`, and return it."""
        path = next((path for path in paths if read_output_hash(path) == provenance_hash), None)
        if path:
            self.expected_hashes[path] = provenance_hash
        return path

    def _needs_write(self, path: Path) -> bool:
        """Return whether `path` is missing or must be replaced. Raise FileExistsError if the options forbid that."""
        if not path.exists():
            return True
        provenance_hash = read_output_hash(path)
        # An identical result that appeared during the batch is from a concurrent run or an earlier task attempt.
        can_reuse = self._context.options.resume or path not in self._task.existing_outputs
        if can_reuse and provenance_hash == self.expected_hashes[path]:
            return False
        self._require_replaceable(path, is_reproduced=is_outline_file(path) and bool(provenance_hash))
        return True

    def _require_replaceable(self, path: Path, is_reproduced: bool) -> None:
        """Raise FileExistsError unless the options allow replacing or deleting `path`.

        `resume` suffices if the file `is_reproduced`, which means that it is derived from outputs that do not change.
        """
        options = self._context.options
        if options.overwrite or (options.resume and is_reproduced):
            return
        if options.resume:
            raise FileExistsError(
                f"{path} was made by another operator, with other settings or from another input: "
                "choose overwrite to replace it, or move it."
            )
        raise FileExistsError(f"{path} exists: choose resume to keep finished results, or overwrite to replace them.")

    def _is_reformatted(self, path: Path, provenance_hash: str) -> bool:
        """Return whether the same result as `path` is to exist in the other format."""
        raster_paths = next(paths for paths in self.paths.list_raster_groups() if path in paths)
        return any(self.expected_hashes.get(other) == provenance_hash for other in raster_paths)

    def _load_stem_records(self) -> list[Metadata]:
        """Return the records that have the stem of this task, in either format."""
        records = (load_metadata(get_record_path(path)) for path in self.paths.list_raster_paths(SEGMENTATION))
        return [record for record in records if record]

    def _find_previous_record(self) -> Record | None:
        for path in self.paths.list_raster_paths(SEGMENTATION):
            record = Record.load(get_record_path(path), with_objects=True)
            if record and record.metadata.segmentation_hash == self.segmentation_hash:
                return record
        return None

    def _has_same_content(self, record: Metadata) -> bool:
        if record.scene_name != self._task.source.scene_name:
            return False
        if record.content_hash:
            return record.content_hash == self._fingerprint.content_hash
        # Release 0.2.0 stored the content hash only as a part of the provenance hash.
        return record.segmentation_hash == self._compute_segmentation_hash(record.operator_digest, record.input_name)

    def _is_renamed_input(self, record: Metadata) -> bool:
        """Return whether `record` is of this content, at a path that no longer has it. Copies are separate images."""
        if not self._has_same_content(record):
            return False
        files = record.list_input_files(self.paths.output_directory)
        if not all(map(Path.exists, files)):
            return True
        fingerprint = Fingerprint.from_paths(files, run_token=self._context.run_token)
        return fingerprint.content_hash != self._fingerprint.content_hash

    def _can_reproduce(self, record: Metadata) -> bool:
        """Return whether this run reproduces the segmentation and any objects of `record`."""
        segmentation_hash = self._compute_segmentation_hash(self._context.operator_digest, record.input_name)
        objects_hash = self._compute_objects_hash(segmentation_hash)
        return record.segmentation_hash == segmentation_hash and record.objects_hash in ("", objects_hash)

    def _compute_segmentation_hash(self, operator_digest: str, file_name: str) -> str:
        return compute_segmentation_hash(
            operator_digest,
            file_name,
            self._fingerprint.content_hash,
            self._task.source,
            self._context.options.default_axes,
        )

    def _compute_objects_hash(self, segmentation_hash: str) -> str:
        if self.analysis:
            return compute_sets_hash(segmentation_hash, self.analysis)
        if self._context.options.objects is None:
            return ""
        class_id = self._operator.get_class_id(self._context.options.objects)
        return compute_objects_hash(segmentation_hash, class_id, self._operator.filters.get(class_id))


def delete_superseded_outputs(record: Metadata, output_directory: Path, replacement_name: str) -> list[str]:
    """Delete the outputs and the file of `record`, unless another input has taken its stem.

    Parameters
    ----------
    record : Metadata
    output_directory : Path
    replacement_name : str
        The name of the segmentation that supersedes it.

    Returns
    -------
    list of str
        Messages about deleted and renamed files.
    """
    segmentation_path = output_directory / record.segmentation_name
    if load_metadata(get_record_path(segmentation_path)) != record:
        return []
    record_hashes = (
        record.segmentation_hash,
        record.objects_hash,
        compute_outlines_hash(record.objects_hash, record.region_identity, record.analysis_hash),
    )
    messages = []
    if segmentation_path.exists():
        messages.append(f"Deleted {segmentation_path.name} and its outputs: {replacement_name} is of the same image.")
    for path in record.get_result_paths(output_directory).list_all_paths():
        provenance_hash = read_output_hash(path)
        if provenance_hash and provenance_hash in record_hashes:
            messages += delete_output(path)
    messages += delete_exports(record.get_result_paths(output_directory))
    get_record_path(segmentation_path).unlink(missing_ok=True)
    return messages
