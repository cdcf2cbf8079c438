"""The Apply widget after the active image or the strokes change."""

from tests.viewer.scenes import make_halves
from tests.widgets.driver import read_table_column


def test_apply_keeps_outdated_table_and_follows_active_image(viewer, driver, train_widget):
    widget = driver.open_widget("Apply")
    assert "for 2D images with 1 channel." in widget.summary_label.value
    object_form = driver.open_widget("Objects").object_form
    driver.click_control(object_form.measure_button)
    dock = object_form.measurement_dock
    driver.session.set_live(False)
    driver.session.project.update_settings(seed=1)
    driver.wait_until_idle()
    assert read_table_column(dock.table, "object") == ["1"]
    assert dock.outdated_label.native.isVisible()

    for layer in (viewer.add_image(make_halves(seed=1), name="other"), viewer.layers["cells"]):
        driver.session.brush.go_to((layer,))
        driver.wait_until_idle()
        assert widget.image_selector.image_dropdown.selected_value == (layer,)
