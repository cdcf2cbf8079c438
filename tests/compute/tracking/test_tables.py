import numpy as np
import pytest

from napari_woperator.compute import Image, measure_objects
from napari_woperator.compute.tracking.linking import track_objects
from napari_woperator.compute.tracking.tables import add_track_columns, measure_tracks
from tests.compute.tracking.simulation import draw_discs, draw_lineage


def test_measure_tracks_reports_the_lineage_in_real_units():
    objects, image = draw_lineage()
    image = Image(image.data, "TYX", (0.5, 0.5), "micrometer").with_time_step(60)
    table = measure_tracks(track_objects(objects, image), image)
    assert table["parent_track"].tolist() == [0, 0, 1, 1, 4, 4]
    assert table["generation"].tolist() == [0, 0, 1, 1, 2, 2]
    assert table["divides"].tolist() == [True, False, False, True, False, False]
    assert table["duration"].tolist() == [180, 780, 540, 300, 180, 180]
    np.testing.assert_array_equal(table["cycle_time"], [np.nan, np.nan, np.nan, 360, np.nan, np.nan])
    assert [table[name][1] for name in ("path_length", "displacement", "mean_speed")] == pytest.approx([13, 13, 1 / 60])
    assert (table["length_unit"][0], table["time_unit"][0]) == ("µm", "s")


def test_speed_follows_uneven_frame_times():
    objects, image = draw_discs([[(30, x, 6)] for x in (30, 32, 36, 34)])
    image = image.with_frame_times([0, 10, 50, 60])
    tracks = track_objects(objects, image)
    table = add_track_columns(measure_objects(objects, image), tracks, image)
    np.testing.assert_allclose(table["speed"], [np.nan, 0.2, 0.1, 0.2])
    assert table["speed_unit"][0] == "px/s"
    assert [measure_tracks(tracks, image)[name][0] for name in ("path_length", "displacement")] == [8, 4]


def test_subtract_drift_removes_the_common_motion():
    objects, image = draw_discs([[(y, x + 3 * frame, 5) for y in (15, 45) for x in (20, 50, 85)] for frame in range(4)])
    tracks = track_objects(objects, image)
    np.testing.assert_allclose(measure_tracks(tracks, image)["mean_speed"], 3)
    np.testing.assert_allclose(measure_tracks(tracks, image, subtract_drift=True)["mean_speed"], 0)


def test_add_track_columns_matches_rows_by_frame_and_id():
    objects, image = draw_lineage()
    rows = {"frame": np.array([13, 0, 0]), "object": np.array([4, 2, 77])}
    table = add_track_columns(rows, track_objects(objects, image), image)
    assert table["track"].tolist() == [6, 2, 0]
    assert table["parent_track"].tolist() == [4, 0, 0]


def test_tables_of_an_empty_movie_have_no_rows():
    objects, image = draw_discs([[], []])
    tracks = track_objects(objects, image)
    for table in (measure_tracks(tracks, image), add_track_columns(measure_objects(objects, image), tracks, image)):
        assert {len(values) for values in table.values()} == {0}
