"""Object sets, parents and children, from the public interface."""

import dask.array as da
import numpy as np
import pytest
import zarr

from napari_woperator.compute import (
    Analysis,
    Image,
    InputError,
    Multiscale,
    ObjectFilters,
    ObjectSet,
    ThresholdClassifier,
    load,
    run_analysis,
    train,
    train_object_classifier,
)
from napari_woperator.compute.inference.predictor import Predictor
from napari_woperator.compute.objects.scores import create_mask_scores
from tests.scenes import draw_row_strokes, make_nucleated_cells
from tests.test_manual import run_python_examples

NUCLEI = ObjectSet(name="nuclei", classes=(3, 4), parent="cells")
CELLS = ObjectSet(name="cells", classes=(2, 3, 4), source="nuclei")
RING = ObjectSet(name="ring", source="nuclei", distance=2, exclude_source=True)
FOCI = ObjectSet(name="foci", classes=(4,), parent="nuclei")
ANALYSIS = Analysis(object_sets=(NUCLEI, CELLS, RING, FOCI))


@pytest.fixture(scope="module")
def image():
    return Image(make_nucleated_cells()[0], "YX", (0.5, 0.5), "um")


@pytest.fixture(scope="module")
def operator(image):
    strokes = draw_row_strokes(make_nucleated_cells()[1], 2)
    return train(image, strokes, method=Multiscale(capacity=0.2)).with_analysis(ANALYSIS)


@pytest.fixture(scope="module")
def result(operator, image):
    return run_analysis(operator, image)


def assert_same_objects(actual, expected):
    for name, objects in expected.objects.items():
        np.testing.assert_array_equal(actual.objects[name][:], objects, name)


def test_sets_are_counted_and_related(result):
    assert dict(zip(result.summary["set"], result.summary["objects"], strict=True)) == {
        "nuclei": 4,
        "cells": 4,
        "ring": 4,
        "foci": 6,
    }
    nuclei = result.tables["nuclei"]
    assert nuclei["foci_count"][np.argsort(nuclei["x"])].tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(nuclei["parent"], nuclei["object"])
    assert result.tables["cells"]["nuclei_intensity_ratio"][nuclei["x"].argmin()] == pytest.approx(3, rel=0.1)


def test_touching_cells_meet_halfway_between_their_nuclei(result):
    row = result.objects["cells"][40, :165]
    np.testing.assert_allclose(np.flatnonzero(np.diff(row)), [31, 77, 123], atol=1.5)


def test_ring_width_is_physical_and_relates_by_id(operator, image):
    result = run_analysis(operator, image, ANALYSIS.with_set(NUCLEI.replace_fields(parent="ring")))
    assert np.count_nonzero(result.objects["ring"][:, 54]) == 8
    assert not result.objects["ring"][result.objects["nuclei"] > 0].any()
    assert result.tables["ring"]["nuclei_count"].tolist() == [1] * 4


def test_one_prediction_gives_labels_and_all_sets(operator, image, result, monkeypatch):
    expected_labels = operator.predict(image)
    np.testing.assert_array_equal(result.objects["foci"], operator.predict_objects(image, 4))
    np.testing.assert_array_equal(result.objects["nuclei"], operator.predict_objects(image, [3, 4]))
    boxes = []
    predict_tile = Predictor.predict_tile
    monkeypatch.setattr(Predictor, "predict_tile", lambda *args: boxes.append(args[2]) or predict_tile(*args))
    labels = np.zeros_like(expected_labels)
    run_analysis(operator, image, labels_out=labels, threads=1)
    np.testing.assert_array_equal(labels, expected_labels)
    with pytest.raises(InputError, match="labels_out"):
        run_analysis(operator, image, labels_out=labels[1:])
    assert len(boxes) == 1


def test_predict_objects_grows_one_object_from_each_seed(operator, image):
    seeds = operator.predict_objects(image, 4)
    grown = operator.predict_objects(image, [3, 4], seeds=4)
    np.testing.assert_array_equal(grown[seeds > 0], seeds[seeds > 0])
    assert grown[40, 44] == seeds[40, 60] != 0
    assert grown[40, 8] == 0  # this nucleus has no focus


