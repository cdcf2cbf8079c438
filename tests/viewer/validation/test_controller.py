"""Validation of the open images, without a widget."""

import numpy as np
from napari.components import ViewerModel

from napari_woperator.compute import Image, Multiscale, train
from napari_woperator.viewer import Session
from tests.viewer.scenes import make_halves, make_strokes


def test_answers_survive_reopening_of_image_with_channels_last(tmp_path):
    pixels = np.stack([make_halves(48), 255 - make_halves(48)], axis=-1)
    train(Image(pixels, "YXC"), make_strokes(48), method=Multiscale(capacity=0.1)).save(tmp_path / "a.wop")
    viewer = ViewerModel()
    session = Session.of(viewer)
    validation = session.validation
    viewer.add_image(pixels, name="cells", axis_labels=tuple("YXC"))
    session.operator_files.open_operator(tmp_path / "a.wop")
    validation.set_enabled(True)
    validation.add_points(6)
    session.wait()
    for _ in range(4):
        validation.answer_point(1)
    session.project_files.save_project(tmp_path / "a.wopproj")
    session.wait()
    session.project_files.open_project(tmp_path / "a.wopproj")
    session.wait()
    assert validation.result.value.estimate.point_count == 4

    viewer.layers.clear()
    viewer.add_image(pixels[::-1].copy(), name="cells", axis_labels=tuple("YXC"))
    session.wait()
    assert validation.result.value is None
