import imagecodecs
import imageio.v3 as iio
import numpy as np
import PIL.Image
import pytest

from napari_woperator.io import read_image
from tests.io.formats.pixel_checks import RGB
from tests.io.scenes import create_noise, save_palette_png, save_tiff


@pytest.mark.parametrize("sample_shape", [(), (3,), (4,)])
@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 2), (np.uint16, 501)])
def test_png_keeps_full_bit_depth(tmp_path, sample_shape, dtype, scale):
    expected = create_noise((20, 30, *sample_shape), dtype) * dtype(scale)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(expected))
    image = read_image(tmp_path / "a.png")
    assert image.axes == "YXS"[: expected.ndim]
    np.testing.assert_array_equal(image.data, expected, strict=True)


def test_grey_with_alpha_or_palette_is_read_as_grey(tmp_path):
    grey = create_noise((20, 30))
    grey_and_alpha = np.dstack([grey, np.full_like(grey, 255)])
    iio.imwrite(tmp_path / "alpha.png", grey_and_alpha)
    save_tiff(tmp_path / "alpha.tif", grey_and_alpha, extrasamples=["unassalpha"])
    save_palette_png(tmp_path / "palette.png", 255 - grey, [[255 - index] * 3 for index in range(256)])
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_image(path).data, grey, strict=True)


@pytest.mark.parametrize(("mode", "expected_shape"), [("L", (16, 24)), ("RGB", (16, 24, 3)), ("CMYK", (16, 24, 3))])
def test_jpeg_is_read_as_grey_or_rgb(tmp_path, mode, expected_shape):
    PIL.Image.new("RGB", (24, 16), (90, 90, 90)).convert(mode).save(tmp_path / "a.jpg")
    np.testing.assert_allclose(read_image(tmp_path / "a.jpg").data, np.full(expected_shape, 90), atol=2)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB"])
@pytest.mark.parametrize("name", ["a.bmp", "a.png"])
def test_bitmap_is_read_as_displayed(tmp_path, mode, name):
    bitmap = PIL.Image.fromarray(create_noise((20, 30, 3)) * 2).convert(mode)
    bitmap.save(tmp_path / name)
    expected = np.asarray(bitmap.convert("RGB") if mode == "P" else bitmap)
    actual = read_image(tmp_path / name).data
    np.testing.assert_array_equal(actual > 0 if mode == "1" else actual, expected)


@pytest.mark.parametrize(("name", "mode"), [("a.jpg", "RGB"), ("a.bmp", "RGB"), ("a.png", "P")])
def test_pillow_pixel_limit_is_disabled_only_while_reading(tmp_path, monkeypatch, name, mode):
    PIL.Image.fromarray(RGB).convert(mode).save(tmp_path / name)
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 10)
    assert read_image(tmp_path / name).data.shape == RGB.shape
    assert PIL.Image.MAX_IMAGE_PIXELS == 10
