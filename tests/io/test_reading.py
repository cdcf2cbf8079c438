import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from napari_woperator.compute import InputError
from napari_woperator.io import AmbiguousAxesError, ImageSource, read_examples, read_image, read_image_for_operator
from tests.io.scenes import create_noise, save_tiff, train_cached_operator


def test_axes_and_spacing_override_file(tmp_path):
    data = create_noise((3, 20, 30))
    path = save_tiff(tmp_path / "a.tif", data, "ZYX", imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    assert read_image(path).spacing == (1, 0.5, 0.5)
    image = read_image(path, "cyx")
    assert image.axes == "CYX"
    assert image.spacing == (0.5, 0.5)
    assert read_image(path, spacing=[4, 2, 2]).spacing == (4, 2, 2)
    with pytest.raises(ValueError, match=r"a\.tif.*\(3, 20, 30\)"):
        read_image(path, "YX")


@pytest.mark.parametrize("options", [{}, {"photometric": "rgb", "planarconfig": "separate"}])
def test_unnamed_axis_of_length_three_is_ambiguous_without_labels(tmp_path, options):
    path = save_tiff(tmp_path / "a.tif", create_noise((3, 20, 30)), **options)
    with pytest.raises(AmbiguousAxesError, match=r"a\.tif has shape \(3, 20, 30\).*Name the axes"):
        read_image(path)
    with pytest.raises(AmbiguousAxesError):
        read_image_for_operator(train_cached_operator(), ImageSource((path,)))
    for label_shape, expected_axes in {(20, 30): "CYX", (3, 20, 30): "ZYX"}.items():
        labels_path = save_tiff(tmp_path / "labels.tif", create_noise(label_shape))
        assert read_examples([(path, labels_path)]).entries[0].image.axes == expected_axes


@pytest.mark.parametrize(("axes", "expected_shape"), [(None, (20, 30)), ("YX", (20, 30)), ("ZYX", (1, 20, 30))])
def test_unnamed_axis_of_length_one_is_dropped_unless_axes_include_it(tmp_path, axes, expected_shape):
    path = save_tiff(tmp_path / "a.tif", create_noise((1, 20, 30)))
    assert read_image(path, axes).data.shape == expected_shape


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg", "a.zarr", "a.czi"])
def test_error_names_missing_or_invalid_file(tmp_path, name):
    with pytest.raises(FileNotFoundError, match=name):
        read_image(tmp_path / name)
    (tmp_path / name).write_text("no image")
    with pytest.raises(ValueError, match=name):
        read_image(tmp_path / name)


@given(st.sampled_from(["a.tif", "a.png"]), st.integers(0, 300), st.binary(min_size=1, max_size=3))
def test_corrupt_file_is_read_or_raises_input_error_with_path_and_cause(tmp_path_factory, name, offset, corruption):
    path = tmp_path_factory.mktemp("corrupt") / name
    expected = create_noise((20, 30))
    write_file = tifffile.imwrite if name == "a.tif" else iio.imwrite
    write_file(path, expected)
    content = bytearray(path.read_bytes())
    content[offset : offset + len(corruption)] = corruption
    path.write_bytes(content)
    try:
        actual = read_image(path).data
    except InputError as error:
        message = str(error)
    else:
        assert name == "a.tif" or np.array_equal(actual, expected)  # PNG has checksums
        return
    assert message.startswith(str(path))
    assert len(message.removeprefix(str(path)).split()) > 5
