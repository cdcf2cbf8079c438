import pandas as pd

from napari_woperator.compute import load
from tests.test_manual import run_python_examples


def test_tutorial_scripts_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = run_python_examples("docs/tutorial.md")
    assert namespace["session"].error is None
    assert load("tissue.wop").names[2] == "nuclei"
    assert len(pd.read_csv("nuclei.csv")) == namespace["viewer"].layers["tissue objects"].data.max() > 10
