"""The confidence of each frame in the summary and the report."""

import numpy as np
import pandas as pd
import pytest
import tifffile

from napari_woperator.compute import train
from napari_woperator.io import BatchOptions, run_batch
from napari_woperator.samples import draw_strokes
from tests.scenes import make_cells


@pytest.mark.parametrize("objects", [None, 2])
def test_confidence_is_listed_sorted_by_and_retained_on_resume(tmp_path, objects):
    image, truth = make_cells(0)
    operator = train(image, draw_strokes(truth))
    noisy_image = np.random.default_rng(0).normal(make_cells(1)[0], 100)
    movies = {"first": np.stack([image, image]), "second": np.stack([image, noisy_image])}
    expected = []
    for name, movie in movies.items():
        movie = movie.astype(np.float32)
        tifffile.imwrite(tmp_path / f"{name}.tif", movie, imagej=True, metadata={"axes": "TYX"})
        operator.predict(movie, axes="TYX", on_confidence=lambda confidences: expected.extend(confidences.values()))
    assert expected[-1] < 0.9

    tifffile.imwrite(tmp_path / "mask.tiff", np.ones(image.shape, np.uint8))
    paths = sorted(tmp_path.glob("*.tif"))
    output_directory = tmp_path / "out"
    # The second run measures again without predicting.
    for options in ({}, {"resume": True, "within": str(tmp_path / "mask.tiff")}):
        outcomes = run_batch(operator, paths, output_directory, BatchOptions(objects=objects, **options))
        assert [outcome.status for outcome in outcomes] == ["done", "done"]
        summary = pd.read_csv(output_directory / "summary.csv")
        np.testing.assert_allclose(summary["confidence"][summary["class"] == 2], expected, atol=1e-3)
    report = (output_directory / "report.html").read_text("utf-8")
    assert report.index("<h3>second") < report.index("<h3>first")
    assert "Lowest confidence 100%." in report
