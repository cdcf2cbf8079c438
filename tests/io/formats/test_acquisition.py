"""Planes that were never acquired, and the times of those that were."""

import json
import struct

import numpy as np
import pytest
import tifffile

from napari_woperator.compute import Image, InputError, measure_objects
from napari_woperator.compute.data.calibration import create_time_step
from napari_woperator.io import list_images, read_image, read_images, write_labels
from tests.io import vendors
from tests.io.formats.micromanager_files import save_micromanager

PLANE = np.full((8, 8), 7, np.uint8)
UNEVEN_TIMES = (0, 1, 2, 62.5)


@pytest.fixture(params=[False, True], ids=["in memory", "streamed"])
def memory_limit(request, monkeypatch):
    """Run the test with the default limit, and with one that even a single 8 × 8 plane exceeds."""
    if request.param:
        monkeypatch.setattr("napari_woperator.compute.runtime.memory_limits.MAX_IN_MEMORY_BYTES", 10)


def list_frame_values(image):
    return np.asarray(image.data).reshape(image.size("T"), -1).min(axis=1).tolist()


def create_numbered_frames(count):
    return np.arange(1, count + 1, dtype=np.uint8).repeat(64).reshape(count, 8, 8, 1)


@pytest.mark.parametrize(
    ("indices", "expected_shapes"),
    [
        ([(0, 0, 0), (0, 1, 0), (0, 2, 0), (1, 0, 0), (1, 1, 0)], [(3, 8, 8), (2, 8, 8)]),
        ([(0, 0, 0), (0, 0, 1), (0, 0, 2), (1, 0, 1), (1, 0, 2)], [(3, 8, 8), (2, 8, 8)]),
        ([(0, t, z) for t in range(3) for z in range(2)][:-1], [(2, 2, 8, 8)]),
        ([(0, 0, 0), (0, 0, 0), (0, 1, 0), (0, 1, 0), (0, 2, 0)], [(2, 8, 16)]),
        ([(0, 4, 0), (0, 5, 0)], [(2, 8, 8)]),
        ([(0, 4, 2)], [(8, 8)]),
    ],
    ids=["short scene", "thin scene", "stopped in stack", "stopped in mosaic", "offset start", "offset plane"],
)
def test_czi_scenes_contain_only_acquired_planes(tmp_path, memory_limit, indices, expected_shapes):
    images = read_images(vendors.save_czi_planes(tmp_path / "a.czi", indices, PLANE))
    assert [image.data.shape for image in images] == expected_shapes
    assert all((np.asarray(image.data) == 7).all() for image in images)


@pytest.mark.parametrize("channels", [(1,), (1, 2)])
def test_czi_channel_indices_need_not_start_at_zero(tmp_path, channels):
    with pytest.importorskip("pylibCZIrw.czi").create_czi(str(tmp_path / "a.czi")) as file:
        for channel in channels:
            file.write(PLANE[..., None] * channel, plane={"C": channel})
    assert np.unique(read_image(tmp_path / "a.czi").data).tolist() == [7 * channel for channel in channels]


def test_czi_gap_fails_only_its_scene(tmp_path):
    path = vendors.save_czi_planes(tmp_path / "a.czi", [(0, 0, 0), (0, 2, 0), (1, 0, 0), (1, 1, 0)], PLANE)
    with pytest.raises(InputError, match="missing; the first is T 2"):
        read_image(path, scene=1)
    incomplete, complete = list_images([path]).sources
    assert "T 2" in incomplete.problem
    assert complete.read().data.shape == (2, 8, 8)


def test_czi_frame_times_come_from_attachment(tmp_path):
    path = vendors.save_czi_planes(tmp_path / "a.czi", [(0, frame, 0) for frame in range(4)], PLANE)
    vendors.append_czi_timestamps(path, [*np.add(UNEVEN_TIMES, 100), 0, 0])  # allocated for a longer run
    assert read_image(path).frame_times == UNEVEN_TIMES


def test_nd2_positions_have_separate_frames_and_times(tmp_path, memory_limit):
    milliseconds = [0, 100, 1000, 1200, 9000]
    first, second = read_images(vendors.save_nd2(tmp_path / "a.nd2", create_numbered_frames(5), milliseconds, 4, 2))
    assert (list_frame_values(first), first.frame_times, first.time_step) == ([1, 3, 5], (0, 1, 9), None)
    assert (list_frame_values(second), second.frame_times, second.time_step) == ([2, 4], (0, 1.1), 1.1)


def test_nd2_unacquired_positions_are_omitted(tmp_path):
    path = vendors.save_nd2(tmp_path / "a.nd2", create_numbered_frames(2), [0, 100], 2, 3)
    assert [source.scene_name for source in list_images([path]).sources] == ["P0", "P1"]


def test_nd2_gap_is_reported(tmp_path):
    with pytest.raises(InputError, match="the first is T 2"):
        read_image(vendors.save_nd2(tmp_path / "a.nd2", create_numbered_frames(3), [0, 1, 2], skipped=[1]))


@pytest.mark.parametrize("opened_position", [0, 1])
def test_micromanager_positions_have_separate_frames_and_times(tmp_path, memory_limit, opened_position):
    first, second = read_images(save_micromanager(tmp_path, [range(4), range(3)], 6)[opened_position])
    assert (list_frame_values(first), first.frame_times) == ([1, 2, 3, 4], (0, 1, 4, 9))
    assert (list_frame_values(second), second.frame_times) == ([1, 2, 3], (0, 1, 4))
    assert first.spacing == second.spacing == (0.25, 0.25)


