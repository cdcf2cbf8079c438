"""Measuring, correcting, plotting and exporting the objects of one class in the Objects widget."""

import numpy as np
import pandas as pd
import tifffile
from scipy import ndimage

from napari_woperator.visualisation.measurement_plots import OBJECT_COUNT, compute_time_series
from tests.scenes import draw_ball_strokes, make_balls
from tests.widgets.driver import get_rendered_colours


def make_growth_movie(image, truth):
    """Return three frames with increasingly many of the objects in `image`, and each frame's object count."""
    background = np.random.default_rng(0).normal(40, 5, image.shape).astype(np.uint8)
    pair_labels, _ = ndimage.label(truth)
    frames = []
    object_counts = []
    for max_pair_label in (4, 8, 99):
        is_included = pair_labels <= max_pair_label
        frames.append(np.where(is_included, image, background))
        object_counts.append(np.count_nonzero(np.unique(truth[is_included])))
    return np.stack(frames), object_counts


def test_movie_objects_are_plotted_corrected_and_exported(viewer, driver, set_dialog_path, tmp_path):
    image, truth = make_balls(pair_distance=1.85)
    movie, expected_counts = make_growth_movie(image, truth)
    viewer.add_image(movie, name="a", axis_labels=("t", "y", "x"))
    no_strokes = np.zeros_like(truth)
    viewer.add_labels(np.stack([no_strokes, no_strokes, draw_ball_strokes(truth)]), name="a strokes")
    driver.open_widget("Train")
    form = driver.open_widget("Objects").object_form
    driver.click_control(form.measure_button)
    dock = form.measurement_dock
    driver.wait_until(lambda: "#2f9be0" in get_rendered_colours(dock.plot_view))
    assert dock.plot_type_dropdown.selected_value == "Over time"
    assert dock.column_dropdown.selected_value == OBJECT_COUNT
    assert dock.table.width() > 500
    assert compute_time_series(3, viewer.layers["a objects"].features, OBJECT_COUNT).tolist() == expected_counts

    viewer.dims.set_point(0, 2)
    viewer.reset_view()
    driver.select_tab(form.tabs, "Correct")
    driver.click_control(form.correction_form.tool_buttons["accept"])
    driver.drag_mouse(ndimage.center_of_mass(truth == 1))
    assert "1 example;" in form.correction_form.examples_label.value
    driver.click_control(form.correction_form.tool_buttons["accept"])
    assert viewer.layers.selection.active.name == "a strokes"

    driver.select_item(dock.plot_type_dropdown, "Histogram")
    driver.select_item(dock.column_dropdown, "x")
    driver.click_control(dock.colour_checkbox)
    centroids = [ndimage.center_of_mass(truth == object_id) for object_id in (2, 10)]
    _, (left_green, right_green), _ = driver.get_canvas_colours(*centroids).T
    assert right_green > left_green + 50

    set_dialog_path(tmp_path / "a.tsv")
    driver.select_tab(form.tabs, "Export")
    driver.click_control(form.export_form.save_table_button)
    assert pd.read_csv(tmp_path / "a.tsv", sep="\t").groupby("frame").size().tolist() == expected_counts
    set_dialog_path(tmp_path / "rois.zip")
    driver.click_control(form.export_form.export_objects_button)
    viewer.open(tmp_path / "rois.zip", plugin="napari-woperator")
    driver.wait_until_idle()
    np.testing.assert_array_equal(viewer.layers["rois numbered"].data, viewer.layers["a objects"].data)

    tifffile.imwrite(tmp_path / "b.tif", image)
    batch_form = driver.open_batch_form()
    driver.type_text(batch_form.input_field.line_edit, str(tmp_path))
    driver.select_item(batch_form.class_dropdown, "2")
    driver.select_item(batch_form.outlines_dropdown, "GeoJSON")
    driver.click_control(batch_form.run_button)
    assert len(pd.read_csv(tmp_path / "segmented" / "objects.csv")) == truth.max()
    assert (tmp_path / "segmented" / "b_objects.geojson").exists()


def test_time_series_mean_ignores_nan_and_is_nan_for_empty_frames():
    columns = {"frame": np.array([0, 0, 0, 2]), "area": np.array([1, 3, np.nan, 5])}
    np.testing.assert_array_equal(compute_time_series(4, columns, "area"), [2, np.nan, 5, np.nan])


def test_default_object_class_is_foreground_when_background_has_higher_id(viewer, driver):
    image, truth = make_balls(pair_distance=1.85)
    swapped_strokes = np.choose(draw_ball_strokes(truth), [0, 2, 1])
    viewer.add_image(image, name="a")
    viewer.add_labels(swapped_strokes, name="a strokes")
    driver.open_widget("Train")
    form = driver.open_widget("Objects").object_form
    driver.click_control(form.measure_button)
    assert form.class_dropdown.selected_value == 1
    assert len(viewer.layers["a objects"].features) == truth.max()
