"""Tracking in a session: its exports, its layers, and its settings in the operator."""

import numpy as np
import pandas as pd
import pytest

from napari_woperator import io
from napari_woperator.compute import TrackCorrection, TrackingSettings
from napari_woperator.viewer import files
from napari_woperator.viewer.snapshot import create_snapshot
from tests.io.scenes import save_tiff
from tests.viewer.scenes import start_live_training

UNLINK = TrackCorrection("unlink", [(1, 20, 22), (2, 20, 24)])


@pytest.fixture
def tracking_session(viewer, session, tmp_path):
    """A session that tracks the set "discs" of movies/movie.tif, in which one disc moves for four frames."""
    frames, rows, columns = np.indices((4, 48, 64))
    distances = np.hypot(rows - 20, columns - 20 - 2 * frames)
    noise = np.random.default_rng(0).normal(0, 5, distances.shape)
    save_tiff(tmp_path / "movies" / "movie.tif", np.uint8(60 + 120 * (distances < 8) + noise), "TYX")
    files.open_images(session, [tmp_path / "movies" / "movie.tif"])
    session.wait()
    session.brush.layer.data = np.uint8((frames == 0) * np.select([distances < 6, distances > 10], [2, 1]))
    start_live_training(session)
    session.analysis_editor.add_set(1, "background")
    session.analysis_editor.add_set(2, "discs")
    session.object_finder.find_named_sets(viewer.layers["movie segmentation"])
    session.wait()
    session.tracker.start_tracking(viewer.layers["movie discs"])
    session.wait()
    assert session.tracker.require_result().tracks.track_count == 1
    return session


def test_export_waits_for_the_tracks_of_a_new_correction(tracking_session, tmp_path):
    tracking_session.project.set_track_corrections(tracking_session.tracker.training_image, (UNLINK,))
    tracking_session.track_exports.save_track_table(tmp_path / "tracks.csv")
    tracking_session.wait()
    assert tracking_session.error is None
    assert len(pd.read_csv(tmp_path / "tracks.csv")) == 2


def test_tracking_settings_follow_a_renamed_or_removed_set(tracking_session):
    tracking_session.analysis_editor.rename_set("discs", "cells")
    assert tracking_session.operator.tracking == TrackingSettings(objects="cells")
    tracking_session.analysis_editor.remove_set("cells")
    assert tracking_session.operator.tracking is None


def test_track_layers_are_hidden_with_their_movie(viewer, tracking_session):
    layers = [viewer.layers["movie track ids"], viewer.layers["movie tracks"]]
    tracking_session.brush.go_to([viewer.add_image(np.zeros((48, 64), np.uint8))])
    assert not any(layer.visible for layer in layers)
    tracking_session.brush.go_to([viewer.layers["movie"]])
    assert all(layer.visible for layer in layers)


def test_batch_names_the_movies_whose_corrections_it_ignores(tracking_session, tmp_path):
    def run_batch():
        files.apply_to_directory(tracking_session, tmp_path / "movies", tmp_path / "out", io.BatchOptions(resume=True))
        tracking_session.wait()
        return tracking_session.message

    assert "corrections" not in run_batch()
    tracking_session.project.set_track_corrections(tracking_session.tracker.training_image, (UNLINK,))
    assert "no track corrections: save the tracks of “movie”" in run_batch()


@pytest.fixture
def masks_layer(viewer):
    """The masks of a movie without strokes, in which one square rests for four frames."""
    masks = np.zeros((4, 48, 64), np.uint8)
    masks[:, 16:28, 16:28] = 1
    viewer.add_image(100 * masks, name="movie", axis_labels=("t", "y", "x"))
    return viewer.add_labels(masks, name="masks")


def test_tracks_follow_the_undo_of_an_edit_that_preceded_tracking(session, masks_layer):
    masks_layer.paint((1, 40, 50), 2)
    session.tracker.start_tracking(masks_layer)
    session.wait()
    assert len(session.tracker.require_result().object_table["object"]) == 5
    masks_layer.visible = True
    masks_layer.undo()
    session.wait()
    assert len(session.tracker.require_result().object_table["object"]) == 4


def test_export_includes_an_undo_on_hidden_masks(session, masks_layer, tmp_path):
    masks_layer.paint((1, 40, 50), 2)
    session.tracker.start_tracking(masks_layer)
    session.wait()
    assert not masks_layer.visible
    masks_layer.undo()
    session.track_exports.save_object_table(tmp_path / "objects.csv")
    session.wait()
    assert len(pd.read_csv(tmp_path / "objects.csv")) == 4


def test_track_corrections_outlive_a_closed_movie_without_strokes(viewer, session, masks_layer):
    session.tracker.start_tracking(masks_layer)
    session.project.set_track_corrections(session.tracker.training_image, (UNLINK,))
    viewer.layers.remove("movie")
    session.wait()
    assert session.project.is_unsaved
    (entry,) = session.project.save_request.create_project().entries
    assert entry.track_corrections == (UNLINK,)
    (closed_image,) = create_snapshot(session).project.closed_images
    session.project_files.reopen_image(closed_image)
    session.wait()
    assert session.project.active_image.track_corrections == (UNLINK,)
