import gc
import weakref

import numpy as np
import pytest
from napari.components import ViewerModel

from napari_woperator.compute import Multiscale, TooFewClassesError, train
from napari_woperator.viewer import Session, segment
from napari_woperator.viewer.controllers.inspection import list_point_tests
from napari_woperator.viewer.model.prediction import Prediction, compute_uncertainty
from napari_woperator.viewer.scheduling.task_runner import TaskKind
from tests.viewer.scenes import (
    TrainingBlocker,
    assert_halves,
    get_layer_names,
    get_shapes_by_role,
    make_halves,
    make_strokes,
)


def record_assigned_data(layer):
    """Return a list to which each array that is assigned to `layer.data` will be appended."""
    arrays = []
    layer.events.data.connect(lambda event: arrays.append(event.value))
    return arrays


def test_session_lives_as_long_as_its_viewer():
    def create_session_reference():
        viewer = ViewerModel()
        segment(viewer, viewer.add_image(make_halves()), viewer.add_labels(make_strokes()))
        gc.collect()
        assert Session.of(viewer).operator is not None
        return weakref.ref(Session.of(viewer))

    session_reference = create_session_reference()
    gc.collect()
    assert session_reference() is None


def test_wait_raises_after_timeout_and_can_be_repeated(viewer, live_session, monkeypatch):
    blocker = TrainingBlocker(monkeypatch)
    viewer.layers["strokes"].data = make_strokes(ids=(2, 1))
    with pytest.raises(TimeoutError, match=r"timeout=0\.5 seconds.*TRAIN"):
        live_session.wait(timeout=0.5)
    blocker.release()
    live_session.wait(timeout=240)
    assert_halves(viewer.layers["cells segmentation"].data, (2, 1))


def test_paint_undo_and_redo_retrain(viewer, live_session):
    strokes_layer = viewer.layers["strokes"]
    segmentation_layer = viewer.layers["cells segmentation"]
    for action, expected_classes in [
        (lambda: strokes_layer.paint((5, 5), 3), [1, 2, 3]),
        (strokes_layer.undo, [1, 2]),
        (strokes_layer.redo, [1, 2, 3]),
    ]:
        action()
        live_session.wait()
        assert live_session.operator.classes.tolist() == expected_classes
        expected = train(make_halves(), strokes_layer.data).predict(make_halves())
        np.testing.assert_array_equal(segmentation_layer.data, expected)


def test_new_strokes_layer_follows_a_pixel_size_set_before_the_first_update(viewer, session):
    image_layer = viewer.add_image(make_halves(), name="cells")
    session.auto_selection.select_image()
    session.images.set_pixel_size((image_layer,), [0.5])
    viewer.layers["cells strokes"].data = make_strokes()
    session.train()
    session.wait()
    assert_halves(viewer.layers["cells segmentation"].data)


def test_changing_the_view_does_not_retrain(viewer, live_session):
    operator = live_session.operator
    labels = viewer.layers["cells segmentation"].data
    viewer.layers["strokes"].refresh()
    viewer.scene.camera.zoom *= 4
    live_session.wait()
    assert live_session.operator is operator
    assert viewer.layers["cells segmentation"].data is labels


def test_train_detects_in_place_writes(viewer, live_session):
    image = make_halves(seed=1) // 2
    strokes = make_strokes(ids=(2, 1))
    viewer.layers["cells"].data[:] = image
    viewer.layers["strokes"].data[:] = strokes
    live_session.train()
    live_session.wait()
    assert live_session.operator.with_legend({}, {}).digest == train(image, strokes).digest


def test_erasing_a_class_outdates_results_until_undo(viewer, live_session):
    viewer.layers["strokes"].fill((50, 72), 0)
    live_session.wait()
    assert isinstance(live_session.error, TooFewClassesError)
    assert live_session.is_outdated
    assert get_layer_names(viewer) == ["cells", "cells segmentation (outdated)", "cells window (outdated)", "strokes"]
    viewer.layers["strokes"].undo()
    live_session.wait()
    assert not live_session.is_outdated
    assert get_layer_names(viewer) == ["cells", "cells segmentation", "cells window", "strokes"]


