"""Inputs whose file name is a pattern with {T}, {Z} or {C}."""

from napari_woperator.io import BatchOptions, read_image, run_batch
from tests.io.batch.helpers import get_statuses
from tests.io.scenes import create_scene, save_tiff, train_cached_operator


def test_pattern_ignores_macos_metadata_files(tmp_path):
    for z in range(2):
        save_tiff(tmp_path / f"a_z{z}.tif", create_scene()[0])
        (tmp_path / f"._a_z{z}.tif").touch()
    assert read_image(tmp_path / "*_z{Z}.tif").axes == "ZYX"


def test_pattern_does_not_match_earlier_results(tmp_path):
    for channel_name in ("DAPI", "GFP"):
        save_tiff(tmp_path / f"a_{channel_name}.tif", create_scene()[0])
    options = BatchOptions(channels=("GFP",), resume=True)
    for expected_status in ("done", "skipped"):
        outcomes = run_batch(train_cached_operator(), tmp_path / "a_{C}.tif", tmp_path, options)
        assert get_statuses(outcomes) == [expected_status]
