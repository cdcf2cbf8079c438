import numpy as np
import pytest

from napari_woperator.io import read_image
from tests.io import vendors
from tests.io.formats.pixel_checks import GREY, assert_pixels_equal, create_pixels


def test_axes_follow_ilastik_axis_tags(tmp_path, is_streamed):
    data = create_pixels(3, 50, 40, 1, 2)
    image = read_image(vendors.save_ilastik_hdf5(tmp_path / "a.h5", data, "txyzc"))
    assert image.axes == "TCYX"
    assert_pixels_equal(image, data[..., 0, :], "TXYC")


@pytest.mark.parametrize("template", ["t00000/s00/{}/cells", "DataSet/ResolutionLevel {}/TimePoint 0/Channel 0/Data"])
def test_pyramid_gives_only_full_resolution(tmp_path, template):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        file[template.format(0)] = GREY
        file[template.format(1)] = GREY[::2, ::2]
    np.testing.assert_array_equal(read_image(tmp_path / "a.h5").data, GREY)
