"""Growth and expansion equal naive implementations, for every tiling."""

import heapq
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_woperator.compute import InputError
from napari_woperator.compute.analysis.expansion import expand_objects
from napari_woperator.compute.analysis.growth import grow_objects
from napari_woperator.compute.objects.frames import FrameArray

CASES = {
    "seed": st.integers(0, 1000),
    "shape": st.sampled_from([(1, 17, 23), (4, 9, 11), (1, 1, 30)]),
    "tile_shape": st.sampled_from([(9, 99, 99), (2, 4, 5), (1, 7, 3)]),
    "spacing": st.sampled_from([(1, 1, 1), (3, 1, 1), (2, 1, 2)]),
}


def create_seeds(rng, shape):
    return (rng.integers(1, 6, shape) * (rng.random(shape) < 0.03)).astype(np.uint32)


def run_dijkstra(seeds, costs, spacing):
    labels = np.zeros_like(seeds)
    heap = sorted((0, seeds[index], index) for index in zip(*np.nonzero(seeds), strict=True))
    while heap:
        cost, label, index = heapq.heappop(heap)
        if labels[index]:
            continue
        labels[index] = label
        for step in itertools.product((-1, 0, 1), repeat=3):
            neighbour = tuple(np.add(index, step))
            if min(neighbour) >= 0 and np.less(neighbour, seeds.shape).all() and costs[neighbour] and any(step):
                length = round(5 * np.linalg.norm(np.multiply(step, spacing)))
                heapq.heappush(heap, (cost + length * int(costs[neighbour]), label, neighbour))
    return labels


@settings(max_examples=15, deadline=None, derandomize=True)
@given(**CASES)
def test_growth_equals_dijkstra(force_tile_shape, seed, shape, tile_shape, spacing):
    rng = np.random.default_rng(seed)
    seeds = create_seeds(rng, shape)
    costs = rng.choice(np.array([0, 0, 4, 40, 255], np.uint16), shape)
    actual = np.full(shape, 99, np.uint32)
    with force_tile_shape(tile_shape):
        grow_objects(FrameArray(seeds, "ZYX"), FrameArray(costs, "ZYX"), spacing, FrameArray(actual, "ZYX"), 0, bool)
    np.testing.assert_array_equal(actual, run_dijkstra(seeds, costs, spacing))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(**CASES, distance=st.sampled_from([0.5, 1, 2, 3.5, 5]))
def test_expansion_assigns_the_nearest_object(force_tile_shape, seed, shape, tile_shape, spacing, distance):
    seeds = create_seeds(np.random.default_rng(seed), shape)

    def expand_seeds():
        out = np.full(shape, 99, np.uint32)
        expand_objects(FrameArray(seeds, "ZYX"), distance / np.array(spacing), FrameArray(out, "ZYX"), 1, bool)
        return out

    actual = expand_seeds()
    with force_tile_shape(tile_shape):
        np.testing.assert_array_equal(expand_seeds(), actual)
    for index in np.ndindex(shape):
        distances = np.linalg.norm((np.argwhere(seeds) - index) * spacing, axis=1)
        min_distance = distances.min(initial=np.inf)
        expected_ids = seeds[seeds > 0][distances == min_distance] if min_distance <= distance else [0]
        assert actual[index] in expected_ids


def test_expansion_rejects_an_unbounded_halo():
    frames = FrameArray(np.zeros((4, 4), np.uint32), "YX")
    with pytest.raises(InputError, match="limit is 512"):
        expand_objects(frames, (0, 600, 600), frames, 1, bool)
