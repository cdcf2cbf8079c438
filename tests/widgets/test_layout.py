"""Every widget fits a screen of 1366 x 768, with its main action in view."""

import numpy as np
import pytest
import tifffile
from qtpy.QtWidgets import QLabel, QScrollArea, QTabBar

from tests.viewer.scenes import make_halves, make_strokes

SCREEN_SIZE = (1366, 768)


def assert_fits_screen(driver, widget):
    """Assert that the window has not grown, and that `widget` neither scrolls nor clips a label."""
    driver.process_events(50)
    assert (driver.window.width(), driver.window.height()) == SCREEN_SIZE
    assert widget.native.findChild(QScrollArea).verticalScrollBar().maximum() == 0
    labels = [label for label in widget.native.findChildren(QLabel) if label.isVisible() and not label.wordWrap()]
    assert [
        label.text() for label in labels if label.fontMetrics().horizontalAdvance(label.text()) > label.width()
    ] == []


@pytest.fixture
def movie_widget(viewer, driver):
    """The Train widget after training on a movie, in a window of `SCREEN_SIZE`."""
    viewer.window.resize(*SCREEN_SIZE)
    viewer.add_image(np.stack([make_halves(seed=seed) for seed in range(3)]), name="movie", axis_labels=["t", "y", "x"])
    viewer.add_labels(np.stack([make_strokes()] * 3), name="movie strokes")
    return driver.open_widget("Train")


def test_widgets_fit_with_table_open(viewer, driver, movie_widget, tmp_path):
    driver.click_control(movie_widget.class_list.add_button)
    driver.click_control(movie_widget.class_list.add_button)
    assert_fits_screen(driver, movie_widget)

    objects_widget = driver.open_widget("Objects")
    driver.click_control(objects_widget.object_form.measure_button)
    assert_fits_screen(driver, objects_widget)

    track_widget = driver.open_widget("Track")
    driver.click_control(track_widget.track_button)
    viewer.layers.selection.active = viewer.layers["movie tracks"]  # Its layer controls are the tallest.
    assert_fits_screen(driver, track_widget)

    batch_form = driver.open_batch_form()
    tifffile.imwrite(tmp_path / "a.tif", make_halves())
    driver.type_text(batch_form.input_field.line_edit, str(tmp_path))
    assert_fits_screen(driver, driver.open_widget("Apply"))

    tab_titles = [[bar.tabText(index) for index in range(bar.count())] for bar in driver.window.findChildren(QTabBar)]
    assert ["Train", "Objects", "Track", "Apply"] in tab_titles


def test_train_footer_and_accuracy_are_in_view_with_many_classes(driver, movie_widget):
    for _ in range(8):
        driver.click_control(movie_widget.class_list.add_button)
    assert movie_widget.native.findChild(QScrollArea).verticalScrollBar().maximum() > 0
    button = movie_widget.apply_button.native
    assert button.visibleRegion().boundingRect() == button.rect()

    driver.click_control(movie_widget.estimate_button)
    driver.process_events(200)
    label = movie_widget.accuracy_label.native
    assert label.visibleRegion().boundingRect() == label.rect()


def test_window_layer_stays_in_view_after_entering_pixel_size(viewer, driver, train_widget):
    selector = train_widget.image_selector
    driver.click_control(selector.metadata_section.toggle_button)
    driver.type_text(selector.pixel_size_field, "0.25")
    _, right = driver.to_canvas(viewer.layers["cells window"].extent.world[1])
    assert 0.8 * viewer.canvas.size[1] < right <= viewer.canvas.size[1]
