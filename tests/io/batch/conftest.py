import pytest

from tests.io.scenes import create_scene, save_tiff


@pytest.fixture
def input_directory(tmp_path):
    """A directory with the images a.tif, b.tif and c.tif."""
    for seed, name in enumerate("abc"):
        save_tiff(tmp_path / "in" / f"{name}.tif", create_scene(seed=seed)[0])
    return tmp_path / "in"
