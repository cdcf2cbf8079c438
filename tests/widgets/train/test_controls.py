"""The layout of the Train widget, its settings form, its menu entry and the position of its messages."""

from magicgui.widgets import LineEdit
from qtpy.QtWidgets import QAbstractButton, QComboBox, QScrollArea

from napari_woperator import compute
from napari_woperator.widgets.demo import open_demo
from tests.viewer.scenes import get_layer_names


def measure_message_gap(widget, control):
    """Return the vertical distance from the bottom of `control` to the top of the message, in screen pixels."""
    label = widget.status_bar.message_label.native
    message_top = label.mapToGlobal(label.rect().topLeft()).y()
    control_bottom = control.native.mapToGlobal(control.native.rect().bottomLeft()).y()
    return message_top - control_bottom


def test_every_setting_has_control_and_widget_fits_dock(viewer, driver):
    open_demo(viewer, "tissue")
    widget = driver.open_widget("Train")
    form = widget.method_form
    assert get_layer_names(viewer) == ["tissue", "tissue segmentation", "tissue window", "tissue strokes"]
    assert [row.name_field.value for row in widget.class_list.rows.values()] == ["stained", "counterstained", "empty"]
    driver.click_control(widget.live_checkbox)
    for name, method_type in compute.METHODS.items():
        driver.select_item(form.method_dropdown, name.replace("-", " "))
        assert set(form.fields) == set(method_type.model_fields) - {"name", "footprint"}
        body_size = widget.native.findChild(QScrollArea).widget().minimumSizeHint()
        assert body_size.width() <= 350
        assert body_size.height() + widget.status_bar.native.sizeHint().height() <= 800
        for control in [*widget.native.findChildren(QAbstractButton), *widget.native.findChildren(QComboBox)]:
            if control.parent() is not widget.image_list.table:  # Qt adds a corner button to every table
                assert control.toolTip()

    driver.select_item(form.method_dropdown, "Single window")
    driver.click_control(form.advanced_section.toggle_button)
    assert isinstance(form.fields["alpha"], LineEdit)
    for name, text in [("size", "5"), ("alpha", "auto"), ("mode_filters", "5, 3"), ("size", "4")]:
        driver.type_text(form.fields[name], text)
    assert "must be odd" in widget.status_bar.message_label.value
    assert driver.session.project.settings.method == compute.SingleWindow(size=5, alpha="auto", mode_filters=(5, 3))
    assert form.fields["size"].value == 5


def test_layers_menu_opens_widget(viewer, driver):
    segment_menu = next(action.menu() for action in viewer.window.layers_menu.actions() if action.text() == "Segment")
    next(action for action in segment_menu.actions() if "Train" in action.text()).trigger()
    driver.wait_until_idle()
    (widget,) = viewer.window.dock_widgets.values()
    assert widget.session is driver.session
    assert driver.open_widget("Train") is widget


def test_message_appears_under_control_that_caused_it(driver, train_widget):
    message_label = train_widget.status_bar.message_label
    driver.click_control(train_widget.uncertainty_button)  # a task sets this message
    assert "most uncertain area" in message_label.value
    assert 0 < measure_message_gap(train_widget, train_widget.uncertainty_button) < 12

    image_selector = train_widget.image_selector
    driver.click_control(image_selector.metadata_section.toggle_button)
    driver.type_text(image_selector.pixel_size_field, "wide")
    assert "as numbers" in message_label.value
    assert 0 < measure_message_gap(train_widget, image_selector.pixel_size_field) < 12

    driver.click_control(train_widget.train_button)
    assert message_label.native.parentWidget() is train_widget.status_bar.native
