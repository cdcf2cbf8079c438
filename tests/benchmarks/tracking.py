"""Tracking on simulated movies: accuracy and time beside LapTrack if it is installed, scaling, and memory.

python -m tests.benchmarks.tracking [peer] [scaling] [memory]
"""

import importlib.util
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import zarr
from skimage.measure import regionprops_table

from napari_woperator.compute import Image
from napari_woperator.compute.tracking.linking import track_objects
from tests.compute.tracking.simulation import compute_link_error, simulate_movie


def simulate_cells(frame_count, cell_count):
    """Simulate cells at a constant density, whose number grows by about a tenth over the movie."""
    size = round(25 * cell_count**0.5)
    return simulate_movie((frame_count, size, size), cell_count, division_rate=0.1 / frame_count)


def track_with_laptrack(objects):
    from laptrack import LapTrack

    table = pd.concat(
        [
            pd.DataFrame(regionprops_table(mask, properties=("label", "centroid"))).assign(frame=frame)
            for frame, mask in enumerate(objects)
        ]
    )
    tracker = LapTrack(cutoff=10**2, splitting_cutoff=10**2, gap_closing_cutoff=10**2)
    frames = [part for _, part in table.groupby("frame")]
    graph = tracker.predict([part[["centroid-0", "centroid-1"]].to_numpy() for part in frames])
    ids = [part["label"].to_numpy() for part in frames]
    return np.array([[value for frame, index in edge for value in (frame, ids[frame][index])] for edge in graph.edges])


def measure_cpu_time(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - start


def compare_with_peer():
    simulation = simulate_cells(100, 200)
    objects, image = simulation.render()
    trackers = {"track_objects": lambda masks: track_objects(masks, image.data[: len(masks)]).links}
    if importlib.util.find_spec("laptrack"):
        trackers["LapTrack"] = track_with_laptrack
    for name, tracker in trackers.items():
        tracker(objects[:3])  # imports and compilation
        links, seconds = measure_cpu_time(tracker, objects)
        print(f"{name}: {seconds:.2f} CPU s, link error {compute_link_error(links, simulation.links):.4f}")


def measure_scaling():
    track_objects(*simulate_cells(3, 10).render())
    for frame_count, cell_count in ((50, 200), (500, 200), (50, 2000)):
        _, seconds = measure_cpu_time(track_objects, *simulate_cells(frame_count, cell_count).render())
        print(f"{frame_count} frames of {cell_count} objects: {seconds:.2f} CPU s")


def track_stored_movie(directory):
    objects, pixels = (zarr.open_array(f"{directory}/{name}") for name in ("objects", "pixels"))
    tracks, seconds = measure_cpu_time(track_objects, objects, Image(pixels, "TYX"))
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{len(objects)} frames, {len(tracks.frames)} objects: {seconds:.0f} CPU s, peak {peak_bytes / 1e6:.0f} MB")


def store_movie(directory):
    simulation = simulate_cells(2000, 385)
    shape = simulation.image.label_shape
    arrays = [
        zarr.create_array(f"{directory}/{name}", shape=shape, chunks=(1, *shape[1:]), dtype=np.uint16)
        for name in ("objects", "pixels")
    ]
    for frame in range(shape[0]):
        for array, values in zip(arrays, simulation.render_frame(frame), strict=True):
            array[frame] = values


def measure_memory():
    with tempfile.TemporaryDirectory() as directory:
        for function in (store_movie, track_stored_movie):  # separate processes, so that the peak is the tracker's
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(function, directory).result()


if __name__ == "__main__":
    benchmarks = {"peer": compare_with_peer, "scaling": measure_scaling, "memory": measure_memory}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
