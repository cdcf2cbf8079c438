"""Operators saved by earlier releases, and the labels that those releases predicted. Never regenerate these files."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from napari_woperator.compute import METHODS, ObjectFilters, load
from tests.scenes import count_matches

RELEASE_0_1_0 = Path(__file__).parents[1] / "released" / "0.1.0"
FORMAT_2 = RELEASE_0_1_0.with_name("format-2")
RELEASE_0_2_0 = RELEASE_0_1_0.with_name("0.2.0")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["rgb", "volume", "channels", "pair", "movie"])
def test_release_0_1_0_operator_reproduces_labels(kind, method):
    operator = load(RELEASE_0_1_0 / f"{kind}-{method}.wop")
    with np.load(RELEASE_0_1_0 / f"{kind}.npz") as stored:
        for image, labels in zip(stored["images"], stored[method], strict=True):
            assert np.mean(operator.predict(image) == labels) >= 0.99


@pytest.mark.parametrize("method", ["multiscale", "two-level"])
def test_release_0_1_0_operator_handles_exposure_change_and_empty_field(method):
    operator = load(RELEASE_0_1_0 / f"movie-{method}.wop")
    with np.load(RELEASE_0_1_0 / "movie.npz") as stored:
        assert np.mean(operator.predict(stored["images"][1] * 0.3 + 900) == stored[method][1]) >= 0.99
    field = np.random.default_rng(0).normal(5000, 400, (1, 900, 900))
    field[0, 400:412, 500:512] += 12_000
    assert 100 < np.sum(operator.predict(field) == 2) < 250


def test_migrated_operator_is_saved_in_current_format(tmp_path):
    operator = load(RELEASE_0_1_0 / "rgb-multiscale.wop")
    operator.save(tmp_path / "a.wop")
    with zipfile.ZipFile(tmp_path / "a.wop") as archive:
        assert json.loads(archive.read("operator.json"))["version"] == 4
    assert load(tmp_path / "a.wop").digest == operator.digest


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["grey", "rgb", "volume"])
def test_format_2_operator_reproduces_labels(kind, method):
    """The images include shaded, noisy, blurred, padded and resampled ones.

    Their illumination is re-estimated, so pixels at class boundaries may differ.
    """
    operator = load(FORMAT_2 / f"{kind}-{method}.wop")
    with np.load(FORMAT_2 / f"{kind}.npz") as stored:
        for image, factor, labels in zip(stored["images"], stored["sizes"], stored[method], strict=True):
            predicted = operator.predict(
                image, spacing=tuple(factor * size for size in operator.spacing), report=lambda message: None
            )
            assert np.mean(predicted == labels) >= 0.97


@pytest.mark.parametrize("name", ["objects", *(f"phases-{method}" for method in METHODS)])
def test_release_0_2_0_operator_preserves_keys_and_digest(name, tmp_path):
    """Resuming a batch compares digests, and a digest covers every stored key in its order."""
    operator = load(RELEASE_0_2_0 / f"{name}.wop")
    operator.save(tmp_path / "copy.wop")
    expected = json.loads((RELEASE_0_2_0 / "digests.json").read_text())[name]
    assert operator.digest == expected
    assert load(tmp_path / "copy.wop").digest == expected


def test_release_0_2_0_operator_preserves_example_objects_and_filters():
    operator = load(RELEASE_0_2_0 / "objects.wop")
    assert operator.filters == {2: ObjectFilters(min_size=20, max_size=400, drop_border=True, fill_holes=True)}
    assert (operator.names, operator.colours) == ({1: "fond é", 2: "ball"}, {2: "#ff8800"})
    with np.load(RELEASE_0_2_0 / "objects.npz") as stored:
        objects = operator.predict_objects(stored["image"], "ball")
        assert objects.max() == count_matches(objects, stored["objects"]) == 18


@pytest.mark.parametrize("method", METHODS)
def test_release_0_2_0_operator_reproduces_labels(method):
    operator = load(RELEASE_0_2_0 / f"phases-{method}.wop")
    with np.load(RELEASE_0_2_0 / "phases.npz") as stored:
        for image, expected in zip(stored["images"], stored[method], strict=True):
            assert np.mean(operator.predict(image) == expected) >= 0.97


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("intensity", [30, 110, 200])
def test_release_0_2_0_operator_is_robust_to_class_fractions(method, intensity):
    """Release 0.2.0 misinterpreted a field that is almost entirely one phase as a change of exposure."""
    truth = np.full((200, 200), intensity, float)
    truth[:30, :30] = 110 if intensity != 110 else 30
    image = np.random.default_rng(0).normal(ndimage.gaussian_filter(truth, 1), 6)
    labels = load(RELEASE_0_2_0 / f"phases-{method}.wop").predict(image)
    assert np.mean(labels == np.searchsorted([30, 110, 200], truth) + 1) > 0.97
