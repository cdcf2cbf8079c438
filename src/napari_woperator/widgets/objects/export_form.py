"""The buttons that save a segmentation, an object set and their tables."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from napari.layers import Labels

from napari_woperator.viewer import files
from napari_woperator.viewer.snapshot import ObjectSetSnapshot, SegmentationSnapshot

from ..common.controls import has_decimal_comma
from ..common.layout import Column, Row
from ..common.panel import Panel

_LABEL_FILE_FILTER = "TIFF or OME-Zarr (*.tif *.tiff *.zarr)"
_OBJECT_FILE_FILTER = "Labels, or outlines for QuPath or Fiji (*.tif *.tiff *.zarr *.geojson *.zip)"
_TABLE_FILE_FILTER = "Tables (*.csv *.tsv)"


class ExportForm(Column):
    """Each button is enabled while its result is current."""

    def __init__(self, panel: Panel) -> None:
        actions = panel.actions
        self._panel = panel
        self._session = panel.session
        self._segmentation_layer: Labels | None = None
        self._objects_layer: Labels | None = None
        self.export_labels_button = actions.create_button(
            "Export labels…",
            "Save the segmentation as TIFF or OME-Zarr, with colours and pixel size.",
            self._export_labels,
        )
        self.save_areas_button = actions.create_button(
            "Save areas…", "Save each class's size and fraction, frame by frame.", self._save_areas
        )
        self.save_table_button = actions.create_button(
            "Save table…", "Save the measurements as CSV or TSV.", self._save_table
        )
        self.export_objects_button = actions.create_button(
            "Export objects…", "As labels, or outlines for QuPath or Fiji.", self._export_objects
        )
        self.save_operator_button = panel.create_save_operator_button()
        super().__init__(
            Row(self.save_table_button, self.export_objects_button),
            Row(self.save_areas_button, self.export_labels_button),
            self.save_operator_button,
        )

    def show_results(self, segmentation: SegmentationSnapshot | None, objects: ObjectSetSnapshot | None) -> None:
        """Let the buttons save `segmentation` and `objects`."""
        self._segmentation_layer = segmentation.layer if segmentation else None
        self._objects_layer = objects.objects_layer if objects else None
        for button in (self.export_labels_button, self.save_areas_button, self.save_operator_button):
            button.enabled = segmentation is not None and not segmentation.is_outdated
        for button in (self.save_table_button, self.export_objects_button):
            button.enabled = objects is not None and objects.table is not None

    def _export_labels(self) -> None:
        layer = self._segmentation_layer
        self._save_layer("Export labels", layer, ".tif", _LABEL_FILE_FILTER, files.export_labels)

    def _export_objects(self) -> None:
        self._save_layer("Export objects", self._objects_layer, ".tif", _OBJECT_FILE_FILTER, files.export_objects)

    def _save_areas(self) -> None:
        save = partial(files.save_areas, decimal_comma=has_decimal_comma())
        self._save_layer("Save areas", self._segmentation_layer, ".csv", _TABLE_FILE_FILTER, save)

    def _save_table(self) -> None:
        save = partial(files.save_table, decimal_comma=has_decimal_comma())
        self._save_layer("Save table", self._objects_layer, ".csv", _TABLE_FILE_FILTER, save)

    def _save_layer(
        self, caption: str, layer: Labels | None, suffix: str, file_filter: str, save: Callable[..., None]
    ) -> None:
        """Ask for a path, and call `save(session, layer, path)`."""
        if layer is not None:
            self._panel.show_save_dialog(caption, layer.name + suffix, file_filter, partial(save, self._session, layer))
