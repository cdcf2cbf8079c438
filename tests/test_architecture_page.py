"""The files and directories that docs/architecture.md names exist."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE_DIRECTORY = ROOT / "src/napari_woperator"


def test_named_paths_exist():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    paths = re.findall(r"`([\w./]+(?:\.py|\.yaml|/))`", page)
    assert paths
    missing_paths = [path for path in paths if not (PACKAGE_DIRECTORY / path).exists() and not (ROOT / path).exists()]
    assert missing_paths == []
