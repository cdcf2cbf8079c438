import itertools

import dask.array
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from napari_woperator.compute import Cancelled, Image, InputError, measure_objects
from napari_woperator.compute.tracking import assignment, detections
from napari_woperator.compute.tracking.events import EventKind, Events
from napari_woperator.compute.tracking.linking import link_objects, track_objects
from tests.compute.tracking.simulation import compute_link_error, draw_discs, draw_lineage, simulate_movie


@pytest.mark.parametrize(
    ("options", "max_error"),
    [
        ({}, 0.02),
        ({"drift": 25.0}, 0.02),
        ({"shape": (12, 50, 100, 100)}, 0.02),
        ({"cell_count": 3, "division_rate": 0.05}, 0.02),
        ({"cell_count": 160, "speed": 2.0}, 0.04),
        ({"speed": 6.0, "persistence": 0.9, "division_rate": 0}, 0.06),
        ({"frame_times": np.cumsum([1, 1, 1, 1, 12] * 4).tolist()}, 0.04),
    ],
    ids=["default", "drift", "3d", "sparse", "dense", "directed", "uneven"],
)
def test_link_objects_recovers_simulated_links(options, max_error):
    simulation = simulate_movie(**options)
    assert compute_link_error(link_objects(simulation.table, simulation.image).links, simulation.links) < max_error


def test_frame_times_reduce_the_error_of_uneven_movies():
    simulation = simulate_movie(speed=1.0, frame_times=np.cumsum([1, 1, 1, 1, 60] * 4).tolist())
    errors = [
        compute_link_error(link_objects(simulation.table, image).links, simulation.links)
        for image in (simulation.image, Image(simulation.image.data, "TYX"))
    ]
    assert errors[0] < errors[1]


@pytest.mark.parametrize("shape", [(10, 120, 120), (6, 40, 70, 70)])
def test_track_objects_equals_linking_the_table_of_lazy_masks(shape):
    simulation = simulate_movie(shape, 15)
    objects, image = simulation.render()
    tracks = track_objects(dask.array.from_array(objects, chunks=(1, *shape[1:])), image.data)
    np.testing.assert_array_equal(tracks.links, link_objects(measure_objects(objects, image), image).links)
    assert compute_link_error(tracks.links, simulation.links) < 0.05


def test_links_do_not_depend_on_units_gain_row_order_or_chunks(monkeypatch):
    simulation = simulate_movie()
    expected = link_objects(simulation.table, simulation.image).links
    table = {name: values[::-1] for name, values in simulation.table.items()}
    table |= {name: table[name] * 0.01 for name in ("x", "y", "diameter", "length", "width")}
    table["mean_intensity"] = 50 * table["mean_intensity"] + 30_000
    image = Image(simulation.image.data, "TYX", (0.01, 0.01), "micrometer").with_time_step(300)
    monkeypatch.setattr(detections, "_CHUNK_ROW_COUNT", 100)
    np.testing.assert_array_equal(link_objects(table, image).links, expected)


def test_wrong_links_have_low_confidence():
    simulation = simulate_movie(cell_count=160, speed=4.0)
    tracks = link_objects(simulation.table, simulation.image)
    is_wrong = np.array([tuple(link) not in simulation.links for link in tracks.links.tolist()])
    assert is_wrong[tracks.confidences < 0.9].mean() > 5 * is_wrong[tracks.confidences >= 0.9].mean() > 0


def test_divisions_can_be_disabled():
    objects, image = draw_lineage()
    assert track_objects(objects, image).is_division.sum() == 4
    assert not track_objects(objects, image, divisions=False).is_division.any()


def draw_three_cells():
    return draw_discs([[(30, 20 + frame, 7), (30, 70 + frame, 6), (30, 83 + frame, 7)] for frame in range(12)])


def test_gap_is_closed_up_to_max_gap():
    objects, image = draw_three_cells()
    objects[5:7][objects[5:7] == 1] = 0
    assert [4, 1, 7, 1] in track_objects(objects, image).links.tolist()
    assert track_objects(objects, image, max_gap=1).track_count == 4


def test_flickering_object_has_no_track():
    objects, image = draw_three_cells()
    objects[5, 39:46, 22:29] = 9
    tracks = track_objects(objects, image)
    assert tracks.track_count == 3
    assert tracks.track_ids[tracks.object_ids == 9] == 0


