import imageio.v3 as iio
import numpy as np
import pytest
from typer.testing import CliRunner

from napari_woperator.cli import app
from napari_woperator.io import read_examples, save_project
from tests.io.scenes import create_scene, save_tiff
from tests.io.vendors import save_ome_tiff


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """A current directory with the files that the manual's examples use, and no display. The class ids are 1 and 2."""
    monkeypatch.chdir(tmp_path)
    for variable in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr("napari_woperator.cli.demo._HAS_NATIVE_DISPLAY", False)

    scenes = [("image", "", (64, 80)), ("other", "other-", (64, 80)), ("stack", "stack-", (4, 40, 50))]
    for seed, (name, prefix, shape) in enumerate(scenes):
        image, truth, strokes = create_scene(shape, seed)
        save_tiff(tmp_path / f"{name}.tif", image)
        save_tiff(tmp_path / f"{prefix}truth.tif", truth // 3)  # maps the ids 3 and 7 to 1 and 2
        save_tiff(tmp_path / f"{prefix}strokes.tif", strokes // 3)
        plane, _, _ = create_scene(seed=seed)
        save_tiff(tmp_path / "planes" / f"well1_z{seed}.tif", plane)
        save_tiff(tmp_path / "images" / f"{seed}.tif", plane)

    image, truth, _ = create_scene()
    _, _, other_strokes = create_scene(seed=1)
    two_channel_image = np.stack([image, image])[None, None]
    save_ome_tiff(tmp_path / "positions.ome.tif", two_channel_image, two_channel_image)
    iio.imwrite("other-strokes.png", other_strokes // 3)
    iio.imwrite("mask.png", np.uint8(255) * (truth == 7))
    save_project("cells.wopproj", read_examples([("image.tif", "strokes.tif"), ("other.tif", "other-strokes.tif")]))
    return tmp_path


@pytest.fixture
def run_command(working_directory):
    """A function that runs `woperator`, asserts its exit code and returns its result.

    `command_line` is split at spaces, and `extra_arguments` are appended unchanged.
    """

    def run(command_line, *extra_arguments, exit_code=0):
        result = CliRunner().invoke(app, [*command_line.split(), *extra_arguments], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return run
