"""The samples of `woperator demo`."""

from pathlib import Path

import yaml

from napari_woperator.cell_samples import CELL_SAMPLES
from napari_woperator.cli.demo import SAMPLE_NAMES
from napari_woperator.samples import SAMPLES


def test_demo_offers_every_sample_of_the_manifest():
    manifest = yaml.safe_load((Path(__file__).parents[2] / "napari.yaml").read_text(encoding="utf-8"))
    expected = {sample["key"] for sample in manifest["contributions"]["sample_data"]}
    assert set(SAMPLE_NAMES) == expected == {*SAMPLES, *CELL_SAMPLES}


def test_demo_saves_figure_of_cell_sample(run_command):
    assert "background, nucleus, focus" in run_command("demo foci --picture foci.png").stdout
    assert Path("foci.png").exists()
