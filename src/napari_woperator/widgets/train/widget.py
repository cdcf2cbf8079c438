"""The Train widget, which trains an operator on painted strokes and updates the segmentation."""

from __future__ import annotations

from functools import partial

from magicgui.widgets import Widget
from napari.components import ViewerModel
from napari.layers import Labels

from napari_woperator.viewer.scheduling.task_runner import TaskKind
from napari_woperator.viewer.snapshot import Snapshot
from napari_woperator.viewer.views.class_display import OverlayMode

from ..common.controls import ARROW_BUTTON_WIDTH, Dropdown, set_value_silently
from ..common.image_selector import ImageSelector
from ..common.layout import Row, create_form_row, create_heading_row, create_text_label, set_visible
from ..common.panel import Panel
from ..common.qt_bridge import open_dock_widget
from .class_list import ClassList, format_class_shortcut
from .image_list import ImageList
from .method_form import MethodForm
from .project_bar import ProjectBar

_NEW_LAYER_ITEM = "new layer"
_OVERLAY_KEY = "W"
_TRAIN_BUTTON_WIDTH = 96
_TOOLTIP_BY_MAP_KIND = {
    "probability": "Show the probability of the selected class.",
    "uncertainty": "Show where the two highest class probabilities are close.",
}


class TrainWidget(Panel):
    """The dock widget for annotating images and training. The session is in painting mode while it is open."""

    task_kinds = (
        TaskKind.PRECOMPILE,
        TaskKind.LIST_FILES,
        TaskKind.OPEN_IMAGES,
        TaskKind.OPEN_PROJECT,
        TaskKind.FIND_IMAGE,
        TaskKind.TRAIN,
        TaskKind.ACCURACY,
        TaskKind.PREVIEW,
        TaskKind.FIND_UNCERTAINTY,
        TaskKind.SEGMENT_ALL,
    )

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.set_body(
            *self._create_annotation_controls(),
            *self._create_training_controls(),
            *self._create_result_controls(),
            footer=self._create_footer_buttons(),
        )
        session = self.session
        session.viewer.bind_key(_OVERLAY_KEY, lambda _: session.display.switch_overlay_mode(), overwrite=True)
        self.exit_stack.callback(session.viewer.bind_key, _OVERLAY_KEY, None, overwrite=True)
        session.start_painting()
        self.exit_stack.callback(session.stop_painting)

    def _create_annotation_controls(self) -> list[Widget]:
        session = self.session
        actions = self.actions
        self.project_bar = ProjectBar(self)
        self.previous_button = actions.create_button(
            "◀", "The previous image.", partial(session.brush.switch_image, -1), width=ARROW_BUTTON_WIDTH
        )
        self.next_button = actions.create_button(
            "▶",
            "The next image. Strokes on all images train one operator.",
            partial(session.brush.switch_image, 1),
            width=ARROW_BUTTON_WIDTH,
        )
        self.image_selector = ImageSelector(
            actions, session.brush.go_to, session.brush.activate_image, self.previous_button, self.next_button
        )
        self.image_list = ImageList(actions)
        self.strokes_dropdown = Dropdown(
            "The labels layer with this image's strokes.", actions.wrap_callback(self._select_strokes_layer)
        )
        self.class_list = ClassList(actions)
        return [
            self.project_bar,
            self.image_selector,
            self.image_list,
            create_form_row("Strokes", self.strokes_dropdown),
            self.image_selector.metadata_section,
            create_heading_row(
                f"Classes ({format_class_shortcut(0)}, {format_class_shortcut(1)} …)", self.class_list.add_button
            ),
            self.class_list,
        ]

    def _create_training_controls(self) -> list[Widget]:
        session = self.session
        actions = self.actions
        self.method_form = MethodForm(actions)
        self.live_checkbox = actions.create_checkbox(
            "Live", "Retrain after every stroke, erase, undo and redo.", session.set_live
        )
        self.train_button = actions.create_button(
            "Train", "Train on the strokes of all images.", session.train, width=_TRAIN_BUTTON_WIDTH
        )
        self.segment_all_button = actions.create_button(
            "Segment all", "Segment all of this image, not just the view.", session.segmenter.segment_active_image
        )
        return [
            create_heading_row("Training", self.live_checkbox, self.train_button, self.segment_all_button),
            self.method_form,
        ]

    def _create_result_controls(self) -> list[Widget]:
        session = self.session
        create_button = self.actions.create_button
        self.overlay_dropdown = Dropdown(
            f"How results are drawn over the image. {_OVERLAY_KEY} selects the next mode.",
            session.display.set_overlay_mode,
        )
        self.map_checkboxes = {
            kind: self.actions.create_checkbox(kind.capitalize(), tooltip, partial(session.show_map, kind))
            for kind, tooltip in _TOOLTIP_BY_MAP_KIND.items()
        }
        self.uncertainty_button = create_button(
            "Most uncertain area",
            "Go to where a stroke would be most informative.",
            session.uncertainty.show_next_peak,
        )
        self.confidence_button = create_button(
            "Least confident image",
            "Go to the open image or frame that is least like the training images, and so most needs strokes.",
            session.confidence.show_least_confident_image,
        )
        self.estimate_button = create_button(
            "Estimate accuracy", "Cross-validate on the strokes.", session.estimate_accuracy
        )
        self.accuracy_label = create_text_label()
        self.zoom_button = create_button(
            "Zoom to window", "Zoom in on the most informative sub-windows.", session.window.zoom_to_window
        )
        self.inspect_button = create_button(
            "Inspect…", "Show the windows and look-up tables.", partial(open_dock_widget, session.viewer, "Inspect")
        )
        self.validate_button = create_button(
            "Validate…",
            "Estimate accuracy and class fractions from random points, with confidence intervals.",
            partial(open_dock_widget, session.viewer, "Validate"),
        )
        return [
            create_heading_row("Result", self.confidence_button),
            create_form_row(f"Overlay ({_OVERLAY_KEY})", self.overlay_dropdown),
            Row(*self.map_checkboxes.values()),
            Row(self.uncertainty_button, self.estimate_button),
            self.accuracy_label,
            Row(self.zoom_button, self.inspect_button, self.validate_button),
        ]

    def _create_footer_buttons(self) -> list[Widget]:
        open_widget = partial(open_dock_widget, self.session.viewer)
        self.save_operator_button = self.create_save_operator_button()
        self.apply_button = self.actions.create_button(
            "Apply…", "Segment other images, or a batch of files.", partial(open_widget, "Apply")
        )
        self.objects_button = self.actions.create_button(
            "Objects…", "Measure, classify and export objects.", partial(open_widget, "Objects")
        )
        return [self.save_operator_button, self.apply_button, self.objects_button]

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """Update all controls from `snapshot`."""
        self.project_bar.show_project(snapshot.project)
        self.image_selector.show_snapshot(snapshot, snapshot.active_layers, snapshot.active_image)
        layer_items = [(layer.name, layer) for layer in snapshot.candidate_layers]
        self.strokes_dropdown.set_items([*layer_items, (_NEW_LAYER_ITEM, _NEW_LAYER_ITEM)], snapshot.strokes_layer)
        self.image_list.show_snapshot(snapshot)
        self.class_list.show_snapshot(snapshot)
        self.method_form.show_settings(snapshot.settings)
        set_value_silently(self.live_checkbox, snapshot.is_live)
        self.overlay_dropdown.set_items([(mode, mode) for mode in OverlayMode], snapshot.overlay_mode)
        for kind, checkbox in self.map_checkboxes.items():
            set_value_silently(checkbox, kind in snapshot.map_kinds)
        self._update_availability(snapshot)
        self._update_accuracy(snapshot)
        self.status_bar.hint = _choose_hint(snapshot)

    def _update_availability(self, snapshot: Snapshot) -> None:
        """Hide or disable the controls that do not apply to `snapshot`."""
        image = snapshot.active_image
        has_image = image is not None
        has_operator = snapshot.operator is not None
        has_several_images = len(self.image_selector.image_dropdown.choices) > 1
        for button in (self.previous_button, self.next_button):
            set_visible(button, has_several_images)
        is_movie = image is not None and "T" in image.axes
        set_visible(self.confidence_button, has_operator and (has_several_images or is_movie))
        set_visible(self.segment_all_button, image is not None and image.is_large)
        for control in (self.strokes_dropdown, self.train_button, self.estimate_button, self.class_list.add_button):
            control.enabled = has_image
        for button in (self.segment_all_button, self.uncertainty_button, self.zoom_button):
            button.enabled = has_operator and has_image
        for button in (self.inspect_button, self.validate_button, self.save_operator_button):
            button.enabled = has_operator

    def _update_accuracy(self, snapshot: Snapshot) -> None:
        evaluation = snapshot.accuracy
        if evaluation is not None:
            self.accuracy_label.value = (
                f"{1 - evaluation.error:.0%} of held-out strokes were classified correctly. "
                "Strokes lie where classes are clear, "
                "so this is not the accuracy on the whole image: Validate estimates that. "
                f"{evaluation.format_confusions(snapshot.class_table.names)}"
            ).strip()
            if self.accuracy_label.native.isHidden():
                self.scroll_to(self.accuracy_label)
        set_visible(self.accuracy_label, evaluation is not None)

    def _select_strokes_layer(self, item: Labels | str) -> None:
        self.session.brush.select_strokes_layer(item if isinstance(item, Labels) else None)


def _choose_hint(snapshot: Snapshot) -> str:
    """Return the instruction for the user's next step."""
    if snapshot.active_image is None:
        return "Open or choose an image, or try File > Open Sample > napari-woperator."
    if not snapshot.pixel_counts:
        return "There are no strokes yet: paint one of each class on the image."
    if len(snapshot.pixel_counts) == 1 and not snapshot.settings.zero_is_class:
        return "There is only one class so far: paint another. For a mask, tick More settings > 0 is a class."
    if (snapshot.is_outdated or snapshot.operator is None) and not snapshot.is_training:
        return "Press Train to bring the result up to date."
    if snapshot.is_partly_segmented:
        return "Only what is in view is segmented, up to 2,048 pixels across. Paint where it is wrong."
    return "Paint where the result is wrong."
