import pickle

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_woperator.compute import Cancelled, Multiscale, train
from napari_woperator.compute.inference import predictor
from tests.scenes import METHODS, draw_row_strokes, make_blobs

CASES = {
    **{name: (method, (521, 603)) for name, method in METHODS.items()},
    **{f"{name} 3D": (method, (30, 45, 67)) for name, method in METHODS.items()},
    **{f"smoothing {sigma}": (Multiscale(smoothing=sigma), (521, 603)) for sigma in (0, 2, 16)},
    "smoothing 8 3D": (Multiscale(smoothing=8), (36, 45, 67)),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    """An operator, an image with so much noise that every feature is used, and its probabilities as a single tile."""
    method, shape = CASES[request.param]
    image, truth = make_blobs(shape, class_count=3, noise=60)
    operator = train(image, draw_row_strokes(truth, 40), method=method)
    return operator, image, operator.predict_proba(image, threads=1)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(predictor, "MAX_TILE_PIXELS", 20_000)
    monkeypatch.setattr(predictor, "MAX_TILE_VOXELS", 20_000)


@settings(max_examples=12)
@given(data=st.data())
def test_region_equals_slice_of_full_result(case, data):
    operator, image, expected = case
    starts = [data.draw(st.integers(0, size - 1)) for size in image.shape]
    region = tuple(slice(start, start + data.draw(st.integers(0, 70))) for start in starts)
    np.testing.assert_array_equal(operator.predict_proba(image, region=region), expected[region])


def test_pixels_outside_halo_have_no_effect(case):
    operator, _, _ = case
    model = operator.model
    halo = np.array(model.halo)
    shape = 2 * halo + [1, 64, 64]
    block = np.random.default_rng(0).normal(0, 0.3, (1, *shape)).astype(np.float32)
    for shift in (0, 1, 15, 16, 31):
        position = np.add(halo, [0, shift, 31 - shift])
        interior = tuple(slice(index, index + 1) for index in position)
        outer = [slice(index - margin, index + 1 + margin) for index, margin in zip(position, halo, strict=True)]
        modified_block = np.full_like(block, 64)
        modified_block[0, *outer] = block[0, *outer]
        expected = model.predict_probabilities(block, interior)
        np.testing.assert_array_equal(model.predict_probabilities(modified_block, interior), expected)


@pytest.mark.usefixtures("small_tiles")
def test_result_is_independent_of_tiles_threads_stores_and_chunks(case):
    operator, image, expected_probabilities = case
    np.testing.assert_array_equal(operator.predict_proba(image, threads=8), expected_probabilities)
    labels = operator.predict(image)
    out = zarr.zeros(image.shape, chunks=(23, 23, 23) if image.ndim == 3 else (100, 130), dtype="u1")
    assert operator.predict(zarr.array(image), out=out) is out
    np.testing.assert_array_equal(out[:], labels)
    for chunks in (-1, (7, 300, 41)[-image.ndim :]):
        np.testing.assert_array_equal(operator.predict(da.from_array(image, chunks)).compute(), labels)


def test_probabilities_sum_to_one_and_agree_with_labels(case):
    operator, image, probabilities = case
    assert probabilities.shape == (*image.shape, 3)
    assert probabilities.dtype == np.float32
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=-1), 1, atol=1e-5)
    class_indices = operator.predict(image).astype(int) - 1
    label_probabilities = np.take_along_axis(probabilities, class_indices[..., None], axis=-1)[..., 0]
    np.testing.assert_allclose(label_probabilities, probabilities.max(axis=-1), atol=1e-6)


def test_dask_input_is_read_only_on_compute(scene, operator):
    read_shapes = []

    def record_read(block):
        read_shapes.append(block.shape)
        return block

    lazy_image = da.from_array(scene.image, 64).map_blocks(record_read, meta=scene.image[:0, :0])
    labels = operator.predict(lazy_image)
    probabilities = operator.predict_proba(lazy_image, region=np.s_[10:90, 33:])
    assert isinstance(labels, da.Array)
    assert not read_shapes
    np.testing.assert_array_equal(labels.compute(), operator.predict(scene.image))
    np.testing.assert_array_equal(probabilities.compute(), operator.predict_proba(scene.image)[10:90, 33:])


def test_dask_result_preserves_frame_and_channel_order():
    image, truth = make_blobs((3, 50, 60), sigma=(0, 5, 5))
    data = np.stack([image, image // 2 + 9], axis=1)
    operator = train(data, draw_row_strokes(truth), axes="TCYX")
    lazy_labels = operator.predict(da.from_array(data, (2, 1, 20, 33)), region=np.s_[1:, 5:])
    np.testing.assert_array_equal(lazy_labels.compute(), operator.predict(data)[1:, 5:])


@pytest.mark.usefixtures("small_tiles")
def test_cancellation_stops_before_next_tile(operator):
    image, _ = make_blobs((900, 900))
    out = np.zeros_like(image)

    def cancel_after_start(fraction):
        if fraction > 0:
            raise Cancelled

    with pytest.raises(Cancelled):
        operator.predict(image, out=out, progress=cancel_after_start, threads=2)
    assert 0 < np.mean(out > 0) < 0.5


def test_predict_rejects_invalid_out_and_region(scene, operator):
    with pytest.raises(ValueError, match=r"shape \(3, 3\)"):
        operator.predict(scene.image, out=np.zeros((3, 3), np.uint8))
    with pytest.raises(ValueError, match="without a step"):
        operator.predict(scene.image, region=np.s_[::2])


def test_unpickled_operator_is_equivalent_and_read_only(scene, operator):
    copy = pickle.loads(pickle.dumps(operator))
    np.testing.assert_array_equal(copy.predict(scene.image), operator.predict(scene.image))
    assert not any(array.flags.writeable for array in copy.model.get_arrays().values())
    with pytest.raises(AttributeError):
        copy.record = operator.record


def test_replace_fields_validates_new_values(operator):
    assert operator.replace_fields(spacing=(2, 2)).spacing == (2, 2)
    with pytest.raises(ValueError, match=r"strictly increasing, got \(2, 1\)"):
        operator.replace_fields(ids=(2, 1))


def test_explanation_agrees_with_prediction(scene, operator):
    explanation = operator.explain(scene.image, (77, 101))
    assert explanation.label == operator.predict(scene.image)[77, 101]
    np.testing.assert_array_equal(explanation.probabilities, operator.predict_proba(scene.image)[77, 101])
    pattern_lengths = [len(contribution.pattern) for contribution in explanation.votes]
    assert pattern_lengths == [len(window.points) for window in operator.windows]
    with pytest.raises(ValueError, match="outside"):
        operator.explain(scene.image, (160, 0))
