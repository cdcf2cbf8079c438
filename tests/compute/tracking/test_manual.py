import pandas as pd
import pytest

from tests.test_manual import run_python_examples


@pytest.mark.slow
def test_script_recovers_the_simulated_cycle_times(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python_examples("docs/tracking.md")
    cycle_times = pd.read_csv("tracks.csv")["cycle_time"].dropna()
    assert len(cycle_times) >= 20
    assert cycle_times.between(14 * 3600, 18 * 3600).all()
