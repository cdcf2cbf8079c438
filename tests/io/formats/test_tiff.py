import pickle

import dask.array as da
import numpy as np
import PIL.Image
import pytest
import tifffile

from napari_woperator.io import read_image, read_images
from tests.io import vendors
from tests.io.formats.pixel_checks import GREY, RGB, assert_pixels_equal, create_pixels
from tests.io.scenes import create_noise, save_tiff

TIFF_VARIANTS = {
    "hyperstack": ((2, 3, 2, 40, 50), "TZCYX", np.uint16, {"imagej": True, "byteorder": ">"}),
    "composite": ((3, 40, 50), "CYX", np.uint8, {"imagej": True}),
    "one-directory": ((6, 40, 50), "ZYX", np.uint8, {"imagej": True, "truncate": True}),
    "ome": ((3, 5, 40, 50), "CZYX", np.int8, {"ome": True, "compression": "zlib"}),
    "bilevel": ((60, 50), "YX", bool, {}),
    "packbits": ((60, 50), "YX", np.uint8, {"compression": "packbits", "rowsperstrip": 7}),
    "tiled": ((70, 90), "YX", np.float32, {"tile": (16, 16), "compression": "zstd", "bigtiff": True}),
    "rgb16": ((40, 50, 3), "YXS", np.uint16, {"compression": "lzw", "byteorder": ">"}),
    "rgba": ((40, 50, 4), "YXS", np.uint8, {}),
    "planar": ((3, 40, 50), "SYX", np.uint8, {"planarconfig": "separate"}),
}
UIC1_TAG = 33628
UIC2_TAG = 33629
FEI_HELIOS_TAG = 34682


@pytest.mark.parametrize(("shape", "axes", "dtype", "options"), TIFF_VARIANTS.values(), ids=TIFF_VARIANTS)
def test_pixels_and_axes(tmp_path, shape, axes, dtype, options, is_streamed):
    data = create_noise(shape, dtype)
    image = read_image(save_tiff(tmp_path / "a.TIF", data, axes, **options))
    assert image.axes == axes
    assert image.spacing is None
    assert isinstance(image.data, da.Array) == is_streamed
    np.testing.assert_array_equal(np.asarray(image.data), data, strict=True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(image.data)), data)


def test_appended_planes_form_one_stack(tmp_path, is_streamed):
    stack = create_noise((5, 40, 50))
    for plane in stack:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif", "ZYX").data, stack)


def test_thumbnail_is_skipped_but_second_image_is_not(tmp_path):
    for name, second_shape in {"thumbnail": (4, 5), "positions": (40, 50)}.items():
        with tifffile.TiffWriter(tmp_path / f"{name}.ome.tif") as file:
            file.write(create_noise((40, 50)))
            file.write(create_noise(second_shape))
    assert read_image(tmp_path / "thumbnail.ome.tif").data.shape == (40, 50)
    with pytest.raises(ValueError, match="2 separate images"):
        read_image(tmp_path / "positions.ome.tif")


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {"ome": True, "compression": "zlib"}, {}])
@pytest.mark.parametrize("retained_fraction", [0.02, 0.5, 0.8])
def test_truncated_stack_is_rejected(tmp_path, options, retained_fraction):
    path = save_tiff(tmp_path / "truncated.tif", create_noise((6, 60, 70)), "ZYX", **options)
    path.write_bytes(path.read_bytes()[: int(retained_fraction * path.stat().st_size)])
    with pytest.raises(ValueError, match=r"truncated\.tif cannot be read"):
        read_image(path)


@pytest.mark.parametrize(
    ("options", "expected_spacing", "expected_unit"),
    [
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "\\u00B5m"}}, (0.5, 0.25), "micrometer"),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "nm"}}, (0.00025, 0.00025), "micrometer"),
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "furlong"}}, (0.5, 0.25), None),
        ({"ome": True, "metadata": {"PhysicalSizeX": 2, "PhysicalSizeY": 3}}, (3, 2), "micrometer"),
        ({"resolution": (20000, 20000), "resolutionunit": "centimeter"}, (0.5, 0.5), "micrometer"),
        ({"resolution": (300, 300), "resolutionunit": "inch"}, None, None),
    ],
)
def test_pixel_size(tmp_path, options, expected_spacing, expected_unit):
    image = read_image(save_tiff(tmp_path / "a.tif", create_noise((20, 30)), "YX", **options))
    assert image.spacing == pytest.approx(expected_spacing)
    assert image.unit == expected_unit


