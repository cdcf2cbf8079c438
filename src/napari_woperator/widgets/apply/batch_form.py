"""The form that segments a directory of images, or generates the equivalent script."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import NamedTuple

from magicgui.types import FileDialogMode
from magicgui.widgets import CheckBox, FileEdit, FloatSpinBox, Widget
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QApplication

from napari_woperator import io
from napari_woperator.compute import InputError
from napari_woperator.io.batch.outputs.layout import REPORT_NAME
from napari_woperator.io.discovery import Listing, describe_skipped_files
from napari_woperator.io.formats.registry import FORMAT_NAMES_TEXT
from napari_woperator.viewer.scheduling.task_runner import TaskKind
from napari_woperator.viewer.snapshot import Snapshot

from ..common.controls import Dropdown, create_line_edit, create_pattern_field, format_count, has_decimal_comma
from ..common.layout import (
    CollapsibleSection,
    Column,
    Row,
    create_form_row,
    create_text_label,
    set_visible,
    wrap_qt_widget,
)
from ..common.panel import OPERATOR_FILE_FILTER, Panel
from ..common.qt_bridge import open_dock_widget
from ..common.table_view import TableView

_AXES_CHOICES = ("ZYX", "TYX", "CYX", "CZYX", "ZCYX", "TCYX", "TZYX", "TZCYX")
_OUTLINE_FORMATS_BY_TEXT = {
    "none": (),
    "GeoJSON (QuPath)": ("geojson",),
    "ROI set (Fiji)": ("imagej",),
    "both": ("geojson", "imagej"),
}
_TABLE_HEIGHT = 90
_MESSAGE_TABLE_HEIGHT = 130


class _BatchRequest(NamedTuple):
    """The contents of the form."""

    input_directory: Path
    output_directory: Path
    options: io.BatchOptions


class BatchForm(Column):
    """Controls for `io.BatchOptions`, a preview of the input images, and a table of the last run's messages."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._session = panel.session
        self.run_button = panel.actions.create_button("Run", "Segment every input image.", self._run_batch)
        self.script_button = panel.actions.create_button(
            "Copy script…", "Save the operator, and copy Python code that does the same.", self._export_script
        )
        self._finished_directory: Path | None = None
        self.report_button = panel.actions.create_button(
            "Open report", "Open the report of the last run in the web browser.", self._open_report
        )
        self.validate_button = panel.actions.create_button(
            "Validate…", "Estimate the accuracy and class fractions of the last run.", self._validate_batch
        )
        self._result_row = Row(self.report_button, self.validate_button)
        self.message_table = TableView(_MESSAGE_TABLE_HEIGHT)
        self.message_table.wrap_text()
        self._message_container = wrap_qt_widget(self.message_table)
        super().__init__(
            *self._create_path_controls(),
            *self._create_output_controls(),
            self._create_reading_section(),
            self._create_region_section(),
            self._create_plate_section(),
            Row(self.run_button, self.script_button),
            self._result_row,
            self._message_container,
        )
        for widget in (self._result_row, self._message_container, self.listing_label, self._image_container):
            set_visible(widget, False)

    def _create_path_controls(self) -> list[Widget]:
        self.input_field = _create_path_field(f"A directory of {FORMAT_NAMES_TEXT} images, or an OME-Zarr plate.")
        self.pattern_field = create_pattern_field()
        for field in (self.input_field.line_edit, self.pattern_field):
            field.changed.connect(self._list_images)
        self.listing_label = create_text_label()
        self.image_table = TableView(_TABLE_HEIGHT)
        self._image_container = wrap_qt_widget(self.image_table)
        self.output_field = _create_path_field(
            "The output directory. By default it is named segmented, and lies in the input directory.",
            placeholder="input/segmented",
        )
        return [
            create_form_row("Input directory", self.input_field),
            create_form_row("Group files", self.pattern_field),
            self.listing_label,
            self._image_container,
            create_form_row("Output directory", self.output_field),
        ]

    def _create_reading_section(self) -> CollapsibleSection:
        self.axes_dropdown = Dropdown("The axes of files that have no axis metadata.")
        self.axes_dropdown.set_items([("from the files", None), *((axes, axes) for axes in _AXES_CHOICES)], None)
        self.frame_interval_field = FloatSpinBox(
            max=1e9, step=1, tooltip="The time from one frame to the next. It overrides the times in the files."
        )
        self.frame_interval_field.native.setDecimals(4)
        self.frame_interval_field.native.setSuffix(" s")
        self.frame_interval_field.native.setSpecialValueText("from the files")
        self.channels_field = create_line_edit(
            "The input channels of the operator: names, or numbers from 1, separated by commas.",
            placeholder="as in training",
        )
        self.reading_section = CollapsibleSection(
            "Axes and channels",
            create_form_row("Axes", self.axes_dropdown),
            create_form_row("Frame interval", self.frame_interval_field),
            create_form_row("Channels", self.channels_field),
        )
        return self.reading_section

    def _create_output_controls(self) -> list[Widget]:
        self.class_dropdown = Dropdown(
            "Also label and measure the objects of this class.", lambda _: self._session.schedule_update()
        )
        self.outlines_dropdown = Dropdown("Also write the objects' outlines.")
        self.outlines_dropdown.set_items(_OUTLINE_FORMATS_BY_TEXT.items(), ())
        self.probabilities_checkbox = CheckBox(text="Probabilities", tooltip="Also write each class's probability.")
        self.overwrite_checkbox = CheckBox(
            text="Overwrite", tooltip="Replace existing results. Otherwise the batch resumes."
        )
        return [
            create_form_row("Measure objects", self.class_dropdown),
            create_form_row("Outlines", self.outlines_dropdown),
            Row(self.probabilities_checkbox, self.overwrite_checkbox),
        ]

    def _create_region_section(self) -> CollapsibleSection:
        self.region_field = _create_path_field(
            "Measure only inside the outlines, the mask or the operator's segmentation in this file.",
            placeholder="the whole image",
            mode=FileDialogMode.EXISTING_FILE,
        )
        self.region_class_field = create_line_edit(
            "The name or id of the class in the region file that forms the region.", placeholder="all"
        )
        self.region_section = CollapsibleSection(
            "Region of interest",
            create_form_row("Region file", self.region_field),
            create_form_row("Region class", self.region_class_field),
        )
        return self.region_section

    def _create_plate_section(self) -> CollapsibleSection:
        self.well_pattern_field = create_line_edit(
            "Where the well is in each file name, such as _{well}_ or r{row}c{column}.", placeholder="from the files"
        )
        self.plate_map_field = _create_path_field(
            "A CSV or TSV file with values for each well, as a table or as grids. They are added to the tables.",
            placeholder="from the operator",
            mode=FileDialogMode.EXISTING_FILE,
        )
        self.plate_section = CollapsibleSection(
            "Plate",
            create_form_row("Well pattern", self.well_pattern_field),
            create_form_row("Plate map", self.plate_map_field),
        )
        return self.plate_section

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """List the classes of the operator in `snapshot`, and enable the controls that apply."""
        operator = snapshot.operator
        self.run_button.enabled = operator is not None
        self.script_button.enabled = operator is not None
        class_names = operator.class_table.names if operator else {}
        class_items = [(f"{class_id}: {name}", class_id) for class_id, name in class_names.items()]
        selected_id = self.class_dropdown.selected_value
        if selected_id not in class_names:
            selected_id = None
        has_analysis = snapshot.operator is not None and snapshot.operator.analysis is not None
        self.class_dropdown.set_items(
            [("all object sets" if has_analysis else "none", None), *class_items], selected_id
        )
        self.outlines_dropdown.enabled = has_analysis or selected_id is not None

    def _list_images(self) -> None:
        """Update the preview of the input images. This is called on every keystroke."""
        text = self.input_field.line_edit.value.strip()
        directory = _expand_path(text)
        if text and os.path.isdir(directory):  # noqa: PTH112 (`Path.is_dir` raises for an inaccessible path)
            pattern = self.pattern_field.value.strip()
            self._session.image_files.list_images(TaskKind.LIST_DIRECTORY, [directory], pattern, self._show_listing)
        else:
            self._session.tasks.cancel_kinds(TaskKind.LIST_DIRECTORY)
            self._show_listing("")

    def _show_listing(self, listing: Listing | str) -> None:
        """Display `listing`, which is an error message if it is a string."""
        if isinstance(listing, str):
            sources = []
            message = listing
        else:
            sources = listing.sources
            skipped_files = describe_skipped_files(listing.skipped_file_counts)
            message = f"{format_count(len(sources), 'image')}. {skipped_files}".strip()
        self.listing_label.value = message
        self.image_table.set_columns(
            {"image": [source.name for source in sources], "source": [source.summary for source in sources]}
        )
        set_visible(self.listing_label, bool(message))
        set_visible(self._image_container, bool(sources))

    def _create_request(self) -> _BatchRequest:
        input_text = self.input_field.line_edit.value.strip()
        if not input_text:
            raise InputError("Choose the input directory first.")
        output_text = self.output_field.line_edit.value.strip()
        input_directory = _expand_path(input_text)
        output_directory = _expand_path(output_text) if output_text else input_directory / "segmented"
        return _BatchRequest(input_directory, output_directory, self._create_options())

    def _create_options(self) -> io.BatchOptions:
        overwrite = self.overwrite_checkbox.value
        class_id = self.class_dropdown.selected_value
        region = self.region_field.line_edit.value.strip()
        return io.BatchOptions.from_user_input(
            probabilities=self.probabilities_checkbox.value,
            resume=not overwrite,
            overwrite=overwrite,
            default_axes=self.axes_dropdown.selected_value,
            frame_interval=self.frame_interval_field.value or None,
            channels=self.channels_field.value,
            group=self.pattern_field.value.strip(),
            objects=class_id,
            outlines=self.outlines_dropdown.selected_value if self.outlines_dropdown.enabled else (),
            within=region,
            within_class=self.region_class_field.value if region else None,
            well_pattern=self.well_pattern_field.value.strip(),
            plate_map=self.plate_map_field.line_edit.value.strip(),
            decimal_comma=has_decimal_comma(),
        )

    def _run_batch(self) -> None:
        request = self._create_request()
        set_visible(self._message_container, False)
        set_visible(self._result_row, False)
        on_finished = partial(self._show_outcomes, request.output_directory.absolute())
        self._session.operator_files.apply_to_directory(
            request.input_directory, request.output_directory, request.options, on_finished
        )

    def _show_outcomes(self, output_directory: Path, outcomes: list[io.Outcome]) -> None:
        """List the `outcomes` that have a warning or an error, instead of the input images."""
        self._finished_directory = output_directory
        set_visible(self._image_container, False)
        set_visible(self._result_row, (output_directory / REPORT_NAME).exists())
        reported = [outcome for outcome in outcomes if outcome.messages]
        self.message_table.set_columns(
            {
                "file": [f"{outcome.source.name} {outcome.scene}".strip() for outcome in reported],
                "status": [outcome.status for outcome in reported],
                "message": [" ".join(outcome.messages) for outcome in reported],
            }
        )
        set_visible(self._message_container, bool(reported))

    def _open_report(self) -> None:
        assert self._finished_directory is not None
        path = self._finished_directory / REPORT_NAME
        if not (path.exists() and QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))):
            raise InputError(f"{path} could not be opened in a web browser.")

    def _validate_batch(self) -> None:
        open_dock_widget(self._session.viewer, "Validate")
        self._session.validation.select_batch(self._finished_directory)

    def _export_script(self) -> None:
        on_accept = partial(self._save_operator_and_copy_script, self._create_request())
        self._panel.show_save_dialog("Save the script's operator", "operator.wop", OPERATOR_FILE_FILTER, on_accept)

    def _save_operator_and_copy_script(self, request: _BatchRequest, operator_path: str) -> None:
        self._session.operator_files.save_operator(operator_path, partial(_copy_script, request, operator_path))


def _expand_path(text: str) -> Path:
    """Return `text` with a leading ~ expanded. Unlike `Path.expanduser`, this does not raise for an unknown user."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def _copy_script(request: _BatchRequest, operator_path: str) -> str:
    """Copy the script for `request` to the clipboard, and return the status message."""
    clipboard = QApplication.clipboard()
    if clipboard is not None:
        script = io.batch_script(operator_path, request.input_directory, request.output_directory, request.options)
        clipboard.setText(script)
    return "The script is on the clipboard."


def _create_path_field(
    tooltip: str, placeholder: str = "", mode: FileDialogMode = FileDialogMode.EXISTING_DIRECTORY
) -> FileEdit:
    field = FileEdit(mode=mode, tooltip=tooltip)
    field.line_edit.native.setPlaceholderText(placeholder)
    field.choose_btn.text = "…"
    field.choose_btn.native.setFixedWidth(24)
    return field