def test_tiled_stores_equal_arrays_in_memory(operator, image, result, force_tile_shape, monkeypatch):
    monkeypatch.setattr("napari_woperator.compute.runtime.memory_limits.MAX_UNCOMPRESSED_PIXEL_COUNT", 0)
    out = {name: zarr.zeros(image.label_shape, dtype=np.uint32) for name in ANALYSIS.names}
    with force_tile_shape((1, 41, 70)):
        tiled = run_analysis(operator, image, out=out)
    assert_same_objects(tiled, result)
    np.testing.assert_allclose(*(part.tables["nuclei"]["foci_intensity_ratio"] for part in (tiled, result)))


def test_lazy_scores_replace_the_prediction(operator, image, result):
    scores = operator.predict_analysis_scores(Image(da.from_array(image.data), "YX", image.spacing, image.unit))
    assert_same_objects(run_analysis(operator, image, scores=scores.compute(scheduler="sync")), result)


def test_frames_have_distinct_ids(operator, image):
    movie = run_analysis(operator, np.stack([image.data] * 2), axes="TYX")
    assert movie.tables["cells"]["object"].tolist() == list(range(1, 9))
    assert movie.tables["cells"]["nuclei_count"].tolist() == [1] * 8
    assert movie.summary["objects"].tolist() == [4, 4, 4, 6] * 2


def test_rejected_border_seed_still_competes(operator, image, result):
    nuclei = NUCLEI.replace_fields(filters=ObjectFilters(drop_border=True))
    filtered = run_analysis(operator, image, ANALYSIS.with_set(nuclei))
    cells = result.objects["cells"]
    np.testing.assert_array_equal(filtered.objects["cells"] > 0, (cells > 0) & (cells != cells[40, 8]))
    assert filtered.tables["cells"]["object"].tolist() == filtered.tables["nuclei"]["object"].tolist() == [1, 2, 3]


def test_small_source_object_is_no_seed(operator, image):
    nuclei = NUCLEI.replace_fields(filters=ObjectFilters(min_size=142))
    cells = run_analysis(operator, image, ANALYSIS.with_set(nuclei)).objects["cells"]
    assert cells[40, 8] == cells[40, 54] != 0


def test_filtered_cell_leaves_its_nucleus_without_parent(operator, image):
    cells = CELLS.replace_fields(filters=ObjectFilters(min_size=420))
    nuclei = run_analysis(operator, image, ANALYSIS.with_set(cells)).tables["nuclei"]
    assert (nuclei["parent"][np.argsort(nuclei["x"])] > 0).tolist() == [False, True, True, True]


def test_image_without_objects_gives_empty_tables(operator, image):
    empty = np.zeros(image.label_shape, np.uint32)
    result = run_analysis(operator, image, objects=dict.fromkeys(ANALYSIS.names, empty))
    assert not result.summary["objects"].any()
    assert len(result.tables["nuclei"]["foci_count"]) == 0


def test_drop_border_in_y_and_x_ignores_the_end_slices(operator):
    mask = np.zeros((3, 20, 20), np.uint8)
    mask[:, 3:8, 3:8] = 1
    mask[1, 12:17, 15:] = 1
    for drop_border, expected_count in [(False, 2), ("yx", 1), (True, 0)]:
        filtered = operator.with_filters(2, drop_border=drop_border, split=False)
        assert filtered.extract_objects(create_mask_scores(mask, 1), Image(mask, "ZYX"), 2).max() == expected_count


