"""The Track widget: linking the objects of a movie, correcting the links, and plotting and saving the tracks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from magicgui.widgets import CheckBox, PushButton, SpinBox
from napari.components import ViewerModel
from napari.layers import Labels

from napari_woperator.compute import InputError, TrackingSettings
from napari_woperator.compute.tracking import CorrectionKind
from napari_woperator.viewer.model.results import ResultKind
from napari_woperator.viewer.scheduling.task_runner import TaskKind
from napari_woperator.viewer.snapshot import Snapshot
from napari_woperator.viewer.tracking.tracker import TrackResult
from napari_woperator.visualisation.track_plots import (
    TRACK_COLUMNS,
    describe_tracks,
    draw_along_tracks,
    draw_track_histogram,
    list_object_columns,
)

from ..common.controls import Dropdown, format_count, has_decimal_comma, set_value_silently
from ..common.figure_view import FigureView
from ..common.layout import Row, create_form_row, create_heading, create_text_label, set_visible, wrap_qt_widget
from ..common.panel import Panel

_PLOT_HEIGHT = 160
_TABLE_FILTER = "Tables (*.csv *.tsv)"
_PROMPTS: dict[CorrectionKind, tuple[str, ...]] = {
    "link": ("Click an object.", "Go to another frame, and click the same object."),
    "unlink": ("Click the object before the wrong link.", "Go to the next frame, and click the object after it."),
    "division": (
        "Click the mother in her last frame.",
        "Go to the next frame, and click a daughter.",
        "Click her sister.",
    ),
}


class TrackWidget(Panel):
    """The dock widget for tracking."""

    task_kinds = (TaskKind.TRACK,)

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self._plotted_result: TrackResult | None = None
        self._displayed_settings: TrackingSettings | None = None
        self.exit_stack.callback(self.session.track_editor.select_tool, None)
        self.summary_label = create_text_label()
        self.correction_label = create_text_label()
        self.plot_dropdown = Dropdown("The measurement to plot.", lambda _: self._update_plot(), "Plot")
        self.plot_view = FigureView(self.session)
        self._create_setting_controls()
        self._create_correction_controls()
        self._create_save_buttons()
        self.set_body(
            create_form_row("Objects", self.objects_dropdown),
            create_form_row("Max. gap, frames", self.max_gap_spinbox),
            Row(self.divisions_checkbox, self.drift_checkbox),
            Row(self.track_button, self.stop_button),
            self.summary_label,
            create_heading("Corrections"),
            Row(self.previous_button, self.next_button),
            Row(*self.tool_buttons.values(), self.undo_button),
            self.correction_label,
            create_heading("Measurements"),
            self.plot_dropdown,
            wrap_qt_widget(self.plot_view),
            Row(self.save_tracks_button, self.save_objects_button),
            Row(self.export_ctc_button, self.export_geff_button),
        )

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """Update all controls from the session's tracker."""
        tracker = self.session.tracker
        layers = self._list_object_layers()
        preferences = (self.objects_dropdown.selected_value, tracker.source_layer, *layers)
        selected_layer = next((layer for layer in preferences if layer in layers), None)
        self.objects_dropdown.set_items([(layer.name, layer) for layer in layers], selected_layer)
        self.track_button.enabled = selected_layer is not None
        self.stop_button.enabled = self.session.project.object_settings.tracking is not None
        self._show_settings(self.session.project.object_settings.tracking)
        result = tracker.get_current_result()
        if result is not None:
            self.summary_label.value = describe_tracks(result.track_table)
        elif tracker.result is not None and not tracker.keys:
            self.summary_label.value = "The tracks are outdated, as their objects are."
        elif tracker.result is None:
            self.summary_label.value = (
                "" if layers else "Measure objects in the Objects widget, or add a layer of masks."
            )
        for control in (
            self.previous_button,
            self.next_button,
            self.save_tracks_button,
            self.save_objects_button,
            self.export_ctc_button,
            self.export_geff_button,
        ):
            control.enabled = result is not None
        self._show_corrections()
        if tracker.result is not self._plotted_result:
            self._plotted_result = tracker.result
            self._update_plot()

    def _create_setting_controls(self) -> None:
        defaults = TrackingSettings()
        self.objects_dropdown = Dropdown("Measured objects, or masks from another tool that lie on the active image.")
        self.max_gap_spinbox = SpinBox(
            value=defaults.max_gap, min=0, max=99, tooltip="The number of frames in which an object may be missing."
        )
        self.divisions_checkbox = CheckBox(value=defaults.divisions, text="Divisions", tooltip="Objects can divide.")
        self.drift_checkbox = CheckBox(
            text="Subtract drift", tooltip="Measure speeds relative to the motion that all objects share."
        )
        self.track_button = self.actions.create_button(
            "Track", "Link the objects with these settings, which are saved with the operator.", self._start_tracking
        )
        self.stop_button = self.actions.create_button(
            "Stop tracking", "Remove the tracks, and tracking from the operator.", self.session.tracker.stop_tracking
        )

    def _create_correction_controls(self) -> None:
        editor = self.session.track_editor
        create_button = self.actions.create_button
        self.previous_button = create_button(
            "Previous link", "Return to the previous uncertain link.", partial(editor.show_uncertain_link, -1)
        )
        self.next_button = create_button(
            "Next uncertain link",
            "Step through the links, lowest confidence first.",
            partial(editor.show_uncertain_link, 1),
        )
        self.tool_buttons: dict[CorrectionKind, PushButton] = {}
        for tool, prompts in _PROMPTS.items():
            self.tool_buttons[tool] = create_button(tool.title(), " ".join(prompts), partial(self._toggle_tool, tool))
            self.tool_buttons[tool].native.setCheckable(True)
        self.undo_button = create_button("Undo", "Remove the last correction.", editor.undo_correction)

    def _create_save_buttons(self) -> None:
        exports = self.session.track_exports

        def create_button(text: str, tooltip: str, name: str, pattern: str, save: Callable[[str], None]) -> PushButton:
            return self.actions.create_button(
                f"{text}…", tooltip, lambda: self.show_save_dialog(text, name, pattern, save)
            )

        save_tracks = partial(exports.save_track_table, decimal_comma=has_decimal_comma())
        save_objects = partial(exports.save_object_table, decimal_comma=has_decimal_comma())
        self.save_tracks_button = create_button(
            "Save tracks", "A row for each track.", "tracks.csv", _TABLE_FILTER, save_tracks
        )
        self.save_objects_button = create_button(
            "Save objects",
            "A row for each object, with its track and speed.",
            "objects.csv",
            _TABLE_FILTER,
            save_objects,
        )
        self.export_ctc_button = create_button(
            "Export CTC", "A directory in the Cell Tracking Challenge's format.", "tracks.ctc", "", exports.export_ctc
        )
        self.export_geff_button = create_button(
            "Export GEFF", "The graph, for other tracking tools.", "tracks.geff", "GEFF (*.geff)", exports.export_geff
        )

    def _list_object_layers(self) -> list[Labels]:
        """Return the project's object sets, then the Labels layers that are neither strokes nor other results."""
        session = self.session
        excluded = [session.annotation_layers.get_layer(image) for image in session.project.open_images]
        excluded += [session.track_layers.labels_layer, session.corrections.layer]
        object_sets = []
        masks = []
        for layer in session.viewer.layers:
            result = session.result_layers.find_result(layer)
            if result is not None and result.kind is ResultKind.OBJECTS:
                object_sets.append(layer)
            elif result is None and isinstance(layer, Labels) and layer.ndim > 2 and layer not in excluded:
                masks.append(layer)
        return object_sets + masks

    def _show_settings(self, settings: TrackingSettings | None) -> None:
        """Display `settings` only when they change, so that values not yet applied with Track are retained."""
        if settings is not None and settings != self._displayed_settings:
            set_value_silently(self.max_gap_spinbox, min(settings.max_gap, self.max_gap_spinbox.max))
            set_value_silently(self.divisions_checkbox, settings.divisions)
            set_value_silently(self.drift_checkbox, settings.subtract_drift)
        self._displayed_settings = settings

    def _show_corrections(self) -> None:
        tracker = self.session.tracker
        editor = self.session.track_editor
        for tool, button in self.tool_buttons.items():
            button.native.setChecked(tool == editor.tool)
            button.enabled = tracker.result is not None
        corrections = tracker.training_image.track_corrections if tracker.training_image else ()
        self.undo_button.enabled = bool(corrections or editor.points)
        sentences = [f"{format_count(len(corrections), 'correction')}."] if corrections else []
        if tracker.result and tracker.result.tracks.unresolved_corrections:
            sentences.append(f"{len(tracker.result.tracks.unresolved_corrections)} ignored, for lack of an object.")
        if editor.tool:
            sentences.append(_PROMPTS[editor.tool][len(editor.points)])
        self.correction_label.value = " ".join(sentences)
        set_visible(self.correction_label, bool(sentences))

    def _update_plot(self) -> None:
        result = self._plotted_result
        if result is None or not result.tracks.track_count:
            self.plot_dropdown.set_items([], None)
            self.plot_view.clear_figure()
            return
        items = [(f"{name} along tracks", (True, name)) for name in list_object_columns(result.object_table)]
        items += [(f"{name} histogram", (False, name)) for name in TRACK_COLUMNS]
        selected = self.plot_dropdown.selected_value
        if selected not in dict(items).values():
            selected = (True, "speed")
        is_along_tracks, name = selected
        self.plot_dropdown.set_items(items, selected)
        if is_along_tracks:
            self.plot_view.set_figure(partial(draw_along_tracks, result.object_table, name), _PLOT_HEIGHT)
        else:
            self.plot_view.set_figure(partial(draw_track_histogram, result.track_table, name), _PLOT_HEIGHT)

    def _start_tracking(self) -> None:
        layer = self.objects_dropdown.selected_value
        if layer is None:
            raise InputError("Choose a layer of objects.")
        self.session.tracker.start_tracking(
            layer,
            max_gap=self.max_gap_spinbox.value,
            divisions=self.divisions_checkbox.value,
            subtract_drift=self.drift_checkbox.value,
        )

    def _toggle_tool(self, tool: CorrectionKind) -> None:
        editor = self.session.track_editor
        editor.select_tool(None if editor.tool == tool else tool)
