"""ROIs as ImageJ writes and interprets them."""

import math
import struct
import zipfile

import numpy as np
import pytest
import roifile
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi
from shapely import box

from napari_woperator.compute import ClassTable, Image, InputError
from napari_woperator.io.outlines import Outline, rasterise_outlines, read_outlines, write_rois
from tests.io.outlines.helpers import rasterise_on_shape, trace_all_objects

BOUNDS = {"left": 10, "top": 20, "right": 70, "bottom": 60}
SUBPIXEL_BOUNDS = {"options": ROI_OPTIONS.SUB_PIXEL_RESOLUTION, "xd": 1.25, "yd": 2, "widthd": 10.5, "heightd": 4}
MAIN_AXIS = {"roitype": ROI_TYPE.FREEHAND, "x1": 20, "y1": 20, "x2": 50, "y2": 60}


def read_roi_fields(directory, **fields):
    ImagejRoi(**fields).tofile(directory / "a.roi")
    return read_outlines(directory / "a.roi")


def read_point_roi(directory, counters, positions):
    """Return the outlines of a multi-point ROI whose points lie on the diagonal."""
    point_count = len(counters)
    return read_roi_fields(
        directory,
        roitype=ROI_TYPE.POINT,
        right=point_count,
        bottom=point_count,
        n_coordinates=point_count,
        integer_coordinates=np.arange(point_count, dtype=np.int32).repeat(2).reshape(-1, 2),
        counters=np.array(counters, np.uint8),
        counter_positions=np.array(positions, np.uint32),
    )


def encode_float_parameter(value):
    """Return the roifile fields that share their four bytes with the aspect ratio or width `value`."""
    names = ("arrow_style_or_aspect_ratio", "arrow_head_size", "rounded_rect_arc_size")
    return dict(zip(names, struct.unpack(">BBh", struct.pack(">f", value)), strict=True))


def encode_path(*values):
    return {"roitype": ROI_TYPE.RECT, "multi_coordinates": np.array(values, "f4"), "shape_roi_size": len(values)}


def create_image(axes, *leading_sizes):
    return Image(np.zeros((*leading_sizes, 16, 16), np.uint8), axes)


@pytest.mark.parametrize(
    ("fields", "expected_area"),
    [
        ({"roitype": ROI_TYPE.RECT, **BOUNDS}, 2400),
        ({"roitype": ROI_TYPE.RECT, **SUBPIXEL_BOUNDS}, 42),
        ({"roitype": ROI_TYPE.RECT, "rounded_rect_arc_size": 20, **BOUNDS}, 2000 + 100 * math.pi),
        ({"roitype": ROI_TYPE.OVAL, **BOUNDS}, 600 * math.pi),
        ({"subtype": ROI_SUBTYPE.ELLIPSE, **MAIN_AXIS, **encode_float_parameter(0.4)}, 250 * math.pi),
        ({"subtype": ROI_SUBTYPE.ROTATED_RECT, **MAIN_AXIS, **encode_float_parameter(12)}, 600),
        (encode_path(0, 0, 0, 2, 30, 60, 60, 0, 4), 1200),
        (encode_path(0, 0, 0, 3, 0, 50, 50, 50, 50, 0, 4, 0, 20, 5, 1, 30, 5, 1, 30, 15, 4), 1450),
    ],
)
def test_area_of_each_roi_type(tmp_path, fields, expected_area):
    (outline,) = read_roi_fields(tmp_path, **fields)
    assert outline.geometry.area == pytest.approx(expected_area, rel=1e-3)


def test_line_passes_through_pixel_centres(tmp_path):
    line = {"roitype": ROI_TYPE.LINE, "x1": 2, "y1": 5, "x2": 12, "y2": 5}
    thin = rasterise_on_shape(read_roi_fields(tmp_path, **line, stroke_width=0))
    assert thin.labels.indices.tolist() == [[5] * 11, list(range(2, 13))]
    wide = rasterise_on_shape(read_roi_fields(tmp_path, **line, stroke_width=3))
    assert wide.labels.pixel_counts == {1: 30}
    assert set(wide.labels.indices[0]) == {4, 5, 6}
    assert wide.objects.pixel_counts == {}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, None),
        ({"group": 3}, "group 3"),
        ({"group": 3, "props": "Class: 007\n"}, "007"),
        (
            {"props": "qupath.object.classification: Tumor: Positive\nqupath.object.type: annotation\n"},
            "Tumor: Positive",
        ),
    ],
)
def test_class_name_is_read_from_properties_or_group(tmp_path, fields, expected):
    (outline,) = read_roi_fields(tmp_path, roitype=ROI_TYPE.RECT, **BOUNDS, **fields)
    assert outline.class_name == expected


