"""The examples of the manual's page on plates run unchanged."""

import shlex

import pandas as pd
from typer.testing import CliRunner

from napari_woperator.cli import app
from napari_woperator.compute import train
from tests.io.scenes import create_scene, save_tiff
from tests.test_manual import examples, run_python_examples


def test_plate_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, _, strokes = create_scene()
    train(image, strokes // 3).save("cells.wop")  # maps the ids 3 and 7 to 1 and 2
    save_tiff(tmp_path / "plate/exp_B02_s1.tif", image)
    (tmp_path / "map.csv").write_text(examples("docs/plates.md", "csv"))
    assert CliRunner().invoke(app, shlex.split(examples("docs/plates.md", "sh"))[1:]).exit_code == 0
    run_python_examples("docs/plates.md")
    for path in ("results/summary.csv", "screen/objects.cells.csv"):
        assert pd.read_csv(path).loc[0, ["well", "drug", "dose"]].tolist() == ["B02", "nocodazole", 0.5]
