"""Batches on a real cluster of two worker processes, on the loopback interface."""

import socket

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from scipy import ndimage

from napari_woperator.compute import Cancelled, InputError
from napari_woperator.io import BatchOptions, read_image, run_batch
from napari_woperator.io.batch import cluster
from tests.io.scenes import (
    create_scene,
    list_visible_outputs,
    requires_cluster,
    save_ome_zarr,
    save_tiff,
    train_cached_operator,
)

pytestmark = requires_cluster

MEMORY_LIMIT_BYTES = 10**5
WORKER_SETUP_CODE = (
    "from napari_woperator.compute.runtime import memory_limits; "
    f"memory_limits.MAX_IN_MEMORY_BYTES = {MEMORY_LIMIT_BYTES}"
)


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as local,
        Client(local, set_as_default=False) as client,
    ):
        client.run(exec, WORKER_SETUP_CODE, {})
        yield client


def create_options(client, **options):
    return BatchOptions(scheduler=client.scheduler.address, **options)


def test_small_files_run_on_workers(tmp_path, client, monkeypatch):
    operator = train_cached_operator()
    images = [create_scene(seed=seed)[0] for seed in range(3)]
    expected = [operator.predict(image) for image in images]
    paths = [save_tiff(tmp_path / f"{index}.tif", image) for index, image in enumerate(images)]
    monkeypatch.delattr("napari_woperator.compute.inference.predictor.Predictor.predict_tile")  # in this process only

    *succeeded, failed = run_batch(
        operator, [*paths, tmp_path / "missing.tif"], tmp_path / "out", create_options(client)
    )

    assert "missing.tif does not exist" in failed.messages[0]
    np.testing.assert_array_equal([read_image(outcome.outputs[0]).data for outcome in succeeded], expected)


@pytest.mark.parametrize("format", ["zarr", "tiff"])
def test_large_image_equals_in_memory_prediction(tmp_path, client, small_memory_limit, monkeypatch, format):
    monkeypatch.setattr("napari_woperator.io.formats.lazy_array.BLOCK_SIZE", 256)
    # With this limit, tiles straddle the chunks of the output store.
    monkeypatch.setattr("napari_woperator.compute.inference.predictor.MAX_TILE_PIXELS", 500_000)
    operator = train_cached_operator()
    image = create_scene((700, 900))[0].astype(np.float32)
    image[600, 100:105] = np.inf
    path = save_tiff(tmp_path / "a.tif", image, tile=(128, 128), compression="zlib")
    options = create_options(client, format=format, probabilities=True, spacing=(3, 3))

    (outcome,) = run_batch(operator, path, tmp_path / "out", options)

    expected_warnings = []
    expected_labels = operator.predict(
        read_image(path, spacing=(3, 3)), out=np.empty_like(image), report=expected_warnings.append
    )
    assert outcome.messages == tuple(expected_warnings)
    labels, probabilities = map(read_image, outcome.outputs)
    np.testing.assert_array_equal(labels.data, expected_labels)
    expected_probabilities = operator.predict_proba(image, report=lambda _: None)
    np.testing.assert_array_equal(np.moveaxis(probabilities.data, 0, -1), expected_probabilities)


def test_resampled_labels_and_warnings_equal_local_ones(tmp_path, client, small_memory_limit):
    operator = train_cached_operator().replace_fields(unit="micrometer")
    frame = create_scene((350, 450))[0].repeat(2, 0).repeat(2, 1)
    movie = np.stack([frame, ndimage.gaussian_filter(frame, 10), frame // 3])
    path = save_tiff(tmp_path / "a.tif", movie, "TYX", tile=(128, 128), compression="zlib")
    (remote,) = run_batch(operator, path, tmp_path / "remote", create_options(client, spacing=(0.25, 0.25)))
    (local,) = run_batch(operator, path, tmp_path / "local", BatchOptions(spacing=(0.25, 0.25)))
    assert remote.messages == local.messages
    assert local.messages[0].startswith("Frame 1 is unlike the training images")
    np.testing.assert_array_equal(read_image(remote.outputs[0]).data, read_image(local.outputs[0]).data)


def test_worker_error_fails_the_image(tmp_path, client, small_memory_limit):
    store_path = save_ome_zarr(tmp_path / "a.zarr", create_scene((3, 200, 200))[0], "TYX", chunks=200)
    chunk_path = max((path for path in store_path.rglob("0") if path.is_file()), key=str)
    chunk_path.write_bytes(b"corrupt")
    (outcome,) = run_batch(train_cached_operator(), store_path, tmp_path / "out", create_options(client))
    assert outcome.status == "failed"
    assert list_visible_outputs(tmp_path / "out") == []


def test_cancellation_leaves_no_output(tmp_path, client):
    def cancel_once_started(fraction):
        if fraction > 0:
            raise Cancelled

    path = save_tiff(tmp_path / "a.tif", create_scene((200, 64, 80))[0], "TYX")
    with pytest.raises(Cancelled):
        run_batch(train_cached_operator(), path, tmp_path / "out", create_options(client), progress=cancel_once_started)
    assert list_visible_outputs(tmp_path / "out") == []


@pytest.mark.slow
def test_killed_worker_does_not_change_result(tmp_path, client, monkeypatch):
    monkeypatch.setattr("napari_woperator.compute.runtime.memory_limits.MAX_IN_MEMORY_BYTES", MEMORY_LIMIT_BYTES)
    operator = train_cached_operator()
    frame, _, _ = create_scene((150, 200))
    stack = np.stack([np.roll(frame, 7 * index, axis=0) for index in range(60)])
    path = save_ome_zarr(tmp_path / "a.zarr", stack, "TYX", chunks={"t": 1, "y": 128, "x": 128})
    worker_process = psutil.Process(next(iter(client.cluster.workers.values())).pid)
    frame_count_at_kill = 0

    def kill_after_first_frame(_):
        nonlocal frame_count_at_kill
        if frame_count_at_kill == 0:
            frame_count_at_kill = len(list(tmp_path.glob("out/.*/new/0/*/0/0")))
            if frame_count_at_kill > 0:
                worker_process.kill()

    (outcome,) = run_batch(operator, path, tmp_path / "out", create_options(client), progress=kill_after_first_frame)

    assert 0 < frame_count_at_kill < len(stack)
    np.testing.assert_array_equal(read_image(outcome.outputs[0]).data, operator.predict(stack, axes="TYX"))


def test_unreachable_scheduler_raises_connection_error(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        _, port = unresponsive_socket.getsockname()
        options = BatchOptions(scheduler=f"tcp://127.0.0.1:{port}")
        with pytest.raises(ConnectionError, match="Cannot connect to a dask scheduler"):
            run_batch(train_cached_operator(), tmp_path / "a.tif", tmp_path / "out", options)


@pytest.mark.parametrize("address_template", ["http://127.0.0.1:{port}", "tcp://127.0.0.1:{port}/status"])
def test_malformed_scheduler_address_raises_input_error(address_template):
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        _, port = unresponsive_socket.getsockname()
        with pytest.raises(InputError, match="tcp://HOST:PORT"):
            cluster.connect_to_scheduler(address_template.format(port=port))