@pytest.mark.parametrize("has_region", [False, True])
def test_relations_equal_a_naive_computation(operator, force_tile_shape, has_region):
    rng = np.random.default_rng(0)
    parents = rng.choice([0, 3, 7, 2**40], (2, 4, 4)).repeat(4, 1).repeat(4, 2)
    children = (rng.integers(0, 40, (2, 8, 16)) * (rng.random((2, 8, 16)) < 0.4)).repeat(2, 1)
    pixels = rng.random(parents.shape)
    analysis = Analysis(object_sets=(ObjectSet(name="a", classes=(2,)), ObjectSet(name="b", classes=(3,), parent="a")))
    within = np.indices((16, 16))[1] < 11 if has_region else None
    with force_tile_shape((1, 5, 7)):
        objects = {"a": parents, "b": children}
        tables = run_analysis(operator, pixels, analysis, axes="TYX", objects=objects, within=within).tables

    def find_parent(frame, child_id):
        ids, counts = np.unique(
            parents[frame][(children[frame] == child_id) & (parents[frame] > 0)], return_counts=True
        )
        return ids[counts.argmax()] if len(ids) else 0

    assert tables["b"]["parent"].tolist() == list(map(find_parent, tables["b"]["frame"], tables["b"]["object"]))
    table = tables["a"]
    for row, (frame, parent_id) in enumerate(zip(table["frame"], table["object"], strict=True)):
        child_ids = [child_id for child_id in range(1, 40) if find_parent(frame, child_id) == parent_id]
        assert table["b_count"][row] == len(child_ids)
        remainder = (parents[frame] == parent_id) & (children[frame] == 0)
        for prefix, mask in [("b", np.isin(children[frame], child_ids)), ("without_b", remainder)]:
            assert table[f"{prefix}_area"][row] == mask.sum()
            expected_mean = pixels[frame][mask].mean() if mask.any() else np.nan
            np.testing.assert_allclose(table[f"{prefix}_mean_intensity"][row], expected_mean)


def test_threshold_on_a_child_column_assigns_kinds(operator, image, result):
    rule = ThresholdClassifier(column="foci_count", threshold=0)
    analysis = ANALYSIS.with_set(NUCLEI.replace_fields(classifier=rule, kind_names={2: "damaged"}))
    classified = run_analysis(operator, image, analysis, objects=result.objects)
    table = classified.tables["nuclei"]
    assert table["kind"][np.argsort(table["x"])].tolist() == ["negative", "damaged", "damaged", "damaged"]
    assert classified.summary["kind"][:4].tolist() == ["", "negative", "damaged", ""]
    np.testing.assert_array_equal(classified.summary["object_fraction"][:3], [np.nan, 0.25, 0.75])


def test_stored_classifier_assigns_kinds_within_a_region(operator, image, result, tmp_path):
    nuclei = result.objects["nuclei"]
    clicks = np.zeros_like(nuclei)
    clicks[40, [8, 54, 100, 146]] = [2, 2, 5, 5]
    classifier = train_object_classifier(image, nuclei, clicks)
    analysis = ANALYSIS.with_set(NUCLEI.replace_fields(classifier=classifier, kind_names={5: "damaged"}))
    operator.with_analysis(analysis).save(tmp_path / "cells.wop")
    loaded = load(tmp_path / "cells.wop")
    assert loaded.analysis == analysis
    table = run_analysis(loaded, image, within=np.indices(nuclei.shape)[1] > 30).tables["nuclei"]
    assert table["kind"][np.argsort(table["x"])].tolist() == ["kind 2", "damaged", "damaged"]
    expected = classifier.predict_proba(image, nuclei).max(axis=1)[table["object"] - 1]
    np.testing.assert_allclose(table["kind_probability"], expected)


def test_analysis_is_saved_with_the_operator(operator, tmp_path):
    operator.save(tmp_path / "cells.wop")
    assert load(tmp_path / "cells.wop").analysis == ANALYSIS
    assert "analysis" not in operator.with_analysis(None).serialise()[0]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "../cells"}, "letters, digits"),
        ({"name": "Nuclei", "parent": None}, "more than case"),
        ({"classes": ()}, "either classes"),
        ({"distance": 2}, "either classes"),
        ({"source": "foci"}, "not an earlier set"),
        ({"source": None, "exclude_source": True}, "require source"),
        ({"parent": "cells"}, "its own parent"),
        ({"parent": "tissue"}, "'tissue'"),
        ({"classes": (9,)}, r"classes \[9\]"),
        ({"measurements": ("colour",)}, "Unknown measurement group"),
        ({"filters": ObjectFilters(min_size=2, max_size=1)}, "must not exceed"),
    ],
)
def test_invalid_definition_names_the_cause(operator, fields, message):
    with pytest.raises(InputError, match=message):
        operator.with_analysis(ANALYSIS.with_set(CELLS.replace_fields(**fields)))


def test_distance_needs_a_slice_thickness(operator, image):
    with pytest.raises(InputError, match="distance of 'ring'"):
        run_analysis(operator, np.stack([image.data] * 2), axes="ZYX")


def test_manual_example_measures_the_ratio(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.testing.assert_allclose(run_python_examples("docs/analysis.md")["nucleus_to_cytoplasm"], [3, 3], rtol=0.1)