def test_changes_only_outdate_results_outside_live_mode(viewer, live_session):
    live_session.set_live(False)
    operator = live_session.operator
    live_session.project.update_settings(method=Multiscale(capacity=0.5))
    live_session.wait()
    assert live_session.operator is operator
    assert "cells segmentation (outdated)" in get_layer_names(viewer)
    live_session.set_live(True)
    live_session.wait()
    assert live_session.operator.method.capacity == 0.5


@pytest.mark.parametrize("edit", ["paint", "write", "replace"])
def test_edited_result_is_never_overwritten(viewer, live_session, edit):
    layer = viewer.layers["cells segmentation"]
    if edit == "paint":
        layer.paint((5, 5), 9)
    elif edit == "write":
        layer.data[5, 5] = 9
    else:
        layer.data = np.full((96, 96), 9, np.uint8)
    edited_labels = layer.data.copy()
    viewer.layers["strokes"].paint((90, 5), 1)
    live_session.wait()
    assert layer.name == "cells segmentation (edited)"
    np.testing.assert_array_equal(layer.data, edited_labels)
    assert_halves(viewer.layers["cells segmentation"].data)


def test_result_of_superseded_training_is_discarded(viewer, live_session, monkeypatch):
    blocker = TrainingBlocker(monkeypatch, cancellable=False)
    displayed = record_assigned_data(viewer.layers["cells segmentation"])
    viewer.layers["strokes"].paint((5, 5), 3)

    def replace_strokes_during_training():
        if live_session.tasks.is_running(TaskKind.TRAIN):
            live_session.changed.disconnect(replace_strokes_during_training)
            blocker.started.wait()
            viewer.layers["strokes"].data = make_strokes(ids=(2, 1))
            blocker.release()

    live_session.changed.connect(replace_strokes_during_training)
    live_session.wait()
    assert len(displayed) == 1
    assert_halves(displayed[0], (2, 1))


def test_replacing_image_data_retrains_or_reports_the_shapes(viewer, live_session):
    viewer.layers["cells"].data = make_halves()[:, ::-1].copy()
    live_session.wait()
    assert_halves(live_session.operator.predict(make_halves()), (2, 1))
    viewer.layers["cells"].data = make_halves(64)
    live_session.wait()
    assert "(96, 96)" in live_session.message
    assert "(64, 64)" in live_session.message
    assert "cells segmentation (outdated)" in get_layer_names(viewer)


def test_strokes_on_several_images_train_one_operator(viewer, live_session):
    other_layer = viewer.add_image(make_halves(seed=1), name="other")
    operator = live_session.operator
    live_session.brush.switch_image(1)
    live_session.wait()
    assert live_session.operator is operator
    visible_names = [layer.name for layer in viewer.layers if layer.visible]
    assert visible_names == ["other", "other segmentation", "other window", "other strokes"]

    viewer.layers["other strokes"].paint((5, 90), 3)
    live_session.wait()
    expected = train([make_halves(), other_layer.data], [make_strokes(), viewer.layers["other strokes"].data])
    assert live_session.operator.with_legend({}, {}).digest == expected.digest
    assert "cells segmentation (outdated)" in get_layer_names(viewer)
    live_session.brush.switch_image(1)
    live_session.wait()
    np.testing.assert_array_equal(viewer.layers["cells segmentation"].data, expected.predict(make_halves()))
    assert viewer.layers.selection.active is viewer.layers[-1] is viewer.layers["strokes"]


def test_strokes_of_a_deleted_image_are_not_assigned_to_another(viewer, live_session):
    viewer.add_image(make_halves(seed=1), name="other")
    viewer.layers.remove("cells")
    viewer.layers.selection.active = viewer.layers["strokes"]
    live_session.auto_selection.select_image()
    live_session.wait()
    assert live_session.brush.layer.name == "other strokes"
    np.testing.assert_array_equal(viewer.layers["strokes"].data, make_strokes())
    assert "cells segmentation (outdated)" in get_layer_names(viewer)


