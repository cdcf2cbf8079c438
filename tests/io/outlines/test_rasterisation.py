import numpy as np
import pytest
import shapely
from shapely import box

from napari_woperator.compute import ClassTable, InputError
from napari_woperator.io.outlines import Outline
from tests.io.outlines.helpers import rasterise_on_shape, to_dense


def test_outline_without_slice_is_rejected_on_stack():
    outlines = [Outline(box(0, 0, 2, 2), name="a")]
    with pytest.raises(InputError, match='"a" specifies no slice, but the image has 3 slices'):
        rasterise_on_shape(outlines, (3, 9, 9), "ZYX")
    assert rasterise_on_shape(outlines, (1, 9, 9), "ZYX").labels.pixel_counts == {1: 4}


def test_existing_classes_keep_their_ids_and_smaller_areas_take_priority():
    outlines = [
        Outline(box(2, 2, 4, 4), "new", "#112233"),
        Outline(box(0, 0, 9, 9), "old", "#445566"),
        Outline(box(5, 5, 6, 8)),
        Outline(shapely.Point(2.5, 2.5), "old"),
    ]
    existing_classes = ClassTable.from_ids([2], {2: "old"}, {2: "#abcdef"})
    labels, objects, class_table = rasterise_on_shape(outlines, class_table=existing_classes)
    assert class_table.names == {1: "new", 2: "old", 3: "outlined"}
    assert (class_table.colours[1], class_table.colours[2]) == ("#112233", "#abcdef")
    assert labels.pixel_counts == {1: 3, 2: 75, 3: 3}
    assert objects.pixel_counts == {1: 4, 2: 74, 3: 3}


def test_pixel_is_labelled_if_its_centre_is_inside():
    annulus = shapely.Point(20.3, 3.1).buffer(17.7) - shapely.Point(22, 8.2).buffer(4.4)
    y, x = np.mgrid[:30, :33] + 0.5
    labels = rasterise_on_shape([Outline(annulus)], (30, 33, 3), "YXS").labels
    np.testing.assert_array_equal(to_dense(labels), shapely.contains_xy(annulus, x, y))


def test_object_id_joins_slices_but_not_frames_or_duplicates():
    positions = [(0, 0, 0), (0, 1, 0), (1, 0, 0), (0, 0, 2)]
    outlines = [Outline(box(x, 0, x + 1, 1), frame=frame, z=z, object_id=7) for frame, z, x in positions]
    assert rasterise_on_shape(outlines, (2, 2, 4, 4), "TZYX").objects.pixel_counts == {1: 2, 2: 1, 3: 1}


def test_error_for_outlines_outside_image_states_both_bounding_boxes():
    with pytest.raises(InputError, match=r"x 200 to 210, y 5 to 9.*x 0 to 60, y 0 to 40"):
        rasterise_on_shape([Outline(box(200, 5, 210, 9))], (40, 60))
