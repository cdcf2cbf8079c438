"""Exporting labels, objects and tables. An outdated result is refused."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from napari.layers import Labels

from napari_woperator import compute, io
from napari_woperator.compute.objects import add_object_counts
from napari_woperator.io.outlines.classes import OutlineClasses, select_outline_classes
from napari_woperator.io.outlines.suffixes import is_outline_file

from ..controllers.measurements import Measurements
from ..controllers.object_sets import ObjectSets
from ..layers.colormaps import get_label_colours
from ..model.project import ProjectModel
from ..model.results import ObjectTable, Result, ResultKind
from ..scheduling.task_runner import Callback
from ..validation.controller import Validation
from ..views.result_layers import ResultLayers
from .saving import FileWriter, PathLike


@dataclass(frozen=True, eq=False)
class Exports:
    """The commands that write the result of a layer. Available as `Session.exports`."""

    writer: FileWriter
    project: ProjectModel
    result_layers: ResultLayers
    object_sets: ObjectSets
    measurements: Measurements
    validation: Validation

    def export_labels(self, layer: Labels, path: PathLike) -> None:
        """Write the segmentation of `layer` to `path`."""
        self._reject_source_path(layer, path)
        self.writer.write_when_current(path, partial(self._prepare_labels, layer, path))

    def export_objects(self, layer: Labels, path: PathLike) -> None:
        """Write the objects of `layer` to `path`, as labels or outlines according to its suffix."""
        self._reject_source_path(layer, path)
        self.measurements.allow_retry()
        self.writer.write_when_current(path, partial(self._prepare_objects, layer, path))

    def save_table(self, layer: Labels, path: PathLike, *, decimal_comma: bool = False) -> None:
        """Write the table of the objects of `layer` to `path`."""
        self.measurements.allow_retry()
        self.writer.write_when_current(path, partial(self._prepare_table, layer, path, decimal_comma))

    def save_areas(self, layer: Labels, path: PathLike, *, decimal_comma: bool = False) -> None:
        """Write the summary by frame and class of the segmentation of `layer` to `path`."""
        self.writer.write_when_current(path, partial(self._prepare_areas, layer, path, decimal_comma))

    def _prepare_labels(self, layer: Labels, path: PathLike) -> Callback:
        segmentation = self.result_layers.require_current(layer, ResultKind.SEGMENTATION)
        image = self.project.results.get_current_image(segmentation)
        label_image = image.create_label_image(segmentation.get_full_labels())
        colours = get_label_colours(layer, segmentation.class_table.ids)
        return partial(io.write_labels, path, label_image, colours=colours, names=segmentation.class_table.names)

    def _prepare_objects(self, layer: Labels, path: PathLike) -> Callback:
        objects = self.result_layers.require_current(layer, ResultKind.OBJECTS)
        request = self.measurements.create_request(objects)
        labels = objects.get_full_labels()
        if not is_outline_file(path):
            return partial(io.write_labels, path, request.image.create_label_image(labels))
        table = self._require_table(objects)
        class_table, class_id = self._select_outline_classes(objects, table)
        measurements = table.measurements._replace(columns=table.columns)

        def write_outline_file() -> None:
            from napari_woperator.io.outlines.writing import write_outlines  # Importing shapely is slow.

            write_outlines(Path(path), labels, request.image.grid.axes, measurements, class_table, class_id)

        return write_outline_file

    def _select_outline_classes(self, objects: Result, table: ObjectTable) -> OutlineClasses:
        object_set = objects.data.object_set
        assert object_set is not None
        analysis = self.project.object_settings.analysis
        analysis_names = analysis.names if analysis and object_set.definitions else ()
        source = objects.data.source  # Only the segmentation follows renamed and recoloured classes.
        pixel_table = (source.result if source else objects).class_table
        return select_outline_classes(
            object_set.name, analysis_names, table.kind_table, pixel_table, object_set.class_id
        )

    def _prepare_table(self, layer: Labels, path: PathLike, decimal_comma: bool) -> Callback:
        table = self._require_table(self.result_layers.require_current(layer, ResultKind.OBJECTS))
        return partial(io.write_table, path, table.columns, decimal_comma=decimal_comma)

    def _require_table(self, objects: Result) -> ObjectTable:
        table = self.measurements.get_current_table(objects)
        if table is None:
            raise compute.InputError("The objects or the region have changed, and could not be measured again.")
        return table

    def _prepare_areas(self, layer: Labels, path: PathLike, decimal_comma: bool) -> Callback:
        segmentation = self.result_layers.require_current(layer, ResultKind.SEGMENTATION)
        request = self.measurements.create_request(segmentation)
        labels = segmentation.get_full_labels()
        class_names = segmentation.class_table.names
        # The summary has one column of counts, which is for the first object set of a single class.
        object_sets = self.object_sets.list_current_sets(segmentation)
        objects = next((result for result in object_sets if _get_class_id(result) is not None), None)
        class_id = _get_class_id(objects) if objects else None
        table = self.measurements.get_current_table(objects) if objects else None
        add_estimates = self.validation.prepare_summary_columns(segmentation)

        def write_summary() -> None:
            summary = compute.summarise(labels, request.image.image, class_names, within=request.create_region_mask())
            if class_id is not None and table is not None:
                summary = add_object_counts(summary, table.columns, class_id)
            io.write_table(path, add_estimates(summary), decimal_comma=decimal_comma)

        return write_summary

    def _reject_source_path(self, layer: Labels, path: PathLike) -> None:
        result = self.result_layers.find_result(layer)
        if result is not None and Path(path).resolve() in [file.resolve() for file in result.request.image.files]:
            raise compute.InputError(f"{Path(path).name} is the image itself: choose another name.")


def _get_class_id(objects: Result) -> int | None:
    return objects.data.object_set.class_id if objects.data.object_set else None
