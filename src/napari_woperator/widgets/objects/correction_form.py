"""The tools that turn corrections of an object set into example objects."""

from __future__ import annotations

from functools import partial

from napari.layers import Labels

from napari_woperator.compute.objects import Correction
from napari_woperator.viewer.model.requests import DEFAULT_OBJECT_SET
from napari_woperator.viewer.snapshot import Snapshot

from ..common.actions import ActionFactory
from ..common.controls import Dropdown, format_count
from ..common.layout import Column, Row, create_form_row, create_text_label, set_visible

_INSTRUCTION_BY_TOOL = {
    Correction.ACCEPT: "Click on a correct object.",
    Correction.SPLIT: "Draw a line where two objects meet.",
    Correction.JOIN: "Draw from one part of an object to the other.",
    Correction.DRAW: "Draw around an object.",
}


class CorrectionForm(Column):
    """The correction tools of the selected set, which must be split from a single class."""

    def __init__(self, actions: ActionFactory) -> None:
        self._session = actions.session
        self._set_name = DEFAULT_OBJECT_SET
        self._class_id: int | None = None
        self.tool_buttons = {
            tool: actions.create_button(
                tool.capitalize(), f"{instruction} It becomes an example.", partial(self._toggle_tool, tool)
            )
            for tool, instruction in _INSTRUCTION_BY_TOOL.items()
        }
        for button in self.tool_buttons.values():
            button.native.setCheckable(True)
        self.example_layer_dropdown = Dropdown(
            "Use each label of a Labels layer as an example object.",
            actions.wrap_callback(self._import_examples),
            "select a layer",
        )
        self.examples_label = create_text_label()
        super().__init__(
            Row(*self.tool_buttons.values()),
            create_form_row("Examples from", self.example_layer_dropdown),
            self.examples_label,
        )

    def show_snapshot(self, snapshot: Snapshot, set_name: str, class_id: int | None) -> None:
        """Update the controls for the set `set_name`. `class_id` is None unless it is split from a single class."""
        self._set_name = set_name
        self._class_id = class_id
        state = snapshot.objects
        for tool, button in self.tool_buttons.items():
            button.native.setChecked(tool is state.tool)
            button.enabled = set_name in state.correctable_names
        label_layers = [layer for layer in state.region_layers if isinstance(layer, Labels)]
        self.example_layer_dropdown.set_items([(layer.name, layer) for layer in label_layers], None)
        self.example_layer_dropdown.enabled = bool(label_layers and snapshot.active_image and class_id)

        sentences = []
        if class_id is None:
            sentences.append("Only objects that are split from a single class can be corrected.")
        if state.tool:
            sentences.append(_INSTRUCTION_BY_TOOL[state.tool])
        if state.example_count:
            sentences.append(f"{format_count(state.example_count, 'example')}; to remove one, erase its strokes.")
        self.examples_label.value = " ".join(sentences)
        set_visible(self.examples_label, bool(sentences))

    def _toggle_tool(self, tool: Correction) -> None:
        """Select `tool`, or return to painting classes if it is already selected."""
        corrections = self._session.corrections
        if corrections.tool is tool:
            self._session.brush.select_class()
        else:
            corrections.select_tool(tool, self._set_name)

    def _import_examples(self, layer: Labels) -> None:
        assert self._class_id is not None
        self._session.corrections.import_examples(layer, self._class_id)
