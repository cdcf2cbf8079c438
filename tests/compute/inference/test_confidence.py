import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

from napari_woperator.compute import Image, InputError, load, train
from napari_woperator.compute.data.boxes import get_full_box, split_box
from napari_woperator.compute.inference.dask_graph import get_diagnostics_array
from napari_woperator.compute.inference.diagnostics import MIN_CONFIDENCE, compute_confidences
from napari_woperator.compute.inference.novelty import get_grid_positions
from napari_woperator.compute.inference.predictor import Predictor
from napari_woperator.compute.models.multiscale.novelty.density import find_nearest_centroids
from napari_woperator.samples import draw_strokes
from tests.scenes import make_cells

SIZE = 256


def make_texture(seed, sigma, size=SIZE):
    """Return filtered noise whose mean and standard deviation do not depend on `sigma`."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(size, size)), sigma)
    return 120 + 25 * noise / noise.std()


def make_mosaic(seed, boundary=SIZE // 2):
    """Return an image with horizontal streaks left of the column `boundary` and spots right of it, and its truth."""
    truth = np.broadcast_to(1 + (np.arange(SIZE) >= boundary), (SIZE, SIZE)).astype(np.uint8)
    return np.where(truth == 1, make_texture(seed, (0.8, 3)), make_texture(seed + 1, 1.5)), truth


IMAGE, TRUTH = make_mosaic(0)
NOVEL_IMAGE = 120 + 25 * np.sign(make_texture(5, 2) - 120)


def predict_confidences(operator, image, **options):
    """Return the confidence of each frame, and the warnings."""
    confidences = {}
    messages = []
    operator.predict(image, on_confidence=confidences.update, report=messages.append, **options)
    return confidences, messages


@pytest.fixture(scope="module")
def operator():
    return train(IMAGE, draw_strokes(TRUTH))


def test_unknown_texture_with_the_same_mean_and_variance_is_reported(operator):
    movie = np.stack([make_mosaic(2)[0], NOVEL_IMAGE])
    confidences, (message,) = predict_confidences(operator, movie, axes="TYX")
    assert confidences[0] > 0.8
    assert confidences[1] < 0.3
    assert message.startswith("Frame 1 is unlike the training images")


@pytest.mark.parametrize("boundary", [0, 20, SIZE])
def test_class_fractions_do_not_lower_the_confidence(operator, boundary):
    confidences, messages = predict_confidences(operator, make_mosaic(2, boundary)[0])
    assert confidences[0] > 0.75
    assert messages == []


def test_confidence_falls_with_the_novel_fraction(operator):
    movie = np.stack([np.concatenate([NOVEL_IMAGE[:row], make_mosaic(2)[0][row:]]) for row in (0, 64, 128, 192)])
    confidences, _ = predict_confidences(operator, movie, axes="TYX")
    assert (np.diff(list(confidences.values())) < -0.1).all()


def test_training_image_is_not_reported_even_if_the_strokes_represent_little_of_it():
    image = make_texture(5, (4, 0.8), size=1200)
    image[:SIZE, :SIZE] = IMAGE
    operator = train(image, np.pad(draw_strokes(TRUTH), (0, 1200 - SIZE)))
    assert predict_confidences(operator, image) == ({0: 1.0}, [])


@pytest.mark.parametrize("spacing", [1.0, 0.6, 1.5])
def test_confidence_is_independent_of_tiles_and_laziness(operator, spacing, monkeypatch):
    operator = operator.replace_fields(spacing=(1.0, 1.0))
    pixels = np.concatenate([NOVEL_IMAGE[:100], make_mosaic(2)[0][100:]])
    image = Image(pixels, "YX", (spacing, spacing))
    expected, _ = predict_confidences(operator, image, threads=1)
    assert 0 < expected[0] < 1

    monkeypatch.setattr(Predictor, "choose_tile_shape", lambda *arguments: (1, 90, 130))
    assert predict_confidences(operator, image)[0] == expected
    result = operator.predict(Image(da.from_array(pixels), "YX", (spacing, spacing)), report=lambda message: None)
    assert compute_confidences(get_diagnostics_array(result).compute().flat) == expected


def test_lazy_result_rejects_on_confidence(operator):
    with pytest.raises(InputError, match="on_confidence"):
        operator.predict(da.from_array(IMAGE), on_confidence=print)


def test_saved_operator_has_the_same_confidence(operator, tmp_path):
    operator.save(tmp_path / "a.wop")
    assert predict_confidences(load(tmp_path / "a.wop"), NOVEL_IMAGE) == predict_confidences(operator, NOVEL_IMAGE)


def test_every_method_has_a_confidence(method):
    image, truth = make_cells(0)
    operator = train(image, draw_strokes(truth), method=method)
    movie = np.stack([make_cells(1)[0], make_cells(cell_count=0)[0], 3000 - make_cells(1)[0]])
    confidences, _ = predict_confidences(operator, movie, axes="TYX")
    assert min(confidences[0], confidences[1]) > 0.8
    assert 0 <= confidences[2] < MIN_CONFIDENCE


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 300, 411), (7, 20, 900)])
def test_tiles_partition_the_grid(shape):
    full_box = get_full_box(shape)
    expected = get_grid_positions(shape, full_box).T.tolist()
    actual = [point for box in split_box(full_box, (2, 37, 50)) for point in get_grid_positions(shape, box).T.tolist()]
    assert expected
    assert sorted(actual) == expected


def test_find_nearest_centroids_matches_numpy():
    rng = np.random.default_rng(0)
    vectors = rng.integers(-128, 128, (50, 9), np.int8)
    whitening = rng.normal(size=(9, 9)).astype(np.float32)
    centroids = rng.normal(0, 200, (9, 5)).astype(np.float32)
    expected = np.square((vectors @ whitening)[..., None] - centroids).sum(axis=1)
    clusters, distances = find_nearest_centroids(vectors, whitening, centroids)
    np.testing.assert_array_equal(clusters, expected.argmin(axis=1))
    np.testing.assert_allclose(distances, expected.min(axis=1), rtol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_change_in_a_channel_that_the_tables_hardly_use_causes_no_warning(seed):
    def add_marker(image, positive_fraction):
        field = make_texture(seed, 12, len(image))
        is_positive = field < np.quantile(field, positive_fraction)
        return np.stack([image, np.random.default_rng(seed).poisson(100 + 300 * is_positive)])

    image, truth = make_cells(seed)
    operator = train(add_marker(image, 0.03), draw_strokes(truth), axes="CYX")
    _, messages = predict_confidences(operator, add_marker(make_cells(seed + 10)[0], 0.7))
    assert not messages
