"""Training, applying and storing object classifiers."""

import json
from functools import cache

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

from napari_woperator.compute import (
    Image,
    InputError,
    ObjectClassifier,
    SparseLabels,
    ThresholdClassifier,
    TooFewClassesError,
    train_object_classifier,
)
from napari_woperator.compute.objects.classification import (
    ObjectClassification,
    discriminant,
    extract_object_features,
    find_object_labels,
    fit_object_classifier,
)
from tests.object_kinds import DIFFERENCES, click_objects, simulate_object_classes
from tests.test_manual import run_python_examples

simulate = cache(simulate_object_classes)


@cache
def train_on_simulation(difference):
    pixels, objects, classes = simulate(difference, 0)
    return train_object_classifier(pixels, objects, click_objects(objects, classes, 5))


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_five_clicks_a_class_generalise_to_another_image(difference):
    pixels, objects, expected = simulate(difference, 1)
    classifier = train_on_simulation(difference)
    assert np.mean(classifier.predict(pixels, objects) == expected) >= 0.95
    probabilities = classifier.predict_proba(pixels, objects)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert 0.75 < probabilities[np.arange(len(expected)), expected - 1].mean() < 0.99


@pytest.mark.parametrize(("difference", "expected"), [("elongation", "elongation"), ("marker", "_green")])
def test_most_important_feature_names_the_difference(difference, expected):
    names, importances = zip(*train_on_simulation(difference).rank_features(), strict=True)
    assert names[0].endswith(expected)
    assert sum(importances) == pytest.approx(1)


def test_random_labels_give_uncertain_probabilities():
    features = extract_object_features(*simulate(None, 0)[:2])
    labels = np.r_[np.arange(40) % 2 + 1, np.zeros(60, int)]
    result = fit_object_classifier([features], [labels]).classify(features)
    assert result.probabilities[40:].max(axis=1).mean() < 0.65


def test_one_click_a_class_reproduces_the_clicked_classes():
    pixels, objects, _ = simulate("size", 0)
    features = extract_object_features(pixels, objects)
    labels = np.r_[7, 3, 200, np.zeros(97, int)]
    assert fit_object_classifier([features], [labels]).classify(features).class_ids[:3].tolist() == [7, 3, 200]


def test_clicking_the_most_uncertain_objects_corrects_an_anisotropic_volume():
    pixels, objects, classes = simulate("size", 0, (2, 4, 4), 20)
    volume = Image(pixels[::2, ..., 0], "ZYX", (1, 0.5, 0.5), "um")
    features = extract_object_features(volume, objects[::2])
    labels = find_object_labels(features, objects[::2], click_objects(objects[::2], classes, 2))
    classifier = fit_object_classifier([features], [labels])
    for _ in range(4):
        row = classifier.classify(features).find_most_uncertain(exclude=labels)
        labels[row] = classes[row]
        classifier = fit_object_classifier([features], [labels])
    assert np.mean(classifier.predict(volume, objects[::2]) == classes) >= 0.95
    with pytest.raises(InputError, match=r"for 3D objects.* has 2D objects"):
        classifier.predict(Image(pixels[0, ..., 0], "YX"), objects[0])


def test_movie_with_repeated_ids_equals_a_list_of_its_frames():
    pixels, objects, classes = map(np.stack, zip(simulate("marker", 0), simulate("marker", 1), strict=True))
    labels = np.stack([click_objects(objects[frame], classes[frame] * 3, 2) for frame in (0, 1)])
    lazy_objects = da.from_array(objects.astype(np.uint64) * 2**33, (1, 200, 200))
    from_movie = train_object_classifier(pixels, lazy_objects, SparseLabels.of(labels), axes="TYXS")
    from_list = train_object_classifier(list(pixels), list(objects), list(labels))
    np.testing.assert_allclose(from_movie.weights, from_list.weights, atol=1e-6)
    predicted = from_movie.predict(pixels, objects)
    assert np.mean(predicted == 3 * classes.ravel()) >= 0.95
    assert from_movie.predict(pixels[1], objects[1]).tolist() == predicted[100:].tolist()


