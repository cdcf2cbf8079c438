"""Controls for selecting an image and editing its axes, channels, pixel size and frame interval."""

from __future__ import annotations

from collections.abc import Callable

from magicgui.widgets import LineEdit, Widget
from napari.layers import Image
from qtpy.QtWidgets import QListWidgetItem

from napari_woperator.compute import InputError
from napari_woperator.viewer.layers.axes import list_axes_choices
from napari_woperator.viewer.layers.image_adapter import ImageLayers, LayerImage, can_be_channels
from napari_woperator.viewer.snapshot import Snapshot
from napari_woperator.viewer.views.window_layer import fit_view_with_card

from .actions import ActionFactory
from .controls import (
    CheckList,
    Dropdown,
    commit_edit,
    create_line_edit,
    parse_number,
    parse_numbers,
    set_text_unless_editing,
)
from .layout import CollapsibleSection, Column, create_form_row, create_text_label, set_visible, wrap_qt_widget


class ImageSelector(Column):
    """Dropdowns for an image and its axes.

    Parameters
    ----------
    actions : ActionFactory
        Connects the controls to the session.
    on_select : callable
        Called with the layers of the image that the user selects.
    on_change : callable
        Called with the layers and the axes when the user changes either. The axes are None if they are unchanged.
    *extra_widgets : Widget
        Displayed to the right of the image dropdown.

    Attributes
    ----------
    metadata_section : CollapsibleSection
        The controls for channels, pixel size and frame interval. The caller adds it to its own layout.
    """

    def __init__(
        self,
        actions: ActionFactory,
        on_select: Callable[[ImageLayers], object],
        on_change: Callable[[ImageLayers, str | None], object],
        *extra_widgets: Widget,
    ) -> None:
        self._session = actions.session
        self._on_change = actions.wrap_callback(on_change)
        self._layers: ImageLayers = ()
        self._layer_order: list[Image] = []
        self._channel_candidates: list[Image] = []
        self._channel_list_key: object = None

        self.image_dropdown = Dropdown("The image to work on.", actions.wrap_callback(on_select), "open an image")
        self.axes_dropdown = Dropdown(
            "The axis order: T is time, Z depth and C channels.", self._on_axes_selected, "select the axes"
        )
        self.channel_list = CheckList("Tick the layers that are further channels of this image.", max_visible_count=5)
        self.channel_list.itemChanged.connect(self._on_channel_toggled)
        self.pixel_size_field = create_line_edit(
            "In µm, for (Z,) Y and X. It scales the windows and the measurements.", placeholder="unknown"
        )
        self.channel_names_field = create_line_edit(
            "An operator matches its channels by these names, in any order. Without names, it matches them by index.",
            placeholder="none",
        )
        self.time_step_field = create_line_edit(
            "The frame interval, for the time column of tables. Clear it to use the times in the file."
        )
        _connect_field(actions, self.pixel_size_field, self._submit_pixel_size)
        _connect_field(actions, self.channel_names_field, self._submit_channel_names)
        _connect_field(actions, self.time_step_field, self._submit_time_step)

        self._axes_row = create_form_row("Axes", self.axes_dropdown)
        self._time_step_row = create_form_row("Frame interval, s", self.time_step_field)
        self._channel_section = Column(
            create_text_label("Tick further channels of this image:"), wrap_qt_widget(self.channel_list)
        )
        self.metadata_section = CollapsibleSection(
            "Channels and pixel size",
            self._channel_section,
            create_form_row("Channel names", self.channel_names_field),
            create_form_row("Pixel size, µm", self.pixel_size_field),
            self._time_step_row,
        )
        super().__init__(create_form_row("Image", self.image_dropdown, *extra_widgets), self._axes_row)

    def show_snapshot(self, snapshot: Snapshot, layers: ImageLayers, image: LayerImage | None) -> None:
        """List the images of `snapshot`, with `layers` selected. `image` is None if their axes are ambiguous."""
        self._layers = layers
        self._layer_order = [layer for image_layers in snapshot.images for layer in image_layers]
        other_images = [other for other in snapshot.images if set(other).isdisjoint(layers)]
        self._update_image_dropdown(snapshot, other_images)
        set_visible(self._axes_row, bool(layers) and layers[0].ndim > 2)
        if layers:
            self._update_axes_dropdown(layers[0], image)
        set_text_unless_editing(self.pixel_size_field, _format_pixel_size(image))
        channel_names = image.image.channel_names if image else None
        set_text_unless_editing(self.channel_names_field, ", ".join(channel_names or ()))
        self._update_time_step(image)
        self._update_channel_list(other_images)

    def _update_image_dropdown(self, snapshot: Snapshot, other_images: list[ImageLayers]) -> None:
        images = [*other_images, self._layers] if self._layers else other_images
        items = [
            (_format_image_name(layers, is_annotated=layers in snapshot.pixel_counts_by_image), layers)
            for layers in sorted(images, key=lambda layers: self._layer_order.index(layers[0]))
        ]
        self.image_dropdown.set_items(items, self._layers)

    def _update_axes_dropdown(self, layer: Image, image: LayerImage | None) -> None:
        choices = list_axes_choices(layer)
        if image and image.axes not in choices:
            choices.append(image.axes)
        items = [(axes, axes) for axes in choices]
        if image and image.has_assumed_axes:
            # Assumed axes are a separate item, so that the user can select the same axes to make them explicit.
            self.axes_dropdown.set_items([(f"{image.axes} (assumed)", ""), *items], "")
        else:
            self.axes_dropdown.set_items(items, image.axes if image else None)

    def _update_time_step(self, image: LayerImage | None) -> None:
        set_visible(self._time_step_row, image is not None and "T" in image.axes)
        if image and not self.time_step_field.native.isModified():
            time_step = image.image.time_step
            self.time_step_field.value = f"{time_step:g}" if time_step else ""
            placeholder = "uneven, as recorded" if image.image.frame_times else "unknown"
            self.time_step_field.native.setPlaceholderText(placeholder)

    def _update_channel_list(self, other_images: list[ImageLayers]) -> None:
        """List the layers that are, or could be, further channels of the selected image."""
        layers = []
        if self._layers:
            layers = [*self._layers[1:], *(layer for other in other_images for layer in other)]
        key = (self._layers, [(layer, layer.name, layer.data.shape) for layer in layers])
        if key == self._channel_list_key:
            return
        self._channel_list_key = key
        self._channel_candidates = [layer for layer in layers if can_be_channels(self._layers[0], layer)]
        self.channel_list.set_items((layer.name, layer in self._layers) for layer in self._channel_candidates)
        set_visible(self._channel_section, bool(self._channel_candidates))

    def _on_channel_toggled(self, item: QListWidgetItem) -> None:
        first_layer, *channel_layers = self._layers
        toggled_layer = self._channel_candidates[self.channel_list.row(item)]
        checked_layers = set(channel_layers) ^ {toggled_layer}
        self._on_change((first_layer, *sorted(checked_layers, key=self._layer_order.index)), None)

    def _on_axes_selected(self, axes: str) -> None:
        # A layer with a channel axis cannot have further channel layers.
        layers = self._layers[:1] if "C" in axes else self._layers
        self._on_change(layers, axes)

    def _submit_channel_names(self) -> None:
        if self._layers and commit_edit(self.channel_names_field):
            names = [name.strip() for name in self.channel_names_field.value.split(",") if name.strip()]
            self._session.images.set_channel_names(self._layers, names)

    def _submit_pixel_size(self) -> None:
        if self._layers and commit_edit(self.pixel_size_field):
            try:
                sizes = parse_numbers(self.pixel_size_field.value)
            except ValueError:
                raise InputError("Give the pixel size as numbers in µm, such as 2, 0.5, 0.5.") from None
            self._session.images.set_pixel_size(self._layers, sizes)
            if self._session.auto_selection.is_enabled:
                fit_view_with_card(self._session.viewer, self._session.images.get_image(self._layers).grid)

    def _submit_time_step(self) -> None:
        if self._layers and commit_edit(self.time_step_field):
            try:
                time_step = parse_number(self.time_step_field.value)
            except ValueError:
                raise InputError("Give the frame interval as a number of seconds, such as 30 or 0.5.") from None
            self._session.images.set_time_step(self._layers, time_step)


def _connect_field(actions: ActionFactory, field: LineEdit, submit: Callable[[], None]) -> None:
    field.native.editingFinished.connect(actions.wrap_callback(submit, field.native))


def _format_image_name(layers: ImageLayers, *, is_annotated: bool) -> str:
    text = layers[0].name
    if len(layers) > 1:
        text += f" ({len(layers)} channels)"
    if is_annotated:
        text += "  ✓"
    return text


def _format_pixel_size(image: LayerImage | None) -> str:
    """Return the spacing as comma-separated values, with "?" for an uncalibrated Z axis, or "" if it has no unit."""
    if image is None or not image.image.unit or not image.image.spacing:
        return ""
    sizes = [f"{size:g}" for size in image.image.spacing]
    if len(sizes) == 2 and "Z" in image.axes:
        sizes.insert(0, "?")
    return ", ".join(sizes)