def test_names_and_colours_propagate_to_the_operator_and_all_layers(viewer, live_session):
    model = live_session.operator.model
    strokes_layer = viewer.layers["strokes"]
    segmentation_layer = viewer.layers["cells segmentation"]
    live_session.brush.rename_class(2, "bright")
    live_session.brush.recolour_class(2, "#ff0000")
    live_session.wait()
    assert live_session.operator.model is model
    assert live_session.operator.names[2] == "bright"
    assert live_session.operator.colours[2] == "#ff0000"
    for layer in (strokes_layer, segmentation_layer):
        assert layer.get_color(2).tolist() == [1, 0, 0, 1]
    strokes_layer.new_colormap(seed=3)
    live_session.wait()
    np.testing.assert_array_equal(strokes_layer.get_color(1), segmentation_layer.get_color(1))


def test_removing_a_class_can_be_undone(viewer, live_session):
    live_session.brush.remove_class(2)
    live_session.wait()
    assert live_session.project.class_table.ids == [1]
    np.testing.assert_array_equal(viewer.layers["strokes"].data, make_strokes(ids=(1, 0)))
    viewer.layers["strokes"].undo()
    live_session.wait()
    assert live_session.project.class_table.ids == [1, 2]


def test_visible_pixels_are_segmented_first(viewer, live_session):
    displayed = record_assigned_data(viewer.layers["cells segmentation"])
    viewer.scene.camera.center = (48, 48)
    viewer.scene.camera.zoom = 40
    viewer.layers["strokes"].paint((5, 5), 1)
    live_session.wait()
    partial_labels, full_labels = displayed
    assert partial_labels[41:56, 39:58].all()
    assert np.count_nonzero(partial_labels) < 500
    np.testing.assert_array_equal(partial_labels[partial_labels > 0], full_labels[partial_labels > 0])
    assert full_labels.all()


def test_probability_map_follows_the_selected_class(viewer, live_session):
    probabilities = live_session.operator.predict_proba(make_halves())
    live_session.show_map("probability")
    live_session.show_map("uncertainty")
    for class_id in (1, 2):
        live_session.brush.select_class(class_id)
        live_session.wait()
        layer = viewer.layers[f"cells probability of class {class_id}"]
        np.testing.assert_array_equal(layer.data, probabilities[..., class_id - 1])
    margin = np.abs(probabilities[..., 0] - probabilities[..., 1])
    np.testing.assert_allclose(viewer.layers["cells uncertainty"].data, 1 - margin, atol=1e-6)
    live_session.brush.rename_class(2, "bright")
    live_session.wait()
    assert layer.name == "cells probability of bright"
    live_session.show_map("probability", False)
    assert get_layer_names(viewer) == ["cells", "cells segmentation", "cells window", "cells uncertainty", "strokes"]


def test_uncertainty_compares_the_two_largest_probabilities():
    probabilities = np.array([[0.1, 0.45, 0.45], [0.2, 0.7, 0.1], [0, 0, 1], [0, 0, 0]], np.float32)
    np.testing.assert_allclose(compute_uncertainty(probabilities), [1, 0.5, 0, 0], atol=1e-6)


def test_uncertain_regions_are_visited_in_descending_order(viewer, live_session, monkeypatch):
    probabilities = np.zeros((96, 96, 2), np.float32) + np.float32([1, 0])
    probabilities[73:88, 3:18] = (0.5, 0.5)
    probabilities[3:18, 43:58] = (0.6, 0.4)
    probabilities[50, 50] = (0.5, 0.5)
    monkeypatch.setattr(Prediction, "predict_probabilities", lambda *_: probabilities)
    for expected_centre in [(80, 10), (10, 50)]:
        live_session.uncertainty.show_next_peak()
        live_session.wait()
        assert viewer.scene.camera.center[-2:] == expected_centre


def test_accuracy_is_invalidated_by_a_stroke(viewer, live_session):
    live_session.estimate_accuracy()
    live_session.wait()
    recall = live_session.accuracy.evaluation.recall
    assert min(recall[1], recall[2]) > 0.95
    viewer.layers["strokes"].paint((5, 5), 1)
    live_session.wait()
    assert live_session.accuracy.evaluation is None


