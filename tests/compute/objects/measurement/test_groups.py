"""The optional groups of measurements, against scikit-image, skan and naive NumPy."""

from contextlib import contextmanager

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist
from skan import Skeleton
from skimage.measure import marching_cubes, mesh_surface_area, regionprops_table
from skimage.morphology import skeletonize

from napari_woperator.compute import Cancelled, Image, InputError, measure_objects, summarise
from napari_woperator.compute.objects.measurement import OPTIONAL_GROUPS, skeleton, views
from napari_woperator.compute.objects.measurement.table import COLUMN_GROUPS
from tests.test_manual import ROOT, run_python_examples

SPACINGS = [(1, 1), (0.5, 0.3), (2, 0.5, 0.4)]


def make_scene(spacing, seed=0):
    """Return irregular objects, some touching each other and the border, and an image of signed floats."""
    rng = np.random.default_rng(seed)
    ndim = len(spacing)
    shape = (70, 90) if ndim == 2 else (14, 30, 34)
    field = ndimage.gaussian_filter(rng.normal(size=shape), 2)
    objects = ndimage.label(ndimage.binary_opening(field > 0.3 * field.std()))[0] * 2
    objects[..., :15] += objects[..., :15] > 0
    return objects, Image(rng.normal(size=shape), "ZYX"[-ndim:], spacing, "um")


@contextmanager
def force_small_blocks(pixel_count, halo=12):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(views, "MAX_MASK_PIXELS", pixel_count)
        patch.setattr(views, "MAX_BLOCK_VALUES", pixel_count)
        patch.setattr(skeleton, "HALO_BY_NDIM", {2: (0, halo, halo), 3: (halo,) * 3})
        yield


def measure_with_skan(mask, spacing):
    pixels = skeletonize(np.pad(mask, 1))
    if pixels.sum() == ndimage.label(pixels, np.ones((3,) * mask.ndim))[1]:  # skan needs at least one edge
        return 0, 0
    graph = Skeleton(pixels, spacing=spacing)
    return graph.path_lengths().sum(), np.count_nonzero(graph.degrees > 2)


@pytest.mark.filterwarnings("ignore:Failed to get convex hull", "ignore:divide by zero")
@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("seed", range(3))
def test_intensity_and_hull_columns_match_regionprops(spacing, seed):
    objects, image = make_scene(spacing, seed)
    for object_id, box in enumerate(ndimage.find_objects(objects), 1):
        if box is not None and min(objects[box].shape) < 3:  # regionprops has no hull for coplanar voxels
            objects[objects == object_id] = 0
    actual = measure_objects(objects, image, groups=["intensity_statistics", "convex_hull"])
    properties = {f"{name}_intensity": f"intensity_{name}" for name in ("median", "min", "max", "std")}
    properties |= {"feret_diameter": "feret_diameter_max", "solidity": "solidity"}
    expected = regionprops_table(objects, image.data, list(properties.values()), spacing=spacing)
    for column, name in properties.items():
        np.testing.assert_allclose(actual[column], expected[name], rtol=1e-6, err_msg=column)


def test_flat_and_single_voxel_objects_have_a_hull():
    objects = np.zeros((3, 8, 8), int)
    objects[0, 0, 0] = 1
    objects[1, 2, 1:7] = 2
    table = measure_objects(objects, Image(objects, "ZYX", (2, 1, 1), "um"), groups=["convex_hull"])
    assert table["feret_diameter"].tolist() == [2, 6]
    assert table["solidity"].tolist() == [1, 1]


