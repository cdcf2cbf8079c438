"""A removed class leaves no annotation that a new class with the same id could inherit."""

import pytest

from napari_woperator import io
from napari_woperator.compute import InputError, SparseLabels, TrackingSettings, ValidationSample
from napari_woperator.compute.validation.sample import Design, Stratum, ValidationPoint
from napari_woperator.io.validation.validation_set import ValidatedImage, ValidationSet
from napari_woperator.widgets.train.class_list import format_removal_question
from tests.viewer.scenes import make_halves, make_strokes


@pytest.fixture
def training_image(viewer, session):
    """An inactive image named "cells", with the classes 1 and 2 in the layer "strokes"."""
    layer = viewer.add_image(make_halves(), name="cells")
    viewer.add_labels(make_strokes(), name="strokes")
    session.brush.activate_image([layer])
    training_image = session.project.active_image
    session.brush.activate_image([viewer.add_image(make_halves(seed=1))])
    session.wait()
    return training_image


@pytest.mark.parametrize("closed_names", [["cells"], ["cells", "strokes"]])
def test_strokes_of_a_closed_image_are_erased(viewer, session, training_image, closed_names):
    for name in closed_names:
        viewer.layers.remove(name)
    session.wait()
    assert "228 painted pixels" in format_removal_question(session.project, 2)
    session.brush.remove_class(2)
    assert session.brush.add_class() == 2
    session.wait()
    assert training_image.annotation.strokes.pixel_counts == {1: 228}
    session.training_set.reopen_image(training_image)
    session.wait()
    assert training_image.annotation.strokes.pixel_counts == {1: 228}


def test_strokes_of_a_closed_image_without_a_layer_are_erased(viewer, session, training_image):
    viewer.layers.remove("cells")
    session.wait()
    session.annotation_layers.bind_layer(training_image, None)
    session.brush.remove_class(2)
    session.wait()
    assert training_image.annotation.strokes.pixel_counts == {1: 228}


def test_strokes_and_examples_of_a_missing_image_are_erased(session):
    examples = SparseLabels.of(make_strokes(ids=(7, 8)))
    session.project.add_missing_entry(io.ProjectEntry("missing", make_strokes(), None, objects=examples))
    session.brush.remove_class(2)
    (entry,) = session.project.missing_entries
    assert SparseLabels.of(entry.strokes).pixel_counts == {1: 228}
    assert entry.objects.pixel_counts == {7: 228}


def test_validation_points_answered_with_the_class_become_pending(session):
    points = [ValidationPoint(image_index=0, coordinates=(0, label), stratum=1, true_label=label) for label in (1, 2)]
    sample = ValidationSample(designs=[Design(strata=[Stratum(label=1, pixel_count=16)])], points=points)
    image = ValidatedImage(name="cells", digest="", shape=(4, 4))
    session.project.set_validation_set(ValidationSet(images=[image], sample=sample))
    assert "validation answers (1)" in format_removal_question(session.project, 2)
    session.brush.remove_class(2)
    sample = session.project.validation_set.sample
    assert [point.true_label for point in sample.points] == [1, None]
    assert sample.find_pending_index() == 1
    assert format_removal_question(session.project, 2) == ""


def test_class_of_a_named_object_set_is_not_removed(session, training_image):
    session.analysis_editor.add_set(2, "nuclei")
    with pytest.raises(InputError, match="“nuclei” uses this class"):
        session.brush.remove_class(2)
    session.wait()
    assert training_image.annotation.strokes.pixel_counts == {1: 228, 2: 228}


def test_tracking_of_the_class_stops(session, training_image):
    session.project.update_object_settings(tracking=TrackingSettings(objects=2))
    session.brush.remove_class(2)
    assert session.project.object_settings.tracking is None