@pytest.mark.parametrize(
    ("unit", "resolution", "resolution_unit", "expected_spacing"),
    [
        (r"\u00C5", 0.1, "none", (0.001, 0.001)),
        (r"\u03BCm", 2, "none", (0.5, 0.5)),
        (r"\u00B5m", 2, "none", (0.5, 0.5)),
        ("um", 20_000, "centimeter", (0.5, 0.5)),
        ("cm", 100, "centimeter", (100, 100)),
        ("inch", 96, "inch", None),
        ("inch", 63.5, "inch", (400, 400)),
        ("inch", 2540, "inch", (10, 10)),
    ],
)
def test_imagej_units(tmp_path, unit, resolution, resolution_unit, expected_spacing):
    options = {"resolution": (resolution, resolution), "resolutionunit": resolution_unit, "metadata": None}
    tifffile.imwrite(tmp_path / "a.tif", GREY, description=f"ImageJ=1.54f\nunit={unit}\n", **options)
    assert read_image(tmp_path / "a.tif").spacing == pytest.approx(expected_spacing)


@pytest.mark.parametrize("imagej", [False, True])
@pytest.mark.parametrize(("tag", "value"), [("XResolution", (0, 0)), ("YResolution", (5, 0)), ("ResolutionUnit", 9)])
def test_invalid_resolution_tag_is_ignored(tmp_path, tag, value, imagej):
    data = create_noise((20, 30))
    path = save_tiff(tmp_path / "a.tif", data, imagej=imagej)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[tag].overwrite(value)
    image = read_image(path)
    np.testing.assert_array_equal(image.data, data)
    assert image.spacing is None


def test_palette_and_inversion_are_applied_except_in_imagej_files(tmp_path, is_streamed):
    stored = create_noise((40, 60))
    table = np.random.default_rng(0).integers(0, 256, (3, 256), np.uint16)
    cases = [
        ({"photometric": "palette", "colormap": table * 257}, table.T[stored]),
        ({"photometric": "palette", "colormap": table[[0, 0, 0]] * 257}, table[0][stored]),
        ({"photometric": "miniswhite"}, 255 - stored),
    ]
    for options, displayed in cases:
        for imagej, expected in ((False, displayed), (True, stored)):
            tifffile.imwrite(tmp_path / "a.tif", stored, imagej=imagej, **options)
            np.testing.assert_array_equal(read_image(tmp_path / "a.tif").data, expected)


@pytest.mark.parametrize("planar_config", ["contig", "separate"])
def test_ycbcr_is_converted_to_rgb(tmp_path, planar_config, is_streamed):
    ycbcr = np.array(PIL.Image.fromarray(RGB).convert("YCbCr"))
    if planar_config == "separate":
        ycbcr = np.moveaxis(ycbcr, -1, 0)
    options = {"planarconfig": planar_config, "subsampling": (1, 1), "metadata": None}
    tifffile.imwrite(tmp_path / "a.tif", ycbcr, photometric="ycbcr", **options)
    image = read_image(tmp_path / "a.tif")
    np.testing.assert_allclose(np.moveaxis(np.asarray(image.data, int), image.axes.index("S"), -1), RGB, atol=3)