def test_micromanager_file_without_its_master_keeps_calibration(tmp_path):
    master, other = save_micromanager(tmp_path, [range(3), range(3)], 3)
    master.unlink()
    image = read_image(other)
    assert (image.spacing, image.frame_times) == ((0.25, 0.25), (0, 1, 4))


def test_micromanager_gap_is_reported(tmp_path):
    with pytest.raises(InputError, match="the first is T 2"):
        read_image(save_micromanager(tmp_path, [[0, 2, 3]], 4)[0])


def test_truncated_micromanager_frame_is_omitted(tmp_path):
    (path,) = save_micromanager(tmp_path, [range(3)], 3)
    with tifffile.TiffFile(path) as file:
        last_entry = struct.pack("<5I", *file.micromanager_metadata["IndexMap"][-1])
    path.write_bytes(path.read_bytes().replace(last_entry, last_entry[:16] + struct.pack("<I", 10**6)))
    assert list_frame_values(read_image(path)) == [1, 2]


def test_ndtiff_gap_is_reported(tmp_path):
    (path,) = save_micromanager(tmp_path, [[0, 1, 3]], 4)
    with tifffile.TiffFile(path) as file:
        offsets = [page.dataoffsets[0] for page in file.pages]
    # NDTiff has neither OME-XML nor an ImageJ description.
    path.write_bytes(path.read_bytes().replace(b"OME>", b"XML>").replace(b"ImageJ=", b"Program"))
    with path.open("r+b") as file:  # the header of NDTiff 3.0, with an empty summary
        file.seek(8)
        file.write(struct.pack("<5I2s", 483729, 3, 0, 2355492, 2, b"{}"))
    with (tmp_path / "NDTiff.index").open("wb") as file:
        for frame, offset in zip((0, 1, 3), offsets, strict=True):
            for text in (json.dumps({"time": frame}), path.name):
                file.write(struct.pack("<I", len(text)) + text.encode())
            file.write(struct.pack("<8I", offset, 8, 8, 0, 0, 0, 0, 0))
    with pytest.raises(InputError, match="the first is T 3"):
        read_image(path)


def test_ome_tiff_error_names_missing_file(tmp_path):
    vendors.save_ome_files(tmp_path, np.stack([PLANE] * 3), "each")
    (tmp_path / "stack-1.ome.tif").unlink()
    with pytest.raises(InputError, match=r"Z 2.*stack-1\.ome\.tif does not exist"):
        read_image(tmp_path / "stack-0.ome.tif")


@pytest.mark.parametrize(("times", "expected_step"), [((0, 30, 60, 90), 30), (UNEVEN_TIMES, None)])
def test_ome_tiff_frame_times_come_from_delta_t(tmp_path, times, expected_step):
    planes = {"DeltaT": [1000 * (5 + time) + z for time in times for z in range(2)], "DeltaTUnit": ["ms"] * 8}
    metadata = {"axes": "TZYX", "Plane": planes}
    tifffile.imwrite(tmp_path / "a.ome.tif", np.zeros((4, 2, 8, 8), np.uint8), metadata=metadata)
    image = read_image(tmp_path / "a.ome.tif")
    assert (image.frame_times, image.time_step) == (times, expected_step)


@pytest.mark.parametrize(
    ("timestamps", "nominal_interval", "expected"),
    [
        ([1, 5, 10, 15], 5, (5, (0, 4, 9, 14))),
        ([0, 8, 16, 24], 5, (8, (0, 8, 16, 24))),
        ([0, 5, 10, 70], 5, (0, (0, 5, 10, 70))),
        ([0, 0, 0], 5, (5, ())),
        ([0, np.nan, 9], 0, (0, ())),
    ],
    ids=["jitter", "slower than requested", "pause", "placeholders", "incomplete"],
)
def test_time_step_follows_timestamps(timestamps, nominal_interval, expected):
    step = create_time_step(timestamps, "s", nominal_interval)
    assert (step.size, step.offsets) == expected


@pytest.mark.parametrize("name", ["a.tif", "a.ome.zarr"])
@pytest.mark.parametrize("times", [UNEVEN_TIMES, (0, 10.5, 19.75, 30)])
def test_written_labels_keep_frame_times(tmp_path, memory_limit, name, times):
    labels = Image(np.full((4, 2, 8, 8), 300), "TZYX").with_frame_times(times)
    write_labels(tmp_path / name, labels, colours={300: "#102030"})
    actual = read_image(tmp_path / name)
    assert (actual.frame_times, actual.time_step) == (times, labels.time_step)


def test_time_column_has_recorded_times():
    objects = np.ones((4, 8, 8), np.uint8)
    image = Image(objects, "TYX")
    assert "time_s" not in measure_objects(objects, image)
    assert tuple(measure_objects(objects, image.with_frame_times(UNEVEN_TIMES))["time_s"]) == UNEVEN_TIMES


@pytest.mark.parametrize("times", [(0, 1), (0, 1, 1), (0, 1, np.inf)])
def test_invalid_frame_times_are_rejected(times):
    with pytest.raises(InputError, match="frame_times"):
        Image(np.zeros((3, 8, 8)), "TYX").with_frame_times(times)


def test_time_step_overrides_file(tmp_path):
    write_labels(tmp_path / "a.tif", Image(np.ones((4, 8, 8), int), "TYX").with_frame_times(UNEVEN_TIMES))
    assert read_image(tmp_path / "a.tif", time_step=2).frame_times == (0, 2, 4, 6)
    assert read_images(tmp_path / "a.tif", time_step=2)[0].time_step == 2
    for invalid in (0, -1, np.nan, "2"):
        with pytest.raises(InputError, match="positive number of seconds"):
            read_image(tmp_path / "a.tif", time_step=invalid)
