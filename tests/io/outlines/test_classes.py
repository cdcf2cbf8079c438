import pytest

from napari_woperator.compute import ClassTable
from napari_woperator.compute.data import get_default_colour
from napari_woperator.io.outlines.classes import select_outline_classes

PIXEL_TABLE = ClassTable.from_ids([1, 2], {2: "nucleus"}, {2: "#123456"})
KIND_TABLE = ClassTable.from_ids([1, 2], {1: "negative", 2: "positive"})


def test_objects_outside_an_analysis_get_their_pixel_class():
    assert select_outline_classes("objects", (), ClassTable(), PIXEL_TABLE, 2) == (PIXEL_TABLE, 2)


@pytest.mark.parametrize(
    ("analysis_names", "kind_table", "class_id", "colour_id"),
    [
        (("nuclei", "cells"), ClassTable(), 2, 2),
        (("cells",), KIND_TABLE, None, 1),
        ((), KIND_TABLE, 2, 1),
        ((), ClassTable(), None, 1),
    ],
)
def test_other_objects_get_their_kind_or_set(analysis_names, kind_table, class_id, colour_id):
    class_table, default_id = select_outline_classes("cells", analysis_names, kind_table, PIXEL_TABLE, class_id)
    assert (class_table.names[default_id], class_table.colours[default_id]) == ("cells", get_default_colour(colour_id))
    assert class_table.drop_class(default_id) == kind_table
