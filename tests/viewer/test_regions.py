import numpy as np
import pytest
from napari.layers import Labels

from napari_woperator.compute import InputError
from napari_woperator.viewer.geometry.regions import RegionLayer
from napari_woperator.viewer.layers.axes import set_axis_labels


@pytest.mark.parametrize("misalignment", [{"scale": (1, 1)}, {"translate": (7, 5)}])
def test_region_with_fewer_axes_must_be_aligned_with_the_image(viewer, session, misalignment):
    layer = viewer.add_image(np.zeros((3, 16, 16), np.uint8), scale=(4, 2, 2), translate=(1, 5, 5))
    set_axis_labels((layer,), "TYX")
    image = session.images.get_image((layer,))
    mask = np.ones((16, 16), np.uint8)
    transform = {"scale": (2, 2), "translate": (5, 5)}
    aligned_region = RegionLayer.from_layer(Labels(mask, **transform), 0, 0)
    np.testing.assert_array_equal(aligned_region.create_mask(image), mask)
    misaligned_region = RegionLayer.from_layer(Labels(mask, **transform | misalignment), 0, 0)
    with pytest.raises(InputError, match="do not lie on the image's pixels"):
        misaligned_region.create_mask(image)
