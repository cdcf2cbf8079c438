"""`read_images` beside each format's library: `python -m tests.benchmarks.speed.reading [DIRECTORY ...]`.

It times generated files of about 50 MB and the files in each DIRECTORY, and prints a Markdown table. It then segments a
20,000² slide to measure the peak memory.
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

import h5py
import imagecodecs
import liffile
import mrcfile
import nd2
import numpy as np
import oiffile
import PIL.Image
import tifffile
import zarr
from pylibCZIrw import czi

from napari_woperator import compute, io, samples
from napari_woperator.io.formats.registry import find_format
from tests.benchmarks.common import print_head, print_row
from tests.io import vendors

from .subprocesses import CLI_ARGUMENTS, measure_subprocess

SLIDE_SIZE = 20_000
TILE_SIZE = 256
RUN_COUNT = 15


def read_czi(path):
    with czi.open_czi(str(path)) as file:
        sizes = [file.total_bounding_box[axis][1] for axis in "TZC"]
        scenes = file.scenes_bounding_rectangle or [None]
        planes = [dict(zip("TZC", index, strict=True)) for index in np.ndindex(*sizes)]
        return [np.stack([file.read(plane=plane, scene=scene) for plane in planes]) for scene in scenes]


def read_lif(path):
    with liffile.LifFile(path) as file:
        return [image.asarray() for image in file.images]


def read_hdf5(path):
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        return [file[name][()] for name in names if isinstance(file[name], h5py.Dataset)]


LIBRARY_READERS = {
    "TIFF": tifffile.imread,
    "PNG": lambda path: imagecodecs.png_decode(path.read_bytes()),
    "BMP": lambda path: np.array(PIL.Image.open(path)),
    "OME-Zarr": lambda path: zarr.open_group(path, mode="r")["0"][...],
    "CZI": read_czi,
    "ND2": nd2.imread,
    "LIF": read_lif,
    "OIB": oiffile.imread,
    "MRC": mrcfile.read,
    "HDF5": read_hdf5,
}


def write_test_files(directory):
    data = np.tile(samples.textures().image.astype(np.uint16), (3, 4, 2, 2, 2))
    tifffile.imwrite(directory / "hyperstack.tif", data, imagej=True)
    (directory / "plane.png").write_bytes(imagecodecs.png_encode(np.tile(data[0, 0, 0], (3, 3))))
    vendors.save_ome_tiff(directory / "stack.ome.tif", data)
    vendors.save_zarr_store(directory / "plane.zarr", np.tile(data[0, 0, 0], (5, 5)))
    vendors.save_czi(directory / "mosaic.czi", data)
    vendors.save_lif(directory / "stack.lif", data)
    vendors.save_oif(directory / "stack.oif", data)
    vendors.save_mrc(directory / "volume.mrc", data.reshape(-1, 1024, 1024))
    vendors.save_ilastik_hdf5(directory / "stack.h5", data, "tzcyx")


def time_readers(readers, path):
    """Return the shortest duration of each of `readers` in milliseconds. Their runs are interleaved."""
    durations = np.empty((RUN_COUNT, len(readers)))
    for run_index, reader_index in np.ndindex(durations.shape):
        start = time.perf_counter()
        readers[reader_index](path)
        durations[run_index, reader_index] = 1000 * (time.perf_counter() - start)
    return durations.min(axis=0)


def benchmark_slide(directory):
    """Return the resource usage of `woperator apply` on an RGB slide in JPEG tiles."""
    operator_path = directory / "tissue.wop"
    slide_path = directory / "slide.svs"
    sample = samples.tissue()
    compute.train(sample.image, sample.strokes).save(operator_path)
    quadrants = [
        imagecodecs.jpeg_encode(sample.image[y : y + TILE_SIZE, x : x + TILE_SIZE])
        for y in (0, TILE_SIZE)
        for x in (0, TILE_SIZE)
    ]
    tile_count = math.ceil(SLIDE_SIZE / TILE_SIZE)
    tifffile.imwrite(
        slide_path,
        (quadrants[row % 2 * 2 + column % 2] for row, column in np.ndindex(tile_count, tile_count)),
        shape=(SLIDE_SIZE, SLIDE_SIZE, 3),
        dtype="u1",
        tile=(TILE_SIZE, TILE_SIZE),
        compression="jpeg",
        description="Aperio Image Library|MPP = 0.5",
        metadata=None,
    )
    return measure_subprocess(*CLI_ARGUMENTS, "apply", operator_path, slide_path, "-o", directory / "out")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="*", type=Path)
    directories = parser.parse_args().directories
    print_head("File", "Library, ms", "`read_images`, ms", "Ratio")
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_test_files(Path(temporary_directory))
        for directory in (Path(temporary_directory), *directories):
            for path in filter(find_format, sorted(directory.iterdir())):
                readers = [LIBRARY_READERS[find_format(path).name], io.read_images]
                library_ms, plugin_ms = time_readers(readers, path)
                print_row(path.name, f"{library_ms:.1f}", f"{plugin_ms:.1f}", f"{plugin_ms / library_ms:.2f}")
        usage = benchmark_slide(Path(temporary_directory))
    print(f"\nA {SLIDE_SIZE:,}² RGB slide in JPEG tiles: {usage.seconds:.0f} s, peak {usage.peak_megabytes:.0f} MB.")


if __name__ == "__main__":
    main()
