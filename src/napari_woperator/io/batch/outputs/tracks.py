"""Tracking the objects of a batch's movies, and maintaining the exported tracks."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ....compute import (
    Analysis,
    AnalysisResult,
    Image,
    InputError,
    Operator,
    TrackingSettings,
    add_track_columns,
    measure_tracks,
)
from ....compute.objects import Columns
from ...track_export import has_only_export_entries, write_ctc, write_geff
from ..object_sets import get_stored_analysis
from ..options import TRACK_FORMATS, BatchOptions
from .files import delete_output
from .layout import PROVENANCE_SUFFIX, ResultPaths, get_sidecar_path
from .records import Metadata


def resolve_tracking(operator: Operator, options: BatchOptions) -> BatchOptions:
    """Return `options` that measure the tracked objects, with `TrackingSettings` as `track` if there is tracking."""
    tracking = options.track if isinstance(options.track, TrackingSettings) else operator.tracking
    tracking = tracking or (TrackingSettings() if options.track else None)
    if tracking is None or options.track is False:
        if options.export_tracks:
            raise InputError("export_tracks requires track, or an operator that has tracking settings.")
        return options
    analysis = get_stored_analysis(operator, options)
    if analysis:
        set_name = _find_set_name(operator, analysis, tracking.objects)
        return replace(options, track=tracking.replace_fields(objects=set_name))
    if options.objects is None:
        if tracking.objects is None:
            raise InputError("Tracking requires objects, the class to track, or an operator that has an analysis.")
        options = replace(options, objects=tracking.objects)
    return replace(options, track=tracking.replace_fields(objects=None))


def _find_set_name(operator: Operator, analysis: Analysis, objects: int | str | None) -> str:
    """Return the set that `objects` names, or else the first that contains this class. For None, the first set."""
    if objects is None:
        return analysis.names[0]
    if isinstance(objects, str) and objects in analysis.names:
        return objects
    class_ids = {class_id for class_id, name in operator.class_table.names.items() if objects in (class_id, name)}
    for object_set in analysis.object_sets:
        if class_ids.intersection(object_set.classes):
            return object_set.name
    raise InputError(f"The objects to track, {objects!r}, are none of the sets {analysis.names} or of their classes.")


class ImageTracking:
    """The tracking of one image. Like objects, the tracks of an earlier run are retained if a run resumes it.

    Parameters
    ----------
    options : BatchOptions
        As returned by `resolve_tracking`.
    paths : ResultPaths
    previous : Metadata or None
        The existing record of the same segmentation.
    objects_identity : tuple of str
        Identifies the rows of the table of objects.
    """

    def __init__(
        self,
        options: BatchOptions,
        paths: ResultPaths,
        previous: Metadata | None,
        objects_identity: tuple[str, ...],
    ) -> None:
        settings = options.track if isinstance(options.track, TrackingSettings) else None
        if previous and options.track is None and options.resume:
            settings = previous.tracking
        self.settings = settings
        self._options = options
        self._paths = paths
        description = (objects_identity, settings and sorted(settings.model_dump().items()))
        self._provenance_hash = hashlib.sha256(ascii(description).encode()).hexdigest()[:32]

    def is_current(self, metadata: Metadata) -> bool:
        """Return whether `metadata` has these settings, and the requested exports are up to date."""
        formats = self._options.export_tracks if metadata.track_columns else ()
        hashes = [_read_export_hash(get_export_path(self._paths, name)) for name in formats]
        return metadata.tracking == self.settings and all(value == self._provenance_hash for value in hashes)

    def track_objects(
        self,
        result: AnalysisResult | None,
        image: Image,
        report: Callable[[str], object],
        check_cancelled: Callable[[], object],
    ) -> Columns:
        """Add the track columns to a table of `result`, update the exports, and return the table of tracks."""
        settings = self.settings
        if settings is None or result is None or image.size("T") < 2:
            if settings is not None:
                report("It was not tracked, as it has no objects or only one frame.")
            for message in delete_exports(self._paths):
                report(message)
            return {}
        from ....compute import link_objects  # scipy.optimize is slow to import

        name = settings.objects if settings.objects in result.tables else next(iter(result.tables))
        assert isinstance(name, str)
        table = result.tables[name]
        tracks = link_objects(
            table, image, max_gap=settings.max_gap, divisions=settings.divisions, progress=lambda _: check_cancelled()
        )
        table.update(add_track_columns(table, tracks, image, subtract_drift=settings.subtract_drift))
        for export_format in TRACK_FORMATS:
            path = get_export_path(self._paths, export_format)
            is_earlier_export = bool(_read_export_hash(path))
            if not (is_earlier_export or export_format in self._options.export_tracks):
                continue
            if path.exists() and not (is_earlier_export or self._options.overwrite):
                raise FileExistsError(f"{path} was not written by a batch: choose overwrite to replace it, or move it.")
            sidecar_path = get_sidecar_path(path, PROVENANCE_SUFFIX)
            sidecar_path.parent.mkdir(exist_ok=True)
            sidecar_path.write_text("incomplete")  # marks the export as the batch's, but not as current
            if export_format == "ctc":
                write_ctc(path, tracks, result.objects[name], image, progress=lambda _: check_cancelled())
            else:
                write_geff(path, tracks, image)
            sidecar_path.write_text(self._provenance_hash)
        return measure_tracks(tracks, image, subtract_drift=settings.subtract_drift)


def get_export_path(paths: ResultPaths, export_format: str) -> Path:
    """Return the directory of the tracks in one of `TRACK_FORMATS`."""
    return paths.output_directory / f"{paths.stem}_tracks.{export_format}"


def is_track_export(path: Path) -> bool:
    """Return whether `path` is a directory of tracks that a batch wrote."""
    return path.suffix[1:] in TRACK_FORMATS and bool(_read_export_hash(path))


def delete_exports(paths: ResultPaths) -> list[str]:
    """Delete each export of tracks that a batch wrote for `paths`, unless it contains other files. Return messages."""
    messages = []
    for export_format in TRACK_FORMATS:
        path = get_export_path(paths, export_format)
        if not is_track_export(path):
            continue
        if has_only_export_entries(path, export_format):
            delete_output(path)
            messages.append(f"Deleted {path.name}, which this run supersedes.")
        else:
            messages.append(f"{path.name} is obsolete, but was not deleted because it contains other files.")
    return messages


def _read_export_hash(path: Path) -> str:
    sidecar_path = get_sidecar_path(path, PROVENANCE_SUFFIX)
    return sidecar_path.read_text("ascii", errors="replace") if path.exists() and sidecar_path.exists() else ""
