"""Results in napari's 3D view."""

import numpy as np

from tests.viewer.scenes import make_halves, make_strokes


def test_labels_are_drawn_over_volume_and_window_layer_is_hidden(viewer, driver):
    volume = np.stack([make_halves(seed=seed) for seed in range(4)])
    viewer.add_image(volume, name="volume", axis_labels=("z", "y", "x"))
    viewer.add_labels(np.stack([make_strokes()] * 4), name="volume strokes")
    widget = driver.open_widget("Train")
    window_layer = viewer.layers["volume window"]

    viewer.dims.ndisplay = 3
    driver.wait_until_idle()
    assert not window_layer.visible
    assert "no_depth" in viewer.layers["volume segmentation"].blending

    driver.click_control(widget.zoom_button)
    assert viewer.dims.ndisplay == 2
    assert window_layer.visible

    window_layer.visible = False
    for ndisplay in (3, 2):
        viewer.dims.ndisplay = ndisplay
        driver.wait_until_idle()
    assert not window_layer.visible
