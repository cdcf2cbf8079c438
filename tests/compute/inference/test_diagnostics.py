import numpy as np
import pytest
from scipy import ndimage

from napari_woperator import samples
from napari_woperator.compute import train
from napari_woperator.samples import draw_strokes
from tests.scenes import make_cells

IMAGE, TRUTH = make_cells(0)
OUT_OF_DISTRIBUTION_IMAGES = {
    "out of focus": make_cells(1, blur_sigma=6)[0],
    "inverted": 3000 - make_cells(1)[0],
    "texture": samples.textures().image * 4.0,
}
RGB_TRANSFORMS = {
    "reversed channels": lambda image: image[..., ::-1],
    "greyscale": lambda image: image[..., [1, 1, 1]],
    "blurred": lambda image: ndimage.gaussian_filter(image, 4, axes=(0, 1)),
}


def collect_warnings(operator, image, **options):
    messages = []
    operator.predict(image, report=messages.append, **options)
    return messages


@pytest.fixture(scope="module")
def operator(method):
    return train(IMAGE, draw_strokes(TRUTH), method=method)


@pytest.mark.parametrize("kind", OUT_OF_DISTRIBUTION_IMAGES)
def test_out_of_distribution_image_is_reported(operator, kind):
    (message,) = collect_warnings(operator, OUT_OF_DISTRIBUTION_IMAGES[kind])
    assert message.startswith("The image is unlike the training images")


def test_warning_lists_out_of_distribution_frames(operator):
    dim_image, _ = make_cells(2, signal=150)
    empty_image, _ = make_cells(cell_count=0)
    inverted_image = OUT_OF_DISTRIBUTION_IMAGES["inverted"]
    movie = np.stack([IMAGE, inverted_image, dim_image, OUT_OF_DISTRIBUTION_IMAGES["out of focus"], empty_image])
    (message,) = collect_warnings(operator, movie, axes="TYX")
    assert message.startswith("Frames 1, 3 are unlike")


def test_small_out_of_distribution_region_is_not_reported(operator):
    image = np.tile(IMAGE, (4, 4))
    image[:400, :400] = OUT_OF_DISTRIBUTION_IMAGES["inverted"]
    assert collect_warnings(operator, image) == []


@pytest.mark.parametrize("transform", RGB_TRANSFORMS.values(), ids=RGB_TRANSFORMS)
def test_different_stain_or_focus_is_reported_but_exposure_is_not(transform):
    sample = samples.tissue()
    operator = train(sample.image, sample.strokes)
    assert collect_warnings(operator, sample.image[::-1] // 2) == []
    assert len(collect_warnings(operator, transform(sample.image))) == 1


def test_mostly_empty_slide_is_not_reported():
    sample = samples.tissue()
    operator = train(sample.image, sample.strokes)
    slide = np.random.default_rng(0).normal(235, 2, (700, 700, 3))
    slide[200:400, 300:500] = sample.image[:200, :200]
    assert collect_warnings(operator, slide) == []
    assert np.mean(operator.predict(slide)[210:390, 310:490] == operator.predict(sample.image)[10:190, 10:190]) > 0.9