def test_surface_area_matches_marching_cubes():
    objects, image = make_scene(SPACINGS[2])
    table = measure_objects(objects, image, groups=["surface"])
    meshes = [marching_cubes(np.pad(objects == index, 1), 0.5, spacing=image.spacing) for index in table["object"]]
    expected = np.array([mesh_surface_area(*mesh[:2]) for mesh in meshes])
    np.testing.assert_allclose(table["surface_area"], expected, rtol=1e-5)
    np.testing.assert_allclose(table["sphericity"], np.cbrt(36 * np.pi * table["volume"] ** 2) / expected, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("spacing", SPACINGS)
def test_skeletons_of_objects_and_classes_match_skan(spacing):
    objects, image = make_scene(spacing)
    table = measure_objects(objects, image, groups=["skeleton"])
    expected = [measure_with_skan(objects == object_id, spacing) for object_id in table["object"]]
    np.testing.assert_allclose(np.column_stack([table["skeleton_length"], table["branch_points"]]), expected)
    assert table["branch_points"].any()

    labels = 1 + (objects > 0)
    region = np.indices(objects.shape[-2:])[1] > 8
    summary = summarise(labels, image, {1: "a", 2: "b", 3: "absent"}, groups=["skeleton"], within=region)
    expected = [measure_with_skan((labels == class_id) & region, spacing) for class_id in (1, 2, 3)]
    np.testing.assert_allclose(np.column_stack([summary["skeleton_length"], summary["branch_points"]]), expected)


def test_background_is_local_and_excludes_other_objects():
    objects = np.zeros((40, 120), int)
    objects[15:21, 10:16] = 1
    objects[5:35, 16:40] = 2
    objects[15:21, 90:96] = 3
    background = np.where(np.arange(120) < 65, 100, 300)
    pixels = np.stack([background + 50 * objects, 2 * background + objects])
    table = measure_objects(objects, Image(pixels, "CYX"), groups=["background"])
    assert table["background_intensity_1"].tolist() == [100, 100, 300]
    assert table["corrected_mean_intensity_1"].tolist() == [50, 100, 150]
    assert table["corrected_total_intensity_2"].tolist() == [36, 2 * 720, 3 * 36]
    confluent = measure_objects(objects + 1, Image(pixels, "CYX"), groups=["background"])
    assert np.isnan(confluent["corrected_mean_intensity_1"]).all()


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("is_plane_region", [False, True])
def test_distances_match_brute_force(spacing, is_plane_region, force_tile_shape):
    objects, image = make_scene(spacing)
    region_shape = objects.shape[-2:] if is_plane_region else objects.shape
    region = np.indices(region_shape).sum(axis=0) > 18
    with force_tile_shape((5, 11, 13)):
        table = measure_objects(objects, image, groups=["distances"], within=region)
    centroids = np.column_stack([table[axis] for axis in "zyx"[-len(spacing) :]])
    np.testing.assert_allclose(table["neighbour_distance"], np.sort(cdist(centroids, centroids))[:, 1])
    outside = np.argwhere(~region) * spacing[-region.ndim :]
    np.testing.assert_allclose(table["region_edge_distance"], cdist(centroids[:, -region.ndim :], outside).min(axis=1))


def test_distances_stay_within_a_frame():
    objects = np.zeros((2, 20, 30), int)
    objects[0, 4, 10] = 1
    objects[0, 8, 28] = 2
    objects[1, 4, 11] = 1
    table = measure_objects(objects, Image(objects, "TYX", (2, 1), "um"), groups=["distances"])
    np.testing.assert_allclose(table["neighbour_distance"], [np.hypot(8, 18), np.hypot(8, 18), np.nan])
    assert table["border_distance"].tolist() == [9, 1.5, 9]
    assert np.isnan(table["region_edge_distance"]).all()


@pytest.mark.parametrize(("spacing", "block_size"), [((0.5, 0.3), 3000), ((2, 0.5, 0.4), 40000)])
def test_tiled_equals_whole_and_reads_are_bounded(spacing, block_size):
    objects, image = make_scene(spacing)
    repeats = (1, 2, 3)[-len(spacing) :]
    objects = np.tile(np.minimum(objects, 3), repeats)  # object 3 spans the frame
    pixels = np.random.default_rng(0).normal(size=objects.shape)
    image = Image(pixels, image.axes, spacing, "um")
    expected = measure_objects(objects, image, groups=OPTIONAL_GROUPS)
    expected_summary = summarise(objects, image, {3: "a"}, groups=["skeleton"])
    read_sizes = []

    class RecordingArray:
        shape = objects.shape
        dtype = objects.dtype

        def __getitem__(self, box):
            read_sizes.append(objects[box].size)
            return objects[box]

    with force_small_blocks(block_size):
        actual = measure_objects(RecordingArray(), image, groups=OPTIONAL_GROUPS, threads=1)
        actual_summary = summarise(objects, image, {3: "a"}, groups=["skeleton"])
    assert max(read_sizes[1:]) < objects.size  # the first read is the one tile of the default columns
    for name in expected.keys() - {"unit"}:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-9, err_msg=name)
    for name in ("skeleton_length", "branch_points"):
        np.testing.assert_allclose(actual_summary[name], expected_summary[name])


@pytest.mark.parametrize("width", [30, 31])
def test_statistics_of_an_object_larger_than_a_block_match_numpy(width):
    pixels = np.random.default_rng(0).normal(size=(4, 21, width))
    pixels[1] = np.rint(pixels[1] * 3) - 5
    pixels[2] += 1e6
    pixels[3, 4, 5] = np.nan
    with force_small_blocks(1024):
        table = measure_objects(np.ones((21, width), int), Image(pixels, "CYX"), groups=["intensity_statistics"])
    for name in ("median", "min", "max", "std"):
        actual = [table[f"{name}_intensity_{channel}"][0] for channel in (1, 2, 3, 4)]
        np.testing.assert_allclose(actual, getattr(np, name)(pixels, axis=(1, 2)), rtol=1e-9)


@pytest.mark.parametrize("spacing", SPACINGS[1:])
def test_empty_and_lazy_objects_have_the_same_columns(spacing):
    objects, image = make_scene(spacing)
    table = measure_objects(da.from_array(objects, 20), image, groups=OPTIONAL_GROUPS)
    empty = measure_objects(objects * 0, image, groups=OPTIONAL_GROUPS)
    assert list(empty) == list(table)
    assert all(column.shape == (0,) for column in empty.values())
    assert ("sphericity" in table) == (len(spacing) == 3)


def test_progress_increases_and_can_cancel_a_group():
    objects, image = make_scene((1, 1))
    fractions = []
    measure_objects(objects, image, groups=OPTIONAL_GROUPS, threads=1, progress=fractions.append)
    assert fractions == sorted(fractions)
    assert 0.5 < fractions[-1] <= 1

    def cancel_after_tiles(fraction):
        if fraction > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        measure_objects(objects, image, groups=["skeleton"], progress=cancel_after_tiles)


def test_unknown_group_raises_input_error():
    objects, image = make_scene((1, 1))
    with pytest.raises(InputError, match=r"group 'feret'; the groups are .*convex_hull"):
        measure_objects(objects, image, groups=["feret"])


def test_manual_example_runs_and_lists_every_column():
    variables = run_python_examples("docs/measurements.md")
    assert (variables["table"]["feret_diameter"] >= variables["table"]["diameter"]).all()
    assert variables["summary"]["skeleton_length"].any()
    page = (ROOT / "docs/measurements.md").read_text("utf-8")
    for name in OPTIONAL_GROUPS:
        assert all(f"`{column.name}`" in page for column in COLUMN_GROUPS[name].columns)


def test_ball_has_the_sphericity_that_the_manual_states():
    ball = np.linalg.norm(np.indices((41, 41, 41)) - 20, axis=0) < 19
    assert measure_objects(ball, Image(ball, "ZYX"), groups=["surface"])["sphericity"] == pytest.approx(0.92, abs=0.01)
