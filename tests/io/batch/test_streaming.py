"""Images that are too large for memory."""

import subprocess
import sys
import tracemalloc
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_woperator.compute.runtime import memory_limits
from napari_woperator.io import BatchOptions, read_image, run_batch
from napari_woperator.io.formats import lazy_array, raw_image
from tests.io.batch.helpers import get_statuses
from tests.io.scenes import (
    SPECIAL_CHARACTERS,
    create_scene,
    list_outputs,
    save_ome_zarr,
    save_tiff,
    train_cached_operator,
)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(("format", "probability_axes"), [("tiff", "TZCYX"), ("auto", "TCZYX")])
def test_stack_outputs_equal_predictions(tmp_path, request, is_streamed, format, probability_axes):
    stack, _, _ = create_scene((2, 3, 40, 50))
    path = save_ome_zarr(tmp_path / "a.ome.zarr", stack, "TZYX", {"t": 1, "z": 2, "y": 0.5, "x": 0.5})
    if is_streamed:
        request.getfixturevalue("small_memory_limit")
    operator = train_cached_operator()

    (outcome,) = run_batch(operator, path, tmp_path / "out", BatchOptions(format, probabilities=True))

    assert (outcome.status, outcome.messages) == ("done", ())
    labels, probabilities = map(read_image, outcome.outputs)
    assert (labels.axes, probabilities.axes) == ("TZYX", probability_axes)
    assert labels.spacing == probabilities.spacing == (2, 0.5, 0.5)
    np.testing.assert_array_equal(labels.data, operator.predict(stack, axes="TZYX"))
    expected = operator.predict_proba(stack, axes="TZYX")
    np.testing.assert_array_equal(np.moveaxis(probabilities.data, probability_axes.index("C"), -1), expected)
    assert len(list_outputs(tmp_path / "out")) == 2
    if format == "auto":
        metadata = pytest.importorskip("ngff_zarr").from_ome_zarr(outcome.outputs[1], validate=True).metadata
        channels = [(channel.label, channel.color) for channel in metadata.omero.channels]
        assert channels == [(SPECIAL_CHARACTERS, "102030"), ("cell", "FF8800")]


@pytest.mark.slow
def test_peak_memory_is_independent_of_frame_count(tmp_path, monkeypatch):
    monkeypatch.setattr(memory_limits, "MAX_IN_MEMORY_BYTES", 2**19)
    monkeypatch.setattr(lazy_array, "CACHE_BYTES", 2**19)
    plane = create_scene((256, 256))[0].astype(np.float64)
    peak_bytes = {}
    for frame_count in (2, 20, 60):  # the first run only imports modules
        path = save_tiff(tmp_path / f"{frame_count}.tif", np.broadcast_to(plane, (frame_count, 256, 256)), "TYX")
        tracemalloc.start()
        outcomes = run_batch(train_cached_operator(), path, tmp_path / "out", BatchOptions(threads=1))
        _, peak_bytes[frame_count] = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert get_statuses(outcomes) == ["done"]
    assert peak_bytes[60] - peak_bytes[20] < 40 * plane.nbytes / 4


@pytest.mark.slow
def test_streaming_imports_neither_dask_nor_tracking_libraries(tmp_path):
    """Importing these takes a tenth of the time of segmenting 400 million pixels."""
    script = """
import sys
from napari_woperator import compute, io
from napari_woperator.compute.runtime import memory_limits

memory_limits.MAX_IN_MEMORY_BYTES = 2000
(outcome,) = io.run_batch(compute.load("a.wop"), "a.ome.zarr", "out")
print(outcome.status, *sys.modules)
"""
    train_cached_operator().save(tmp_path / "a.wop")
    save_ome_zarr(tmp_path / "a.ome.zarr", create_scene()[0], "YX")
    status, *module_names = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert status == "done"
    assert not {"dask", "scipy.optimize", "scipy.sparse", "scipy.spatial"} & set(module_names)


def test_corrupt_chunk_leaves_no_partial_output(tmp_path, small_memory_limit):
    store_path = save_ome_zarr(tmp_path / "a.zarr", create_scene((30, 40, 50))[0], "TYX")
    chunk_path = max((path for path in store_path.rglob("0") if path.is_file()), key=str)
    chunk_path.write_bytes(b"corrupt")
    assert get_statuses(run_batch(train_cached_operator(), store_path, tmp_path / "out")) == ["failed"]
    assert list_outputs(tmp_path / "out") == []


@pytest.mark.parametrize(("cache_bytes", "is_cached"), [(200, True), (199, False)])
def test_lazy_array_copy_caches_only_blocks_that_fit(cache_bytes, is_cached):
    array = np.zeros((10, 20), np.uint8)
    lazy = lazy_array.LazyArray(lambda: nullcontext(SimpleNamespace(data=array)), (10, 20), (10, 10), array.dtype)
    lazy = lazy.copy_with_cache(cache_bytes)
    assert not lazy[:, :].any()
    array[:] = 1
    assert lazy[:, :10].any() != is_cached


@given(st.data())
def test_lazy_array_slicing_matches_numpy(data):
    array = np.arange(3 * 11 * 13).reshape(3, 11, 13)
    lazy = lazy_array.LazyArray(
        lambda: nullcontext(raw_image.RawImage(array, "ZYX")), array.shape, (1, 4, 5), array.dtype
    )
    bounds = st.none() | st.integers(0, 15)
    steps = st.none() | st.integers(1, 4)
    box = tuple(data.draw(st.builds(slice, bounds, bounds, steps)) for _ in range(3))
    np.testing.assert_array_equal(lazy[box], array[box])
