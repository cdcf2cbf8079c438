"""Results whose inputs change between two updates, or without a paint event."""

import numpy as np

from napari_woperator.viewer.model.requests import OperatorFile
from napari_woperator.viewer.snapshot import create_snapshot


def test_snapshot_has_no_explanation_from_a_previous_operator(live_session):
    live_session.explainer.select_position((40, 20))
    live_session.wait()
    assert create_snapshot(live_session).explanation is not None
    # Derived results are not updated while strokes are read in the background, but snapshots are emitted.
    live_session.trainer.set_operator(live_session.operator, OperatorFile(live_session.project.training_request))
    assert create_snapshot(live_session).explanation is None


def test_region_follows_the_undo_of_an_edit_that_preceded_its_selection(viewer, session):
    layer = viewer.add_labels(np.zeros((32, 32), np.uint8))
    layer.paint((16, 16), 1)
    session.region.select_layer(layer)
    painted_region = session.project.region
    layer.undo()
    session.wait()
    assert session.project.region != painted_region
