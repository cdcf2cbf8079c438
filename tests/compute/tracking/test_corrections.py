import numpy as np
import pytest

from napari_woperator.compute import InputError
from napari_woperator.compute.tracking.corrections import TrackCorrection
from napari_woperator.compute.tracking.linking import track_objects
from tests.compute.tracking.simulation import draw_discs, draw_lineage

SWAP = TrackCorrection("link", [(2, 20, 30), (3, 40, 30)])


def track_two_cells(*corrections):
    return track_objects(*draw_discs([[(20, 30, 7), (40, 30, 7)]] * 6), corrections=corrections)


def test_link_is_forced_and_its_neighbours_are_reassigned():
    tracks = track_two_cells(SWAP)
    is_corrected = tracks.links[:, 0] == 2
    assert tracks.links[is_corrected].tolist()[0] == [2, 1, 3, 2]
    assert [2, 2, 3, 2] not in tracks.links.tolist()
    assert tracks.confidences[is_corrected][0] == 1


def test_unlink_ends_the_track():
    tracks = track_two_cells(TrackCorrection("unlink", [(3, 20, 30), (2, 20, 30)]))
    assert tracks.track_ids[tracks.object_ids == 1].tolist() == [1, 1, 1, 3, 3, 3]


def test_division_is_forced():
    tracks = track_two_cells(TrackCorrection("division", [(2, 20, 30), (3, 20, 30), (3, 40, 30)]))
    assert tracks.parent_ids.tolist() == [0, 0, 0, 1, 1]


def test_unlinking_a_daughter_removes_the_division():
    tracks = track_objects(*draw_lineage(), corrections=[TrackCorrection("unlink", [(3, 40, 30), (4, 33, 30)])])
    assert tracks.links[tracks.is_division, 0].tolist() == [9, 9]


def test_later_correction_overrides_an_earlier_one():
    unlink = TrackCorrection("unlink", SWAP.points)
    np.testing.assert_array_equal(track_two_cells(SWAP, unlink).links, track_two_cells().links)
    assert [2, 1, 3, 2] in track_two_cells(unlink, SWAP).links.tolist()


def test_correction_survives_other_ids_and_outlines():
    objects, image = draw_discs([[(44, 30, 3.5), (16, 30, 3.5)]] * 6)  # neither point lies on an object
    assert [2, 2, 3, 1] in track_objects(objects, image, corrections=[SWAP]).links.tolist()


@pytest.mark.parametrize("point", [(3, 30, 100), (3, 30, 500), (50, 20, 30)])
def test_correction_without_an_object_is_reported(point):
    correction = TrackCorrection("link", [(2, 20, 30), point])
    tracks = track_two_cells(correction)
    assert tracks.unresolved_corrections == (correction,)
    assert tracks.track_count == 2


@pytest.mark.parametrize(
    ("kind", "points", "message"),
    [
        ("join", SWAP.points, "kind"),
        ("division", SWAP.points, "3 points"),
        ("link", [(1, 2, 3), (1, 5, 6)], "earlier frame"),
        ("link", [(1, -2, 3), (2, 5, 6)], "non-negative"),
        ("link", [(1, 0, 2, 3), (2, 0, 5, 6)], "2 coordinates"),
    ],
)
def test_invalid_correction_is_rejected(kind, points, message):
    with pytest.raises(InputError, match=message):
        track_two_cells(TrackCorrection(kind, points))
