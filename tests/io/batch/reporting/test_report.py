"""The contents of the report, and the validation estimates of a finished batch."""

import base64
import io
import os
import re
from datetime import datetime

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import tifffile

from napari_woperator.compute import (
    Analysis,
    Image,
    InputError,
    ObjectSet,
    ThresholdClassifier,
    ValidationSample,
    extend_validation_sample,
    train,
)
from napari_woperator.io import BatchOptions, run_batch
from napari_woperator.io.batch.outputs.validation_file import get_validation_path, save_validation_set
from napari_woperator.io.batch.reporting.aggregation import refresh_summaries
from napari_woperator.io.batch.reporting.finished_batch import FinishedBatch
from napari_woperator.io.batch.reporting.plots import Series, compute_ticks, create_histogram, create_line_plot
from napari_woperator.io.batch.reporting.thumbnail import render_class_thumbnail
from napari_woperator.io.validation.validation_set import ValidationSet
from tests.io.scenes import FAST_METHOD, create_scene, save_tiff, train_cached_operator


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


def read_report(output_directory):
    return " ".join((output_directory / "report.html").read_text("utf-8").split())


def decode_jpeg(content):
    return np.asarray(PIL.Image.open(io.BytesIO(content)), int)


def label_every_point(output_directory, true_label):
    batch = FinishedBatch(output_directory)
    images = batch.describe_images()
    sample = extend_validation_sample(ValidationSample(), batch.open_segmentations(images), 40)
    sample = sample.with_true_labels([true_label] * 40)
    save_validation_set(output_directory, ValidationSet(images=images, sample=sample))


def test_report_states_run_totals_and_spread(input_directory, output_directory):
    operator = train_cached_operator()
    run_batch(operator, input_directory, output_directory, BatchOptions(objects=7), operator_name="<cells>.wop")
    for path in output_directory.glob("*_segmentation.tif"):
        os.utime(path, (0, datetime(2021, 3, 4, 5, 6).timestamp()))
    run_batch(operator, input_directory, output_directory, BatchOptions(objects=7, resume=True))
    report = read_report(output_directory)
    assert "&lt;cells&gt;.wop (operator-" in report
    assert "<dd>2021-03-04 05:06" in report
    assert "The pixels of 3 images were assigned to 2 classes" in report
    rows = pd.read_csv(output_directory / "summary.csv").query("`class` == 7")
    percentages = 100 * rows["fraction"]
    assert f"{percentages.mean():.1f} ± {percentages.std():.1f} ({percentages.min():.1f} to" in report
    assert f"<td>{rows['objects'].sum():.0f}</td> <td>{rows['objects'].mean():.1f} ±" in report
    assert "have not been validated" in report


def test_outlines_have_legend_colour(input_directory, output_directory):
    operator = train_cached_operator().with_legend({}, {7: "#0000ff"})
    run_batch(operator, input_directory, output_directory, BatchOptions(objects=7))
    recoloured = operator.with_legend({}, {7: "#00ff00"})
    run_batch(recoloured, input_directory, output_directory, BatchOptions(objects=7, resume=True))
    report = read_report(output_directory)
    thumbnail = decode_jpeg(base64.b64decode(re.search(r'base64,([^"]+)', report)[1]))
    assert (np.abs(thumbnail - (0, 0, 255)).max(axis=-1) < 80).mean() > 0.02
    assert "#0000ff" in report
    assert "#00ff00" not in report


def test_report_defines_and_outlines_every_object_set(input_directory, output_directory):
    operator = train_cached_operator()
    background_id, cell_id = operator.class_table.ids
    operator = operator.with_legend(
        {background_id: "medium", cell_id: "cell"}, {background_id: "#ff0000", cell_id: "#0000ff"}
    )
    classifier = ThresholdClassifier(column="pixels", threshold=20)
    object_sets = [
        ObjectSet(name="field", classes=[background_id, cell_id]),
        ObjectSet(name="cells", classes=[cell_id], parent="field", classifier=classifier),
        ObjectSet(name="rings", source="cells", distance=2),
    ]
    run_batch(operator.with_analysis(Analysis(object_sets=object_sets)), input_directory, output_directory)
    report = read_report(output_directory)
    assert report.count("cells (from cell, assigned to field, classified as positive if pixels &gt; 20)") == 2
    thumbnail = decode_jpeg(base64.b64decode(re.search(r'base64,([^"]+)', report)[1]))
    assert (np.abs(thumbnail - (0, 0, 255)).max(axis=-1) < 80).mean() > 0.02


