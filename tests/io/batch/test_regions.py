"""The frames and slices to which a region applies."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import roifile
from shapely import box

from napari_woperator.compute import Image
from napari_woperator.compute.data.boxes import get_full_box
from napari_woperator.io import ImageSource
from napari_woperator.io.batch.regions import RegionFile
from napari_woperator.io.outlines import Outline, write_geojson
from tests.io.scenes import save_tiff


def load_mask(path, axes, shape, warnings):
    image = Image(np.broadcast_to(np.uint8(0), shape), axes)
    return RegionFile(str(path), None, ImageSource((Path("a.tif"),))).load_mask(image, None, warnings.append)


def measure_areas(path, axes, shape):
    """Return the pixel count of the region on each plane, and the warnings."""
    warnings = []
    mask = load_mask(path, axes, (*shape, 8, 8), warnings)
    return mask[get_full_box(mask.shape)].sum(axis=(-2, -1)).tolist(), warnings


def write_rois(path, positions):
    """Write squares of sizes 1, 2, 3 and so on, at `positions`."""
    rois = [
        roifile.ImagejRoi(roitype=roifile.ROI_TYPE.RECT, name=str(size), right=size, bottom=size, **position)
        for size, position in enumerate(positions, 1)
    ]
    roifile.roiwrite(path, rois)
    return path


@pytest.mark.parametrize(
    ("axes", "shape", "positions", "expected"),
    [
        ("TYX", (3,), [{"position": 1}, {"position": 3}, {"position": 2}], [1, 9, 4]),
        ("ZYX", (2,), [{"position": 2}, {"position": 1}], [4, 1]),
        ("TYX", (3,), [{"position": 2}], [1, 1, 1]),
        ("TYX", (3,), [{}, {"position": 2}], [1, 4, 1]),
        ("CYX", (2,), [{"position": 1}, {"position": 2}], 4),
        ("TZYX", (2, 2), [{"position": 3}], [[1, 1], [1, 1]]),
        ("TZYX", (2, 2), [{"t_position": 2, "z_position": 2}], [[1, 1], [1, 1]]),
        ("TZYX", (2, 2), [{"t_position": t, "z_position": 2} for t in (1, 2)], [[1, 1], [4, 4]]),
        ("TZYX", (2, 2), [{"z_position": z} for z in (1, 2)], [[1, 4], [1, 4]]),
        ("ZTYX", (2, 2), [{"t_position": t, "z_position": 1} for t in (1, 2)], [[1, 4], [1, 4]]),
    ],
)
def test_rois_apply_to_their_planes(tmp_path, axes, shape, positions, expected):
    assert measure_areas(write_rois(tmp_path / "a.zip", positions), axes, shape) == (expected, [])


def test_frames_without_outlines_and_outlines_without_frames_are_reported(tmp_path):
    write_geojson(tmp_path / "a.geojson", [Outline(box(0, 0, 2, 2), frame=frame) for frame in (0, 2, 3)])
    areas, warnings = measure_areas(tmp_path / "a.geojson", "TYX", (3,))
    assert areas == [4, 0, 4]
    assert "no outline on 1 of 3 frames" in warnings[0]
    assert "up to number 4" in warnings[1]


@pytest.mark.parametrize(("mask_axes", "expected"), [("ZYX", [[0, 64], [0, 64]]), ("TYX", [[0, 0], [64, 64]])])
def test_mask_is_repeated_along_the_axis_that_it_lacks(tmp_path, mask_axes, expected):
    path = save_tiff(tmp_path / "a.tif", np.indices((2, 8, 8), np.uint8)[0], mask_axes)
    assert measure_areas(path, "TZYX", (2, 2)) == (expected, [])


def test_memory_grows_with_the_outline_and_not_the_area(tmp_path):
    size = 20_000
    write_geojson(tmp_path / "a.geojson", [Outline(box(0, 0, size, size))])
    tracemalloc.start()
    mask = load_mask(tmp_path / "a.geojson", "TYX", (100, size, size), [])
    assert mask[99:100, 5000:5100, 5000:5100].all()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1000 * size