@pytest.mark.parametrize(("name", "expected"), [("Tumor: Positive", "Tumor: Positive"), ("é1", r"\u00e9\u0031")])
def test_class_name_is_written_as_qupath_property(tmp_path, name, expected):
    write_rois(tmp_path / "a.zip", [Outline(box(0, 0, 2, 2), name)])
    assert f"qupath.object.classification: {expected}\n" in roifile.roiread(tmp_path / "a.zip")[0].props


@pytest.mark.parametrize("fields", [{"position": 3}, {"name": "0003-0040-0040"}])
def test_stack_position_indexes_the_only_stack_axis(tmp_path, fields):
    outlines = read_roi_fields(tmp_path, roitype=ROI_TYPE.RECT, **BOUNDS, **fields)
    for axes in ("ZYX", "TYX"):
        assert set(rasterise_on_shape(outlines, (4, 80, 80), axes).labels.indices[0]) == {2}
    assert rasterise_on_shape(outlines).labels.pixel_counts == {1: 2400}
    with pytest.raises(InputError, match="both slices and frames"):
        rasterise_on_shape(outlines, (4, 4, 80, 80), "TZYX")


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (create_image("ZCYX", 6, 2), [[1, 1, 4]]),
        (create_image("ZCYX", 6, 2).with_channels([1]), [[1, 1, 4]]),
        (create_image("TCYX", 6, 2), [[1, 1, 4]]),
        (create_image("TZCYX", 2, 3, 2), [[0, 0, 1], [1, 1, 1]]),
        (create_image("ZYX", 12), [[2, 3, 8]]),
    ],
)
def test_point_positions_are_flat_stack_indices(tmp_path, image, expected):
    outlines = read_point_roi(tmp_path, counters=[0, 0, 0], positions=[3, 4, 9])
    assert rasterise_outlines(outlines, image, ClassTable()).labels.indices[:-2].tolist() == expected


def test_point_counters_are_classes(tmp_path):
    labels, _, class_table = rasterise_on_shape(read_point_roi(tmp_path, counters=[0, 2, 2], positions=[0, 0, 0]))
    assert [class_table.names[class_id] for class_id in labels.ids] == ["outlined", "counter 2", "counter 2"]


@pytest.mark.parametrize(
    ("axes", "leading_sizes", "expected"),
    [
        ("TYX", (3,), (0, 0, 3)),
        ("TZYX", (3, 1), (0, 0, 3)),
        ("ZYX", (3,), (3, 0, 3)),
        ("TZYX", (3, 2), (2, 3, 0)),
    ],
)
def test_hyperstack_frame_is_written_only_with_slices(tmp_path, axes, leading_sizes, expected):
    objects = np.zeros((*leading_sizes, 8, 8), np.uint8)
    objects.reshape(-1, 8, 8)[-1, 2:4, 2:4] = 1
    write_rois(tmp_path / "a.zip", trace_all_objects(objects, axes))
    (roi,) = roifile.roiread(tmp_path / "a.zip")
    assert (roi.z_position, roi.t_position, roi.position) == expected


def test_written_rois_have_unique_names_and_one_based_positions(tmp_path):
    outlines = [Outline(box(0, 0, 1, 1), z=2, frame=0, name=name) for name in ("a/b", "a/b", "A_b-2")]
    write_rois(tmp_path / "a.zip", outlines)
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert archive.namelist() == ["a_b.roi", "a_b-2.roi", "A_b-2-2.roi"]
    assert {(roi.z_position, roi.t_position) for roi in roifile.roiread(tmp_path / "a.zip")} == {(3, 1)}
