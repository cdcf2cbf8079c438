"""Channel selection and channel names, from a source to an operator or a project."""

import dask.array as da
import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st

from napari_woperator.compute import Image, load, train
from napari_woperator.io import BatchOptions, load_project, read_examples, read_image, run_batch, save_project
from tests.io import vendors
from tests.io.batch_results import FIELDS
from tests.io.scenes import FAST_METHOD, create_scene, save_tiff, train_cached_operator

STROKES = create_scene()[2]
"""The strokes of ``FIELDS[0]``."""


@pytest.fixture(scope="module")
def two_channel_training():
    """An operator trained on two named channels, and its prediction for the training image."""
    image = Image(np.stack(FIELDS[:2]), "CYX", channel_names=vendors.CHANNEL_NAMES)
    operator = train(image, STROKES, method=FAST_METHOD)
    return operator, operator.predict(image)


@given(st.permutations(range(4)), st.sampled_from([np.asarray, zarr.array, da.from_array]))
def test_operator_finds_channels_by_name_in_any_order(two_channel_training, order, create_array):
    operator, expected = two_channel_training
    names = ("dapi", "GFP", "RFP", "phase")
    data = create_array(np.stack(FIELDS, axis=-1)[..., order])
    image = Image(data, "YXC", channel_names=[names[index] for index in order])
    np.testing.assert_array_equal(operator.predict(image), expected)


def test_missing_channel_is_reported_and_can_be_selected_explicitly(tmp_path, two_channel_training):
    operator, expected = two_channel_training
    operator.save(tmp_path / "a.wop")
    operator = load(tmp_path / "a.wop")
    assert operator.channel_names == vendors.CHANNEL_NAMES
    data = np.stack([FIELDS[1], FIELDS[0]])
    path = save_tiff(tmp_path / "a.ome.tif", data, "CYX", metadata={"Channel": {"Name": ["GFP", "Hoechst"]}})

    (outcome,) = run_batch(operator, path, tmp_path / "out")
    assert outcome.messages == ("The channel “DAPI” is missing: the image has “GFP”, “Hoechst”.",)

    (outcome,) = run_batch(operator, path, tmp_path / "out", BatchOptions(channels=("Hoechst", 1)))
    np.testing.assert_array_equal(tifffile.imread(outcome.outputs[0]), expected)


def test_training_does_not_depend_on_order_of_named_channels():
    first = Image(np.stack(FIELDS[:2]), "CYX", channel_names=vendors.CHANNEL_NAMES)
    second = Image(np.stack(FIELDS[2:]), "CYX", channel_names=vendors.CHANNEL_NAMES)
    strokes = [STROKES, create_scene(seed=2)[2]]
    expected = train([first, second], strokes, method=FAST_METHOD)
    actual = train([first, second.with_channels([1, 0])], strokes, method=FAST_METHOD)
    assert actual.digest == expected.digest


def test_unnamed_channels_are_matched_by_index_in_file(tmp_path):
    path = save_tiff(tmp_path / "a.tif", np.stack([FIELDS[1], FIELDS[0]]), "CYX", imagej=True)
    operator = train(read_image(path, channels=[2, 1]), STROKES, method=FAST_METHOD)
    assert operator.channel_names == ("channel 2", "channel 1")
    np.testing.assert_array_equal(operator.predict(read_image(path)), operator.predict(np.stack(FIELDS[:2])))


def test_project_stores_scene_channels_and_grouped_files(tmp_path):
    scenes = np.reshape(FIELDS, (2, 1, 1, 2, *FIELDS[0].shape))
    czi_path = vendors.save_czi(tmp_path / "a.czi", *scenes)
    iio.imwrite(tmp_path / "b_c1.png", FIELDS[0])
    iio.imwrite(tmp_path / "b_c2.png", FIELDS[1])
    strokes_path = save_tiff(tmp_path / "strokes.tif", STROKES)
    pairs = [(czi_path, strokes_path), (tmp_path / "b_c{C}.png", strokes_path)]
    project = read_examples(pairs, scenes=[2], channels=[2])
    save_project(tmp_path / "p.wopproj", project)

    czi_entry, grouped_entry = load_project(tmp_path / "p.wopproj").entries
    assert czi_entry.files == (czi_path,)
    assert czi_entry.image.channel_names == ("GFP",)
    assert czi_entry.image.axis_calibrations == project.entries[0].image.axis_calibrations
    np.testing.assert_array_equal(czi_entry.image.data[0], FIELDS[3])
    assert len(grouped_entry.files) == 2
    np.testing.assert_array_equal(grouped_entry.image.data[0], FIELDS[1])


def test_number_beyond_the_count_selects_a_channel_or_scene_of_that_name(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for name, fields in (("2023", FIELDS[:2]), ("2024", FIELDS[2:4])):
            writer.write(np.stack(fields), metadata={"axes": "CYX", "Name": name, "Channel": {"Name": ["DAPI", "488"]}})
    image = read_image(tmp_path / "a.ome.tif", scene=2024, channels=[488])
    np.testing.assert_array_equal(np.squeeze(image.data), FIELDS[3])
    options = BatchOptions(scenes=(2024,), channels=(488,))
    (outcome,) = run_batch(train_cached_operator(), tmp_path / "a.ome.tif", tmp_path / "out", options)
    assert (outcome.scene, outcome.status) == ("2024", "done")