@pytest.mark.parametrize("frame_count", [1, 2])
def test_transient_split_makes_no_division_or_track(frame_count):
    objects, image = draw_three_cells()
    half = objects[5 : 5 + frame_count, 31:]
    half[half == 1] = 9
    tracks = track_objects(objects, image)
    assert tracks.track_count == 3
    assert not tracks.is_division.any()


@pytest.mark.parametrize("frame_count", [1, 4])
def test_transient_merge_keeps_both_tracks(frame_count):
    objects, image = draw_three_cells()
    merged = objects[4 : 4 + frame_count]
    merged[merged == 2] = 3
    tracks = track_objects(objects, image)
    np.testing.assert_array_equal(tracks.track_ids, tracks.object_ids)


@settings(max_examples=40, deadline=None)
@given(arrays(np.uint8, st.tuples(st.integers(1, 6), st.integers(1, 5), st.integers(1, 5)), elements=st.integers(0, 6)))
def test_any_masks_give_a_forest_of_forward_links(objects):
    tracks = track_objects(objects, objects, threads=1)
    assert np.all(tracks.links[:, 0] < tracks.links[:, 2])
    assert np.bincount(tracks.target_rows).max(initial=0) <= 1
    assert np.bincount(tracks.source_rows).max(initial=0) <= 2
    assert np.all((tracks.confidences > 0) & (tracks.confidences <= 1))


def test_empty_movie_has_no_links():
    objects = np.zeros((3, 8, 8), np.uint8)
    assert track_objects(objects, objects).links.shape == (0, 4)


@pytest.mark.parametrize("seed", range(5))
def test_select_events_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    sources, targets = np.indices((3, 3)).reshape(2, -1)
    moves = Events.from_rows(EventKind.MOVE, sources, targets + 3, log_odds=rng.uniform(0, 5, 9))
    divisions = Events.from_rows(EventKind.DIVISION, np.arange(3), np.array([3, 4, 5]), np.array([4, 5, 3]), 6.0)
    events = Events.concatenate([moves, divisions])

    def compute_total(indices):
        subset = events.select(np.array(indices))
        rows = [*subset.sources, *subset.targets, *subset.partners[subset.partners >= 0]]
        return subset.log_odds.sum() if len(rows) == len(set(rows)) else -np.inf

    expected = max(compute_total(subset) for size in (1, 2, 3) for subset in itertools.combinations(range(12), size))
    assert compute_total(assignment.select_events(events, np.ones(12))) == pytest.approx(expected)


def test_probabilities_are_exact_without_loops():
    moves = Events.from_rows(EventKind.MOVE, np.array([0, 0, 1]), np.array([2, 3, 3]), log_odds=np.log([2, 3, 5]))
    division = Events.from_rows(EventKind.DIVISION, np.array([0]), np.array([2]), 3, np.log(7))
    total = 1 + 2 + 3 + 5 + 2 * 5 + 7
    expected = np.array([2 + 10, 3, 5 + 10, 7]) / total
    np.testing.assert_allclose(assignment.estimate_probabilities(Events.concatenate([moves, division])), expected)


def test_progress_increases_and_can_cancel():
    objects, image = draw_lineage()
    fractions = []
    track_objects(objects, image, threads=1, progress=fractions.append)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1

    def cancel_linking(fraction):
        if fraction > 0.7:
            raise Cancelled

    with pytest.raises(Cancelled):
        track_objects(objects, image, progress=cancel_linking)


def test_invalid_input_is_rejected():
    objects, image = draw_lineage()
    table = measure_objects(objects, image)
    with pytest.raises(InputError, match="without T"):
        track_objects(objects, Image(image.data, "ZYX"))
    with pytest.raises(InputError, match="TYX or TZYX"):
        track_objects(objects[0], image.data[0])
    with pytest.raises(InputError, match="shape"):
        track_objects(objects[1:], image)
    with pytest.raises(InputError, match="max_gap"):
        track_objects(objects, image, max_gap=-1)
    with pytest.raises(InputError, match="lacks the columns x"):
        link_objects({name: values for name, values in table.items() if name != "x"}, image)
    with pytest.raises(InputError, match="same frame and object"):
        link_objects(table | {"object": 0 * table["object"]}, image)
