import imageio.v3 as iio
import numpy as np
import PIL.Image
import pytest

from napari_woperator.compute import Image
from napari_woperator.io import read_examples, read_labels
from tests.io.scenes import create_noise, create_scene, save_palette_png, save_tiff

BLACK = (0, 0, 0)
WHITE = (255, 255, 255)
RED = (255, 0, 0)
GREEN = (0, 255, 0)
BLUE = (0, 0, 255)


def test_class_ids_do_not_depend_on_encoding(tmp_path):
    _, _, strokes = create_scene()
    colours = {3: "#102030", 7: "#ff8800"}
    table = np.zeros((8, 3), np.uint8)
    table[3] = (16, 32, 48)
    table[7] = (255, 136, 0)
    rgb_on_white = np.where(strokes[..., np.newaxis], table[strokes], 255)
    alpha = np.where(strokes > 0, 255, 0)
    save_palette_png(tmp_path / "palette.png", strokes, table)
    iio.imwrite(tmp_path / "grey-rgb.png", np.dstack([strokes] * 3))
    iio.imwrite(tmp_path / "colour.png", table[strokes])
    iio.imwrite(tmp_path / "transparent.png", np.dstack([rgb_on_white, alpha]).astype(np.uint8))
    save_tiff(tmp_path / "floats.tif", strokes.astype(np.float32))
    save_tiff(tmp_path / "padded.tif", strokes[np.newaxis, np.newaxis], "ZCYX")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_labels(path, colours=colours).data, strokes, path.name)
    assert read_labels(tmp_path / "palette.png").colours == colours


def test_colour_has_same_id_in_all_training_files(tmp_path):
    image_path = save_tiff(tmp_path / "image.tif", create_noise((1, 3)))
    pairs = []
    for index, row in enumerate([(WHITE, BLACK, BLACK), (RED, GREEN, BLACK), (WHITE, RED, BLUE)]):
        labels_path = tmp_path / f"{index}.png"
        iio.imwrite(labels_path, np.array([row], np.uint8))
        pairs.append((image_path, labels_path))
    project = read_examples(pairs)
    assert [entry.strokes.tolist() for entry in project.entries] == [[[255, 0, 0]], [[2, 1, 0]], [[255, 2, 3]]]
    assert project.colours == {1: "#00ff00", 2: "#ff0000", 3: "#0000ff"}

    ids_path = save_tiff(tmp_path / "ids.tif", np.array([[1, 2, 0]], np.uint8))
    with pytest.raises(ValueError, match="which colour is which id"):
        read_examples([*pairs, (image_path, ids_path)])


def test_photograph_and_jpeg_are_rejected(tmp_path):
    iio.imwrite(tmp_path / "photo.png", create_noise((20, 30, 3)))
    iio.imwrite(tmp_path / "mask.jpg", create_noise((20, 30)))
    with pytest.raises(ValueError, match=r"photo\.png.*600 colours"):
        read_labels(tmp_path / "photo.png")
    with pytest.raises(ValueError, match="JPEG changes pixel values"):
        read_labels(tmp_path / "mask.jpg")


def test_labels_are_aligned_by_axes_or_rejected_with_both_shapes(tmp_path):
    labels = create_noise((2, 2, 20, 30))
    path = save_tiff(tmp_path / "a.tif", labels, "ZTYX")
    aligned = read_labels(path, Image(np.zeros((2, 3, 2, 20, 30)), "TCZYX"))
    np.testing.assert_array_equal(aligned.data, labels.swapaxes(0, 1))
    with pytest.raises(ValueError, match=r"\(2, 2, 20, 30\).*\(20, 31\)"):
        read_labels(path, Image(np.zeros((20, 31)), "YX"))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_white_background_of_colour_strokes_is_unlabelled(tmp_path, mode):
    strokes = np.zeros((20, 30), int)
    for class_id, row in {1: 2, 2: 5, 3: 9}.items():
        strokes[row] = class_id
    colours = np.array([WHITE, BLACK, (0, 0, 200), (200, 0, 0)], np.uint8)
    if mode == "P":
        save_palette_png(tmp_path / "a.png", (3 - strokes).astype(np.uint8), colours[::-1])
    else:
        PIL.Image.fromarray(colours[strokes]).convert(mode).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_labels(tmp_path / "a.png").data, strokes)


@pytest.mark.parametrize("tint", [1, (1, 1, 1), (1, 0, 0)])
@pytest.mark.parametrize("supersampling", [2, 16])
def test_antialiased_mask_is_rejected_but_instance_mask_is_not(tmp_path, tint, supersampling):
    y, x = np.indices((48 * supersampling, 48 * supersampling)) / supersampling
    disc = np.hypot(y - 23.3, x - 24.6) < 15
    coverage = disc.reshape(48, supersampling, 48, supersampling).mean(axis=(1, 3))
    iio.imwrite(tmp_path / "disc.png", np.multiply.outer(255 * coverage, tint).astype(np.uint8))
    with pytest.raises(ValueError, match=r"disc\.png.*anti-aliased"):
        read_labels(tmp_path / "disc.png")

    instances = np.arange(144, dtype=np.uint8).reshape(12, 12).repeat(4, 0).repeat(4, 1)
    iio.imwrite(tmp_path / "instances.png", instances)
    np.testing.assert_array_equal(read_labels(tmp_path / "instances.png").data, instances)
