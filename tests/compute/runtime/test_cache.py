import gc
import weakref

import numpy as np
import pytest

from napari_woperator.compute import Cache, Image, train
from napari_woperator.compute.features.extraction import BlockFeatures
from napari_woperator.compute.runtime import cache as cache_module
from tests.scenes import METHODS, draw_row_strokes, make_blobs


@pytest.fixture
def two_entry_limit(monkeypatch):
    queue = cache_module._EvictionQueue(2 * cache_module.ENTRY_OVERHEAD_BYTES)
    monkeypatch.setattr(cache_module, "_eviction_queue", queue)


@pytest.mark.parametrize("is_rgb", [False, True])
@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_cache_does_not_change_results(method, is_rgb):
    pixels, truth = make_blobs((420, 500))
    if is_rgb:
        pixels = np.dstack([pixels, pixels // 2, 255 - pixels])
    image = Image(pixels, "YXS" if is_rgb else "YX", cache=Cache.create())
    three_class_truth = np.where(np.arange(500) > 400, 3, truth)
    for labels in (
        draw_row_strokes(truth, 200),
        draw_row_strokes(truth, 100),
        draw_row_strokes(three_class_truth, 100),
    ):
        uncached = train(pixels, labels, method=method)
        cached = train(image, labels, method=method)
        assert cached.digest == uncached.digest
        np.testing.assert_array_equal(cached.predict_proba(image), uncached.predict_proba(pixels))


def test_additional_stroke_reuses_cached_features(monkeypatch):
    pixels, truth = make_blobs((256, 256))
    image = Image(pixels, "YX", cache=Cache.create())
    labels = draw_row_strokes(truth, 64)
    train(image, labels).predict(image)
    labels[100, 50:80] = truth[100, 50:80]
    monkeypatch.delattr(BlockFeatures, "__init__")
    assert np.mean(train(image, labels).predict(image) == truth) > 0.97


def test_acquired_value_is_exclusive():
    cache = Cache.create()
    with cache.acquire("a", list) as outer_value, cache.acquire("a", list) as inner_value:
        assert outer_value is not inner_value
    assert cache.get_or_compute("a", list) is outer_value


@pytest.mark.usefixtures("two_entry_limit")
def test_least_recently_used_entry_of_all_caches_is_evicted():
    first_cache = Cache.create()
    second_cache = Cache.create()
    value = first_cache.get_or_compute("a", list)
    second_cache.get_or_compute("b", lambda: "original")
    first_cache.get_or_compute("a", list)
    second_cache.get_or_compute("c", list)
    assert first_cache.get_or_compute("a", list) is value
    assert second_cache.get_or_compute("b", lambda: "recomputed") == "recomputed"


@pytest.mark.usefixtures("two_entry_limit")
def test_value_above_limit_is_not_stored():
    cache = Cache.create()
    cache.get_or_compute("a", lambda: np.zeros(2 * cache_module.ENTRY_OVERHEAD_BYTES, np.uint8))
    assert cache.get_or_compute("a", lambda: "recomputed") == "recomputed"


@pytest.mark.usefixtures("two_entry_limit")
def test_unreferenced_cache_releases_its_values_and_its_part_of_the_limit():
    retained_cache = Cache.create()
    retained_value = retained_cache.get_or_compute("a", list)
    dropped_cache = Cache.create()
    value_reference = weakref.ref(dropped_cache.get_or_compute(dropped_cache.key, set))  # the key forms a cycle
    del dropped_cache
    gc.collect()
    assert value_reference() is None
    retained_cache.get_or_compute("b", list)
    assert retained_cache.get_or_compute("a", list) is retained_value
