"""Assertions about what the canvas displays."""

import numpy as np


def assert_rendered_classes(driver, class_ids, *positions):
    """Assert that the canvas blends the colour of each of `class_ids` over the image at the matching position."""
    layer = driver.viewer.layers["cells segmentation"]
    actual = driver.get_canvas_colours(*positions)
    layer.visible = False
    image_colours = driver.get_canvas_colours(*positions)
    layer.visible = True
    strokes_layer = driver.session.brush.layer
    class_colours = 255 * np.array([strokes_layer.get_color(class_id)[:3] for class_id in class_ids])
    expected = layer.opacity * class_colours + (1 - layer.opacity) * image_colours
    np.testing.assert_allclose(actual, expected, atol=3)
