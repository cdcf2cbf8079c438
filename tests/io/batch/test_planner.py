from contextlib import suppress

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from napari_woperator.compute import InputError
from napari_woperator.io import BatchOptions, plan_batch, run_batch
from tests.io.batch.helpers import assert_matches_prediction
from tests.io.scenes import create_scene, list_visible_outputs, save_tiff, train_cached_operator

NAMES = st.sampled_from(["a", "A", "a_a", "a_2", "a_tif", "a.ome", "é", "e\N{COMBINING ACUTE ACCENT}"])


def test_results_in_input_directory_are_not_segmented(input_directory):
    options = BatchOptions(overwrite=True)
    for _ in range(2):
        assert len(run_batch(train_cached_operator(), input_directory, input_directory, options)) == 3


@pytest.mark.parametrize("alias", ["none", "parent reference", "symbolic link"])
def test_input_is_never_overwritten(tmp_path, input_directory, alias):
    _, pixels, _ = create_scene()
    path = save_tiff(input_directory / "a_segmentation.tif", pixels)
    output_directory = input_directory
    if alias == "parent reference":
        output_directory = input_directory / ".." / input_directory.name
    elif alias == "symbolic link":
        output_directory = tmp_path / "link"
        with suppress(OSError):
            output_directory.symlink_to(input_directory, target_is_directory=True)
        if not output_directory.is_dir():
            pytest.skip("symbolic links cannot be created")
    with pytest.raises(InputError, match="would replace the input"):
        run_batch(train_cached_operator(), input_directory, output_directory, BatchOptions(overwrite=True))
    np.testing.assert_array_equal(tifffile.imread(path), pixels)


def test_inputs_with_equal_stems_get_distinct_outputs(tmp_path, input_directory):
    iio.imwrite(input_directory / "b.png", create_scene(seed=5)[0])
    other_path = save_tiff(tmp_path / "day 2" / "a.tif", create_scene(seed=6)[0])
    inputs = [input_directory, other_path, input_directory / "c.tif"]
    outcomes = run_batch(train_cached_operator(), inputs, tmp_path / "out")
    expected_stems = ("b_png", "b_tif", "c", "day 2_a", "in_a")
    assert list_visible_outputs(tmp_path / "out") == [f"{stem}_segmentation.tif" for stem in expected_stems]
    for outcome in outcomes:
        assert_matches_prediction(outcome)


@given(st.sets(st.tuples(NAMES, NAMES, st.sampled_from([".tif", ".png"])), min_size=1, max_size=30))
def test_output_names_are_distinct_and_independent_of_input_order(tmp_path_factory, path_parts):
    root = tmp_path_factory.getbasetemp() / "absent"
    # A set, because paths that differ only in case are equal on Windows.
    paths = sorted({root / directory / (stem + suffix) for directory, stem, suffix in path_parts})
    tasks = plan_batch(paths, root / "out", BatchOptions()).tasks
    assert len({str(task.segmentation_path).lower().replace("e\u0301", "é") for task in tasks}) == len(paths)
    assert set(tasks) == set(plan_batch(paths[::-1], root / "out", BatchOptions()).tasks)


def test_directory_without_images_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no TIFF"):
        run_batch(train_cached_operator(), tmp_path, tmp_path / "out")
