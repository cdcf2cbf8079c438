"""Output to a stream that is not UTF-8, such as a redirected one on Windows."""

import os
import subprocess

from tests.io.scenes import start_python, train_cached_operator


def test_unencodable_class_name_is_escaped(tmp_path):
    train_cached_operator().with_legend({7: "\u03b1SMA"}, {}).save(tmp_path / "a.wop")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    code = "from napari_woperator.cli import main; main()"
    process = start_python(code, "inspect", tmp_path / "a.wop", env=environment, stdout=subprocess.PIPE)
    output, _ = process.communicate()
    assert process.returncode == 0
    assert rb"\u03b1SMA" in output