def test_thumbnail_shows_dark_image_with_bright_scale_bar():
    pixels = np.where(np.arange(100) < 50, 4, 16).astype(np.uint8) * np.ones((100, 1), np.uint8)
    pixels[-3:] = 255
    thumbnail = decode_jpeg(render_class_thumbnail(Image(pixels, "YX"), np.ones_like(pixels), {1: "#0000ff"}))
    assert thumbnail[20, 80, 0] - thumbnail[20, 20, 0] > 40


@pytest.mark.parametrize(
    ("values", "expected"),
    [([0, 87], [0, 20, 40, 60, 80, 100]), ([0, 2], [0, 1, 2]), ([0.11, 0.29], [0.1, 0.15, 0.2, 0.25, 0.3])],
)
def test_ticks_are_round_and_span_values(values, expected):
    np.testing.assert_allclose(compute_ticks(np.array([*values, np.nan])), expected)


def test_plots_agree_with_their_axes():
    plot = create_line_plot([Series("a", "#000000", np.array([0, 4]), np.array([2, 5]))], "x", "y")
    x_positions = {tick.text: tick.position for tick in plot.x_axis.ticks}
    y_positions = {tick.text: tick.position for tick in plot.y_axis.ticks}
    assert plot.curves[0].path_data.startswith(f"M{x_positions['0']},{y_positions['2']} ")
    assert plot.curves[0].path_data.endswith(f"L{x_positions['4']},{y_positions['5']}")
    histogram = create_histogram(np.array([1, 1, 1, 9]), "#000000", "x")
    y_positions = {tick.text: tick.position for tick in histogram.y_axis.ticks}
    assert [bar.y for bar in histogram.bars] == [y_positions["3"], y_positions["1"]]


def test_estimates_reach_summary_and_report_and_survive_rerun(input_directory, output_directory):
    (input_directory / "damaged.tif").write_bytes(b"xx")
    options = BatchOptions(tables="tsv", overwrite=True)
    run_batch(train_cached_operator(), input_directory, output_directory, options)
    label_every_point(output_directory, 7)
    assert refresh_summaries(output_directory) == []
    summary = pd.read_csv(output_directory / "summary.tsv", sep="\t")
    assert summary["note"].iloc[-1].startswith("Failed")
    rows = summary.query("`class` == 7")
    assert rows["validated_fraction"].tolist() == pytest.approx([1] * 3)
    assert rows["validated_accuracy"].tolist() == pytest.approx([rows["fraction"].mean()] * 3)
    assert f"accuracy is <strong>{rows['fraction'].mean():.1%}" in read_report(output_directory)

    image, _, strokes = create_scene()
    inverted_operator = train(image, np.where(strokes > 0, 10 - strokes, 0), method=FAST_METHOD)
    save_tiff(input_directory / "d.tif", image)
    run_batch(inverted_operator, input_directory, output_directory, options)
    new_rows = pd.read_csv(output_directory / "summary.tsv", sep="\t").query("`class` == 7")
    assert new_rows["validated_accuracy"].iloc[0] == pytest.approx(1 - rows["fraction"].mean(), abs=0.06)
    assert new_rows["validated_accuracy"].iloc[0] != pytest.approx(rows["fraction"].mean())
    assert new_rows["validated_accuracy"].isna().tolist() == [False, False, False, True]
    assert "3 of the 4 images" in read_report(output_directory)


def test_estimates_are_omitted_for_changed_input_or_damaged_file(input_directory, output_directory):
    run_batch(train_cached_operator(), input_directory, output_directory)
    label_every_point(output_directory, 7)
    save_tiff(input_directory / "a.tif", create_scene(seed=9)[0])
    outcomes = run_batch(train_cached_operator(), input_directory, output_directory, BatchOptions(overwrite=True))
    assert "“a” has changed" in outcomes.remark
    assert "validated_fraction" not in pd.read_csv(output_directory / "summary.csv")
    get_validation_path(output_directory).write_text("[]")
    assert "is damaged" in refresh_summaries(output_directory)[0]


@pytest.mark.parametrize("output_format", ["tiff", "zarr"])
def test_finished_batch_reads_grouped_input(tmp_path, output_directory, output_format):
    frames = create_scene((2, 64, 80))[0]
    for index, frame in enumerate(frames):
        tifffile.imwrite(tmp_path / f"well_t{index}.tif", frame)
    run_batch(train_cached_operator(), tmp_path, output_directory, BatchOptions(output_format, group="_t{T}"))
    batch = FinishedBatch(output_directory)
    (image,) = batch.describe_images()
    assert image.shape == (2, 1, 64, 80)
    np.testing.assert_array_equal(batch.open_image(image)[0].data, frames)
    with pytest.raises(InputError, match="no batch results"):
        FinishedBatch(tmp_path)