def test_channels_are_found_by_name_and_sizes_follow_the_pixel_size():
    pixels, objects, classes = simulate("size", 0)
    image = Image(pixels[..., :2], "YXC", (1, 1), "um", ("DAPI", "GFP"))
    classifier = train_object_classifier(image, objects, click_objects(objects, classes, 5))
    expected = classifier.predict_proba(image, objects)
    reordered = Image(pixels[..., ::-1], "YXC", channel_names=("RFP", "GFP", "DAPI"))
    np.testing.assert_allclose(classifier.predict_proba(reordered, objects), expected)

    finer_pixels = ndimage.zoom(image.data, (2, 2, 1), order=1, grid_mode=True, mode="nearest")
    finer_image = Image(finer_pixels, "YXC", (500, 500), "nm")
    assert np.mean(classifier.predict(finer_image, objects.repeat(2, 0).repeat(2, 1)) == classes) >= 0.9
    with pytest.raises(InputError, match="needs 2 channels or colours, but the image has 1"):
        classifier.predict(pixels[..., 0], objects)


@pytest.mark.parametrize("grid_shape", [(3, 3), (2, 2, 2)])
def test_tiled_features_equal_whole(grid_shape, force_tile_shape):
    pixels, objects, _ = simulate("foci", 0, grid_shape, 20)
    expected = extract_object_features(pixels, objects, threads=1)
    with force_tile_shape((29, 11, 29)):
        actual = extract_object_features(pixels, objects)
    np.testing.assert_allclose(actual.values, expected.values, rtol=1e-7, atol=1e-9)


def test_pooled_features_match_naive_numpy():
    pixels, objects, _ = simulate("foci", 0, (3, 3), 20)
    features = extract_object_features(pixels, objects)
    actual = dict(zip(features.names, features.values[4], strict=True))
    mask = objects == 5
    green = pixels[..., 1].astype(float)
    fine, coarse = (ndimage.gaussian_filter(green, sigma, truncate=3, mode="nearest") for sigma in (1, 2))
    edge_count = sum(np.count_nonzero(np.diff(mask, axis=axis)) for axis in (0, 1))
    expected = {
        "boundary_roughness": np.log(edge_count / np.sqrt(mask.sum())),
        "std_intensity_green": np.log(green[mask].std()),
        "texture_2px_green": np.log(np.sqrt(np.mean((fine - coarse)[mask] ** 2))),
        "gradient_2px_green": np.log(np.hypot(*np.gradient(coarse))[mask].mean()),
        "correlation_red_blue": np.arctanh(0.99 * np.corrcoef(pixels[mask].T)[0, 2]),
    }
    assert {name: actual[name] for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("sample_count", [6, 60])
def test_discriminant_matches_a_direct_solution(sample_count):
    targets = np.arange(sample_count) % 3
    values = np.random.default_rng(0).normal(size=(sample_count, 12)) + targets[:, None]
    means = np.array([values[targets == index].mean(axis=0) for index in range(3)])
    scatter = (values - means[targets]).T @ (values - means[targets])
    variances = (scatter.diagonal() + 2) / (sample_count - 1)
    separations = means.std(axis=0) / np.sqrt(variances)
    covariance = (scatter + np.diag(10 * variances * separations.max() / separations)) / (sample_count + 7)
    differences = values[:, None] - means
    expected = -np.einsum("scf,fg,scg->sc", differences, np.linalg.inv(covariance), differences) / 2
    actual = discriminant._fit_uncalibrated(values, targets).compute_logits(values)
    np.testing.assert_allclose(np.diff(actual), np.diff(expected), atol=1e-9)


def test_degenerate_objects_get_finite_probabilities():
    objects = np.zeros((20, 40), int)
    objects[0, 0] = 1
    objects[5:9, 5:9] = 2
    objects[5:15, 20:30] = 3
    objects[17:19, 30:33] = 4
    pixels = objects * 0.1
    pixels[6, 6] = np.nan
    pixels[17, 30] = np.inf
    classifier = train_object_classifier(pixels, objects, (objects == 1) + 2 * (objects == 3))
    assert np.isfinite(classifier.predict_proba(pixels, objects)).all()
    assert classifier.predict(pixels, objects)[[0, 2]].tolist() == [1, 2]
    assert classifier.predict_proba(pixels, objects * 0).shape == (0, 2)


def test_object_has_the_class_of_most_of_its_labelled_pixels():
    objects = np.array([[0, 5, 5, 5, 8, 8, 9, 0]])
    labels = np.array([[4, 1, 2, 2, 3, 2, 0, 4]])
    features = extract_object_features(objects, objects)
    assert find_object_labels(features, objects, labels).tolist() == [2, 2, 0]
    assert find_object_labels(features, da.from_array(objects), labels * 0).tolist() == [0, 0, 0]
    with pytest.raises(InputError, match="has no features"):
        find_object_labels(features, objects + 1, labels)


def test_most_uncertain_object_has_the_closest_two_classes():
    probabilities = np.array([[0.9, 0.1, 0], [0.4, 0.3, 0.3], [0.49, 0.02, 0.49]])
    result = ObjectClassification(np.ones(3, int), probabilities)
    assert result.find_most_uncertain() == 2
    assert result.find_most_uncertain(exclude=[0, 0, 2]) == 1
    assert result.find_most_uncertain(exclude=[1, 1, 2]) is None


def test_invalid_training_arguments_raise_input_error():
    pixels, objects, classes = simulate("size", 0, (3, 3), 20)
    labels = click_objects(objects, classes, 1)
    with pytest.raises(TooFewClassesError, match="have 1"):
        train_object_classifier(pixels, objects, np.where(objects == 0, 2, labels == 1))
    with pytest.raises(InputError, match="2 images and 1 object arrays"):
        train_object_classifier([pixels] * 2, objects, [labels] * 2)
    with pytest.raises(InputError, match="label shape"):
        train_object_classifier(pixels, objects[1:], labels)
    with pytest.raises(InputError, match="whole numbers"):
        train_object_classifier(pixels, objects, labels / 2)


def test_json_round_trip_is_exact():
    classifier = train_on_simulation("size")
    assert ObjectClassifier.from_json(classifier.to_json()) == classifier


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"class_ids": [2, 1]}, "strictly increasing"),
        ({"biases": [0]}, "each of 2 classes"),
        ({"biases": [0, float("nan")]}, "biases.1: .*finite"),
        ({"weights": [[0, 0]]}, "an entry for each"),
        ({"kind": "forest"}, "kind"),
        ({"code": "x"}, "code"),
    ],
)
def test_invalid_json_raises_input_error(change, message):
    stored = json.loads(train_on_simulation("size").to_json())
    with pytest.raises(InputError, match=message):
        ObjectClassifier.from_json(json.dumps(stored | change))


