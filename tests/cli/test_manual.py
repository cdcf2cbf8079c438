"""The examples of the manual's pages on the command line and on file formats run unchanged."""

import re
import shlex

import numpy as np
import pytest
from distributed import LocalCluster

from napari_woperator.io import load_project, read_labels
from tests.io.scenes import create_scene, list_visible_outputs, requires_cluster, save_ome_zarr
from tests.test_manual import examples


@pytest.mark.slow
@requires_cluster
def test_command_line_examples_run(run_command, working_directory):
    save_ome_zarr(working_directory / "slide.ome.zarr", create_scene()[0], "YX")
    loopback_options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **loopback_options) as cluster:
        script = re.sub(r"tcp://\S+", cluster.scheduler_address, examples("docs/command-line.md", "sh"))
        for program, *arguments in map(shlex.split, script.splitlines()):
            assert program == "woperator"
            run_command("", *arguments)
    assert len(list_visible_outputs(working_directory / "cluster-results")) == 4
    assert {"woperator-demo.png", "tissue.png", "windows.png"} <= set(list_visible_outputs(working_directory))


def test_file_format_examples_run(working_directory):
    exec(examples("docs/file-formats.md", "python"), {})
    np.testing.assert_array_equal(read_labels("strokes.ome.zarr").data, read_labels("stack-strokes.tif").data)
    assert load_project("copy.wopproj").problems == []
