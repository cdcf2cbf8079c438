import numpy as np
import pytest
import tifffile

from napari_woperator.compute import Image, InputError
from napari_woperator.compute.tracking.linking import track_objects
from napari_woperator.io import write_ctc, write_geff
from tests.compute.tracking.simulation import draw_lineage, simulate_movie


@pytest.fixture(params=["2d", "3d"])
def movie(request):
    """Objects, image and tracks, with divisions; in 2D also with a gap."""
    if request.param == "3d":
        objects, image = simulate_movie((8, 40, 60, 60), 12, division_rate=0.1).render()
    else:
        objects, image = draw_lineage()
        objects[6][objects[6] == 2] = 0
    tracks = track_objects(objects, image)
    assert tracks.is_division.any()
    assert request.param == "3d" or [5, 2, 7, 2] in tracks.links.tolist()
    return objects, image, tracks


def test_traccuracy_reads_the_ctc_export(movie, tmp_path):
    loaders = pytest.importorskip("traccuracy.loaders")
    objects, image, tracks = movie
    write_ctc(tmp_path / "01_RES", tracks, objects, image)
    loaded = loaders.load_ctc_data(str(tmp_path / "01_RES"))

    def get_object(node):
        attributes = loaded.graph.nodes[node]
        frame = attributes["t"]
        (object_id,) = np.unique(objects[frame][loaded.segmentation[frame] == attributes["segmentation_id"]])
        return [frame, object_id]

    assert sorted(get_object(source) + get_object(target) for source, target in loaded.graph.edges) == sorted(
        tracks.links.tolist()
    )
    assert tifffile.imread(tmp_path / "01_RES/mask000.tif").dtype == np.uint16


def test_geff_and_traccuracy_read_the_geff_export(movie, tmp_path):
    geff = pytest.importorskip("geff")
    loaders = pytest.importorskip("traccuracy.loaders")
    _, image, tracks = movie
    image = Image(image.data, image.axes, (0.5,) * (len(image.axes) - 1), "micrometer").with_time_step(60)
    path = tmp_path / "tracks.geff"
    write_geff(path, tracks, image)
    graph, metadata = geff.read(path, backend="networkx")
    links = [[graph.nodes[node][name] for node in edge for name in ("t", "object")] for edge in graph.edges]
    assert sorted(links) == sorted(tracks.links.tolist())
    assert graph.nodes[3]["x"] == 0.5 * tracks.positions[3, -1]
    assert all(node["time_s"] == 60 * node["t"] for node in graph.nodes.values())
    assert metadata.axes[-1].unit == "micrometer"
    assert len(loaders.load_geff_data(str(path)).get_divisions()) == tracks.is_division.sum() // 2


def test_export_replaces_only_an_earlier_export(tmp_path):
    objects, image = draw_lineage()
    write_ctc(tmp_path / "result", track_objects(objects, image), objects, image)
    empty = np.zeros((2, 8, 8), np.uint8)
    tracks = track_objects(empty, empty)
    write_ctc(tmp_path / "result", tracks, empty, Image(empty, "TYX"))
    names = ["mask000.tif", "mask001.tif", "res_track.txt"]
    assert sorted(path.name for path in (tmp_path / "result").iterdir()) == names
    for _ in range(2):
        write_geff(tmp_path / "tracks.geff", tracks, Image(empty, "TYX"))
    with pytest.raises(InputError, match="not an earlier export"):
        write_geff(tmp_path / "result", tracks, image)
