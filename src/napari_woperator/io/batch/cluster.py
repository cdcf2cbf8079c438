"""Predicting one large image on a dask.distributed cluster, whose workers write tiles directly to the output store."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, Future, futures_of
from distributed.comm import get_address_host
from numpy.typing import NDArray

from ...compute import Image, InputError
from ...compute.inference import WarningCallback, compute_confidences, format_warnings, get_diagnostics_array
from ...compute.runtime import ProgressCallback
from ..formats.ome_zarr.writer import CHUNK_SIZE

_CONNECT_TIMEOUT_SECONDS = 10
_POLL_INTERVAL_SECONDS = 0.1


def connect_to_scheduler(address: str) -> Client:
    """Return a client of the scheduler at `address`. It is not dask's default client.

    Raises
    ------
    InputError
        If `address` is malformed.
    ConnectionError
        If the scheduler cannot be reached.
    """
    try:
        get_address_host(address)  # a `Client` that fails to parse its address delays the exit of the process
    except ValueError as error:
        raise InputError(f"scheduler must be an address such as tcp://HOST:PORT, got {address!r}: {error}") from error
    try:
        return Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError as error:
        raise ConnectionError(f"Cannot connect to a dask scheduler at {address}.") from error


def predict_on_cluster(
    client: Client,
    method: Callable[..., Any],
    image: Image,
    report: WarningCallback,
    out: Any,
    progress: ProgressCallback,
) -> dict[int, float]:
    """Run a prediction on the workers of `client`. With `client` bound, this is a `PredictFunction`.

    Parameters
    ----------
    client : distributed.Client
    method : callable
        A bound prediction method of `Operator`, such as `predict`.
    image : Image
    report : callable
        Called with each warning after all tiles have finished.
    out : array
        A store of the shape of the result, with chunks of CHUNK_SIZE along Y and X, to which every worker can write.
    progress : callable
        Called with the completed fraction. It may raise to cancel.

    Returns
    -------
    dict of int to float
        The confidence of each frame.
    """
    # The workers append to copies of this list, so it receives only the warnings of graph construction. Those of the
    # tiles are derived from `diagnostics`.
    graph_warnings: list[str] = []
    result = method(replace(image, data=da.asarray(image.data)), report=graph_warnings.append)
    diagnostics = get_diagnostics_array(result)

    # Blocks are aligned with the chunks of the store, so that each chunk has a single writer.
    plane_axes = map(image.label_axes.index, "YX")
    result = result.rechunk({axis: CHUNK_SIZE * math.ceil(result.chunksize[axis] / CHUNK_SIZE) for axis in plane_axes})
    write_flags = result.map_blocks(
        partial(_write_block, out), chunks=(1,) * result.ndim, meta=np.empty((0,) * result.ndim, bool)
    )
    write_flags, diagnostics = client.persist([write_flags, diagnostics])
    futures = futures_of([write_flags, diagnostics])
    try:
        _wait_for_futures(futures, progress)
        tile_diagnostics = [block.item() for block in client.gather(futures_of(diagnostics))]
        for message in graph_warnings + format_warnings(tile_diagnostics, image.size("T")):
            report(message)
        return compute_confidences(tile_diagnostics)
    finally:
        client.cancel(futures)


def _wait_for_futures(futures: list[Future], progress: ProgressCallback) -> None:
    """Wait until all `futures` have finished. All are polled each time, as those of a lost worker restart."""
    while True:
        finished_count = sum(map(_has_succeeded, futures))
        if finished_count == len(futures):
            return
        progress(finished_count / len(futures))
        time.sleep(_POLL_INTERVAL_SECONDS)


def _has_succeeded(future: Future) -> bool:
    """Return whether `future` has finished. Raise its exception if it failed or was cancelled."""
    if future.status in ("error", "cancelled"):
        future.result()
    return future.status == "finished"


def _write_block(out: Any, block: np.ndarray, block_info: dict[int, Any]) -> NDArray[np.bool_]:
    """Write `block` to its location in `out`, and return a one-element array for `map_blocks`."""
    box = tuple(slice(start, stop) for start, stop in block_info[0]["array-location"])
    out[box] = block
    return np.ones((1,) * block.ndim, bool)