def test_explanation_draws_the_deciding_window_on_the_pixel(viewer, live_session):
    live_session.explainer.select_position((20, 80))
    live_session.wait()
    explanation = live_session.explainer.explanation
    assert explanation.label == 2
    window_layer = viewer.layers["cells window"]
    best_index = np.argmax([vote.margin for vote in explanation.votes])
    assert set(window_layer.features.query("role == 'on image'")["window"]) == {1 + best_index}
    points = live_session.operator.windows[best_index].points
    for square, point in zip(get_shapes_by_role(window_layer, "on image"), points, strict=True):
        assert (square.mean(axis=0) - (20, 80)).tolist() == list(point.offset[1:])
        assert np.ptp(square, axis=0).tolist() == [point.size] * 2


def test_point_test_map_is_shown_until_the_operator_changes(viewer, live_session):
    point_test = list_point_tests(live_session.operator, 0, None)[0]
    live_session.preview.show_point_test(point_test)
    live_session.wait()
    expected = live_session.operator.where(make_halves(), point_test.window, point_test.point, point_test.value)[..., 0]
    assert 0 < expected.mean() < 1
    np.testing.assert_array_equal(viewer.layers[f"cells where: {point_test.description}"].data, expected)
    viewer.layers["strokes"].paint((5, 5), 1)
    live_session.wait()
    assert not any("where" in name for name in get_layer_names(viewer))


def test_apply_reports_a_channel_mismatch_and_adapts_to_the_pixel_size(viewer, live_session):
    live_session.apply(viewer.add_image(np.stack([make_halves()] * 5), name="five"), "CYX")
    live_session.wait()
    assert {"1", "5"} <= set(live_session.message.replace(",", " ").replace(".", " ").split())
    assert "five segmentation" not in get_layer_names(viewer)

    viewer.layers.remove("five")
    live_session.images.set_pixel_size((viewer.layers["cells"],), [0.5])
    live_session.wait()
    assert live_session.operator.spacing == (0.5, 0.5)
    assert live_session.operator.unit == "micrometer"
    upsampled = make_halves().repeat(3, 0).repeat(3, 1)
    live_session.apply(viewer.add_image(upsampled, name="upsampled", scale=(167, 167), units="nm"))
    live_session.wait()
    assert live_session.message == ""
    assert_halves(viewer.layers["upsampled segmentation"].data)


def test_window_is_drawn_at_true_scale_for_another_pixel_size(viewer, live_session):
    live_session.images.set_pixel_size((viewer.layers["cells"],), [0.5])
    live_session.wait()
    upsampled = make_halves().repeat(2, 0).repeat(2, 1)
    live_session.brush.go_to([viewer.add_image(upsampled, name="upsampled", scale=(250, 250), units="nm")])
    live_session.wait()
    columns = ["size", "dy", "dx"]
    original_points = viewer.layers["cells window"].features.query("role == 'point'")
    upsampled_points = viewer.layers["upsampled window"].features.query("role == 'point'")
    np.testing.assert_array_equal(upsampled_points[columns], 2 * original_points[columns])


def test_out_of_distribution_warning_lasts_while_its_image_is_active(viewer, live_session):
    smooth_image = np.sin(np.arange(200) / 6)[:, None] * np.cos(np.arange(200) / 5) * 60 + 120
    live_session.brush.go_to([viewer.add_image(smooth_image, name="blurred")])
    live_session.wait()
    assert live_session.message.startswith("“blurred”: The image is unlike the training images")
    live_session.brush.go_to([viewer.layers["cells"]])
    live_session.wait()
    assert live_session.message == ""


def test_segmentation_added_after_the_window_is_inserted_below_it(viewer, live_session):
    viewer.layers.remove("cells segmentation")
    live_session.apply(viewer.layers["cells"])
    live_session.wait()
    names = get_layer_names(viewer)
    assert names.index("cells segmentation") < names.index("cells window")


def test_apply_runs_a_2d_operator_over_a_stack(viewer, live_session):
    live_session.apply(viewer.add_image(np.stack([make_halves(seed=seed) for seed in range(6)]), name="stack"))
    live_session.wait()
    assert viewer.layers["stack segmentation"].data.shape == (6, 96, 96)
    assert_halves(viewer.layers["stack segmentation"].data)