def test_jpeg_compressed_ycbcr_is_not_converted_twice(tmp_path):
    red = np.full((32, 32, 3), (200, 0, 0), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", red, compression="jpeg")
    np.testing.assert_allclose(read_image(tmp_path / "a.tif").data.astype(int), red, atol=3)


@pytest.mark.parametrize("xml_location", ["each", "master", "companion"])
def test_any_file_of_multi_file_ome_tiff_gives_entire_image(tmp_path, xml_location, is_streamed):
    stack = create_pixels(3, 40, 50)
    for path in vendors.save_ome_files(tmp_path, stack, xml_location).iterdir():
        assert_pixels_equal(read_image(path), stack, "ZYX")
    (tmp_path / "stack-1.ome.tif").unlink()
    with pytest.raises(ValueError, match="planes that it lists are missing"):
        read_image(tmp_path / "stack-0.ome.tif")


def test_ome_series_keeps_its_metadata_without_sibling_files(tmp_path):
    images = "".join(
        f'<Image><Pixels DimensionOrder="XYZCT" SizeX="48" SizeY="32" SizeZ="1" SizeC="1" SizeT="1" '
        f'PhysicalSizeX="{index}" PhysicalSizeY="{index}"><Channel Name="dye {index}"/>'
        f'<TiffData PlaneCount="1"><UUID FileName="{index}.ome.tif">id{index}</UUID></TiffData></Pixels></Image>'
        for index in (1, 2, 3)
    )
    tifffile.imwrite(tmp_path / "2.ome.tif", GREY, description=f'<OME UUID="id2">{images}</OME>', metadata=None)
    image = read_image(tmp_path / "2.ome.tif")
    assert image.spacing == (2, 2)
    assert image.channel_names == ("dye 2",)


def test_svs_gives_calibrated_scan_without_thumbnail_and_label(tmp_path, is_streamed):
    scan = create_pixels(96, 128, 3).astype(np.uint8)
    options = {"photometric": "rgb", "metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.svs") as file:
        file.write(scan, tile=(32, 32), description="Aperio Image Library\r\n128x96|AppMag = 20|MPP = 0.499", **options)
        file.write(scan[::4, ::4], description="Aperio Image Library\r\n128x96 -> 32x24", **options)
        file.write(scan[:90, :90], subfiletype=1, description="Aperio Image Library\r\nlabel 90x90", **options)
    (image,) = read_images(tmp_path / "a.svs")
    assert_pixels_equal(image, scan, "YXS")
    assert image.spacing == (0.499, 0.499)


def test_scn_overview_is_skipped(tmp_path):
    images = "".join(
        f'<image name="i{ifd}"><pixels><dimension ifd="{ifd}"/></pixels><view sizeX="{size}" sizeY="{size}"/></image>'
        for ifd, size in enumerate((900, 30))
    )
    xml = f'<scn><collection sizeX="900" sizeY="900">{images}</collection></scn>'
    with tifffile.TiffWriter(tmp_path / "a.scn") as file:
        file.write(RGB[::-1], tile=(16, 16), description=xml, metadata=None)
        file.write(RGB, tile=(16, 16), metadata=None)
    np.testing.assert_array_equal(read_image(tmp_path / "a.scn").data, RGB)


def test_qptiff_channel_names(tmp_path):
    planes = create_pixels(2, 64, 64)
    options = {
        "software": "PerkinElmer-QPI",
        "metadata": None,
        "resolution": (2e4, 2e4),
        "resolutionunit": "centimeter",
    }
    with tifffile.TiffWriter(tmp_path / "a.qptiff") as file:
        for plane, name in zip(planes, vendors.CHANNEL_NAMES, strict=True):
            file.write(plane, tile=(32, 32), description=f"<Description><Name>{name}</Name></Description>", **options)
        file.write(np.zeros((20, 20, 3), np.uint8), subfiletype=1, description="<Description/>", **options)
    image = read_image(tmp_path / "a.qptiff")
    assert_pixels_equal(image, planes, "CYX")
    assert image.channel_names == vendors.CHANNEL_NAMES
    assert image.spacing == (0.5, 0.5)


def test_stk_pixels(tmp_path):
    plane_count = 3
    stack = create_pixels(plane_count, 20, 30)
    # For each plane: the Z distance as a fraction, and the date and time of creation and of modification.
    plane_values = [value for z in range(plane_count) for value in (2, 1, 2_460_000, 1000 * z, 2_460_000, 0)]
    tags = [(UIC1_TAG, "I", 2, (3, 0), True), (UIC2_TAG, "2I", 3 * plane_count, plane_values, True)]
    tifffile.imwrite(tmp_path / "a.stk", stack, photometric="minisblack", truncate=True, extratags=tags)
    with tifffile.TiffFile(tmp_path / "a.stk", mode="r+") as file:
        file.pages.first.tags["ImageDescription"].overwrite("")
        file.filehandle.seek(file.pages.first.tags[UIC2_TAG].offset + 4)
        file.filehandle.write(plane_count.to_bytes(4, "little"))  # MetaMorph counts planes here, not values
    assert_pixels_equal(read_image(tmp_path / "a.stk"), stack, "ZYX")


def test_fei_sem_pixel_size(tmp_path):
    settings = "[Scan]\r\nPixelWidth=2.5e-009\r\nPixelHeight=5e-009\r\n"
    tifffile.imwrite(tmp_path / "a.tif", create_pixels(20, 30), extratags=[(FEI_HELIOS_TAG, "s", 0, settings, True)])
    assert read_image(tmp_path / "a.tif").spacing == pytest.approx((0.005, 0.0025))
