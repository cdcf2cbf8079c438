"""Explaining a pixel in the Inspect widget."""

import numpy as np
from qtpy.QtCore import Qt

from napari_woperator.visualisation.point_descriptions import describe_point_value
from tests.viewer.scenes import get_shapes_by_role, make_halves
from tests.widgets.driver import get_rendered_colours, read_table_column, read_table_rows


def test_click_on_canvas_explains_pixel(viewer, driver, train_widget):
    driver.type_text(train_widget.class_list.rows[2].name_field, "<i>bright</i>")
    driver.click_control(train_widget.inspect_button)
    widget = driver.open_widget("Inspect")
    operator = driver.session.operator
    widget.native.grab()  # figures are rendered on their first paint event
    driver.wait_until_idle()
    assert "#3d9be9" in get_rendered_colours(widget.window_view)
    assert "#3d9be9" in get_rendered_colours(widget.chart_view)
    assert f"Features: {operator.decisions.features} (" in widget.decisions_label.value
    assert "Absolute channels: none" in widget.decisions_label.value

    original_strokes = viewer.layers["cells strokes"].data.copy()
    driver.click_control(widget.pick_button)
    driver.drag_mouse((30, 85))
    np.testing.assert_array_equal(viewer.layers["cells strokes"].data, original_strokes)
    assert get_shapes_by_role(viewer.layers["cells window"], "pixel")[-1].mean(axis=0).tolist() == [30, 85]
    assert widget.summary_label.value.startswith("Pixel (30, 85) is <i>bright</i>")
    assert widget.summary_label.native.textFormat() == Qt.TextFormat.PlainText

    votes = operator.explain(make_halves(), (30, 85)).votes
    top_index = max(range(len(votes)), key=lambda index: votes[index].margin)
    top_vote = votes[top_index]
    assert len(read_table_column(widget.vote_table, "window")) == len(votes)
    window_text, pattern_text, _, top_class_score_text, *_ = read_table_rows(widget.vote_table)[0]
    assert window_text == str(top_index + 1)
    assert pattern_text == " ".join(map(str, top_vote.pattern))
    assert top_class_score_text == f"{top_vote.scores[1]:.2f}"
    first_point = operator.windows[top_index].points[0]
    description = describe_point_value(first_point, top_vote.pattern[0], operator.channel_names)
    assert f"• {description}" in widget.summary_label.value

    driver.select_item(widget.point_test_dropdown, f"{top_index + 1}.1")
    assert viewer.layers[f"cells where: {description}"].data[30, 85] == 1
    driver.select_item(widget.point_test_dropdown, "none")
    assert f"cells where: {description}" not in viewer.layers

    driver.drag_mouse((60, 20), (60, 40))  # a pan does not select a pixel
    assert driver.session.explainer.pixel == (30, 85)
    driver.click_control(widget.next_button)
    assert widget.page_label.value.startswith("5 to 8")
    driver.click_control(widget.pick_button)
    assert viewer.layers["cells strokes"].mode == "paint"
