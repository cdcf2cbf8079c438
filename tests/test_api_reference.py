"""The names in docs/api.md are exported by the modules that it lists them under."""

import importlib
import importlib.util
import re
from pathlib import Path

import pytest

API_PAGE_PATH = Path(__file__).parents[1] / "docs/api.md"


def read_documented_names(module_name):
    """Return the names in the first column of the table under the heading `module_name`."""
    sections = API_PAGE_PATH.read_text("utf-8").split("\n## ")
    (section,) = (text for text in sections if text.startswith(f"{module_name}\n"))
    first_cells = re.findall(r"^\| (.*?) \|", section, re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(first_cells)))


@pytest.mark.parametrize("package", ["compute", "io", "viewer", "samples"])
def test_documented_names_are_exported(package):
    module = importlib.import_module(f"napari_woperator.{package}")
    documented_names = read_documented_names(module.__name__)
    assert documented_names
    for name in documented_names - set(getattr(module, "__all__", vars(module))):
        assert importlib.util.find_spec(f"{module.__name__}.{name}"), f"{name} is neither exported nor a submodule"
