"""Going to the image that most needs strokes."""

import numpy as np

from tests.viewer.scenes import make_halves


def make_unknown_image():
    y, x = np.indices(make_halves().shape)
    return (128 + 100 * np.sin(y / 3) * np.sin(x / 3)).astype(np.uint8)


def test_button_activates_the_least_confident_image_and_frame(viewer, driver, train_widget):
    button = train_widget.confidence_button
    assert not button.visible
    known_image = make_halves()
    viewer.add_image(known_image.copy(), name="copy")
    driver.wait_until_idle()
    driver.click_control(button)
    assert "Every open image resembles" in train_widget.status_bar.message_label.value
    assert driver.session.project.active_layers == (viewer.layers["cells"],)

    movie = np.stack([known_image] * 4 + [make_unknown_image()])
    movie_layer = viewer.add_image(movie, name="movie", axis_labels=("t", "y", "x"))
    viewer.add_image(np.dstack([known_image, known_image // 2, known_image // 3]), name="colour", rgb=True)
    driver.wait_until_idle()
    driver.click_control(button)
    assert driver.session.project.active_layers == (movie_layer,)
    assert viewer.dims.current_step[0] == 4
    assert "“movie”: Frame 4 is unlike the training images" in train_widget.status_bar.message_label.value
