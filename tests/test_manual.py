"""The manual's Python examples run, its table of settings matches the settings models, and its links resolve."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from napari_woperator.compute import METHODS

ROOT = Path(__file__).parents[1]


def examples(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL))


def run_python_examples(page):
    """Execute the Python code blocks of `page` in order, and return their global variables."""
    variables = {}
    exec(examples(page, "python"), variables)
    return variables


def format_settings_table():
    defaults_by_setting = {}
    for method in METHODS.values():
        for name, field in method.model_fields.items():
            if field.description:
                defaults = defaults_by_setting.setdefault((name, field.description), [])
                defaults.append(f"{method.__name__}: `{field.default!r}`")
    lines = ["| Setting | Default | Meaning |", "|---|---|---|"]
    for (name, description), defaults in defaults_by_setting.items():
        lines.append(f"| `{name}` | {'<br>'.join(defaults)} | {description} |")
    return "\n".join(lines)


@pytest.mark.parametrize("page", ["README.md", "docs/scripting.md"])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = run_python_examples(page)
    assert set(variables["labels"].ravel()) == {1, 2, 3}
    assert (tmp_path / "textures.wop").exists()


def test_objects_example_counts_cells_in_each_frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = run_python_examples("docs/objects.md")
    expected_counts = (variables["sample"].truth == 2).sum(axis=(1, 2)) / (np.pi * 9**2)
    np.testing.assert_allclose(pd.read_csv("objects.csv").groupby("frame").size(), expected_counts, rtol=0.1)


def test_settings_table_is_current():
    expected = format_settings_table()
    assert expected in (ROOT / "docs/scripting.md").read_text("utf-8"), f"The table should be:\n{expected}"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