def test_classifier_with_unknown_features_is_rejected():
    classifier = ObjectClassifier.from_json(train_on_simulation("size").to_json().replace("elongation", "other"))
    with pytest.raises(InputError, match="train it again"):
        classifier.predict(*simulate("size", 0, (3, 3), 20)[:2])


def test_threshold_classifier_splits_any_numeric_column():
    table = {"ratio": np.array([1, 2, np.nan, 10, 12]), "unit": np.full(5, "px")}
    classifier = ThresholdClassifier.from_table(table, "ratio")
    assert classifier.threshold == 6
    assert classifier.classify(table).tolist() == [1, 1, 0, 2, 2]
    assert ThresholdClassifier.from_table(table, "ratio", 10).classify(table).tolist() == [1, 1, 0, 1, 2]
    assert ThresholdClassifier.from_json(classifier.to_json()) == classifier
    with pytest.raises(InputError, match="no numeric column 'unit'; it has ratio"):
        ThresholdClassifier.from_table(table, "unit")
    with pytest.raises(InputError, match="finite"):
        ThresholdClassifier.from_table(table, "ratio", np.inf)
    with pytest.raises(InputError, match="1 distinct values"):
        ThresholdClassifier.from_table({"ratio": np.ones(3)}, "ratio")


def test_manual_examples_find_the_large_cells():
    variables = run_python_examples("docs/object-classes.md")
    assert variables["class_ids"].tolist() == [2, 1, 1] * 12
    assert variables["is_positive"].tolist() == [True, False, False] * 12


def test_clicks_along_the_image_border_generalise_to_the_interior():
    rows, columns = np.indices((720, 720))
    is_object = np.hypot(rows % 12 - 6, columns % 12 - 6) < 4.5
    objects = (rows // 12 * 60 + columns // 12 + 1) * is_object
    image = np.random.default_rng(0).poisson(10 + is_object * (100 + 50 * (objects % 2)))
    labels = np.zeros(objects.shape, np.uint8)
    labels[6, 6:150:12] = 1 + np.arange(12) % 2
    predicted = train_object_classifier(image, objects, labels).predict(image, objects)
    assert np.mean(predicted == 1 + np.arange(3600) % 2) > 0.99
