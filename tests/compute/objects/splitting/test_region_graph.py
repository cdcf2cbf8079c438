"""Stitching the graphs of tiles."""

import tracemalloc

import numpy as np
from scipy import ndimage

from napari_woperator.compute import Image
from napari_woperator.compute.data.boxes import get_full_box, split_box
from napari_woperator.compute.objects.scores import create_mask_scores
from napari_woperator.compute.objects.splitting import region_graph
from napari_woperator.compute.objects.splitting.height_map import HeightMap
from napari_woperator.compute.objects.splitting.parameters import STROKE_WATERSHED_PARAMETERS
from napari_woperator.compute.objects.splitting.region_merging import merge_fragments
from napari_woperator.compute.objects.splitting.watershed import run_watershed

HEIGHT_MAP = HeightMap(STROKE_WATERSHED_PARAMETERS, (np.inf, 1.0, 1.0), (1.0, 1.0, 1.0))


def segment_tiles(tile_size):
    """Return the index and the graph of each tile of a random mask."""
    mask = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(1, 200, 200)), 8) > 0
    scores = Image(create_mask_scores(mask, 1)[(slice(None),) * 4], "ZYXC")
    boxes = split_box(get_full_box(mask.shape), (1, tile_size, tile_size))
    return [(index, run_watershed(scores, HEIGHT_MAP, 0, box)[1]) for index, box in enumerate(boxes)]


def build_graph(tiles):
    graph = region_graph.RegionAdjacencyGraph()
    for index, tile in tiles:
        graph.add_tile(index, tile)
    return graph


def test_objects_do_not_depend_on_the_order_or_batching_of_tiles(monkeypatch):
    tiles = segment_tiles(23)
    expected = merge_fragments(build_graph(tiles), HEIGHT_MAP)
    assert expected.objects.tolist() == merge_fragments(build_graph(segment_tiles(200)), HEIGHT_MAP).objects.tolist()
    monkeypatch.setattr(region_graph, "_MIN_PENDING_RECORD_COUNT", 1)
    shuffled_tiles = [tiles[index] for index in np.random.default_rng(0).permutation(len(tiles))]
    actual = merge_fragments(build_graph(shuffled_tiles), HEIGHT_MAP)
    assert actual.objects.tolist() == expected.objects.tolist()
    np.testing.assert_array_equal(np.concatenate(actual.object_ids), np.concatenate(expected.object_ids))


def test_graph_does_not_retain_the_faces_and_fragments_of_small_tiles(monkeypatch):
    monkeypatch.setattr(region_graph, "_MIN_PENDING_RECORD_COUNT", 256)
    tiles = segment_tiles(10)
    build_graph(tiles)  # compiles the kernels
    tracemalloc.start()
    build_graph(tiles).stitch_tiles()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < sum(array.nbytes for _, tile in tiles for array in tile) / 2
