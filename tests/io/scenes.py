"""Small images, a trained operator and file helpers for the tests of I/O and the command line."""

import functools
import subprocess
import sys
import time

import numpy as np
import PIL.Image
import pytest
import tifffile
from scipy import ndimage

from napari_woperator.compute import Multiscale, train
from tests.wine import IS_WINE

FAST_METHOD = Multiscale(capacity=0.1)
SPECIAL_CHARACTERS = "=1+1 [red]é :smile: $\\x$ 'a\" <b>&"
"""Text that a spreadsheet, rich, matplotlib, Python or XML could each interpret as markup or code."""

requires_cluster = pytest.mark.skipif(
    IS_WINE,
    reason="dask's scheduler waits for two equal readings of Windows' coarse clock, which Wine never returns",
)

_BATCH_SUMMARY_NAMES = {"summary.csv", "report.html", ".woperator"}


def create_scene(shape=(64, 80), seed=0):
    """Return an image of bright blobs in noise, its ground truth (classes 3 and 7), and strokes on every fifth row."""
    rng = np.random.default_rng(seed)
    is_bright = ndimage.gaussian_filter(rng.standard_normal(shape), 4, axes=(-2, -1)) > 0
    image = (60 + 100 * is_bright + rng.integers(0, 50, shape)).astype(np.uint8)
    truth = np.where(is_bright, 7, 3).astype(np.uint8)
    is_labelled_row = np.arange(shape[-2])[:, np.newaxis] % 5 == 0
    return image, truth, truth * is_labelled_row


def create_noise(shape, dtype=np.uint8):
    """Return reproducible random values below 120, or random booleans."""
    stop = 2 if dtype is bool else 120
    return np.random.default_rng(0).integers(0, stop, shape).astype(dtype)


@functools.cache
def train_cached_operator(seed=0):
    """Return an operator trained on `create_scene`, with class names and colours."""
    image, _, strokes = create_scene()
    operator = train(image, strokes, method=FAST_METHOD, spacing=(0.5, 0.5), seed=seed)
    return operator.with_legend({3: SPECIAL_CHARACTERS, 7: "cell"}, {3: "#102030", 7: "#ff8800"})


def save_tiff(path, data, axes=None, **options):
    """Write `data` with `tifffile.imwrite` and its `options`, creating the parent directories. Return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata = {"axes": axes} if axes else {}
    metadata |= options.pop("metadata", {})
    options.setdefault("photometric", "rgb" if "S" in (axes or "") else "minisblack")
    tifffile.imwrite(path, data, metadata=metadata, **options)
    return path


def save_palette_png(path, indices, palette):
    """Write `indices` as an indexed PNG. `palette` has a row of RGB for each index. Return `path`."""
    bitmap = PIL.Image.fromarray(indices)
    bitmap.putpalette(np.array(palette, np.uint8).tobytes())
    bitmap.save(path)
    return path


def save_ome_zarr(path, data, axes, scale=None, unit="micrometer", version="0.4", chunks=64):
    """Write `data` with ngff-zarr, an independent implementation. Return `path`."""
    ngff_zarr = pytest.importorskip("ngff_zarr")
    dims = list(axes.lower())
    units = {dim: unit for dim in dims if dim in "zyx"}
    image = ngff_zarr.to_ngff_image(data, dims=dims, scale=scale, axes_units=units)
    ngff_zarr.to_ome_zarr(path, ngff_zarr.to_multiscales(image, scale_factors=[], chunks=chunks), version=version)
    return path


def list_outputs(directory):
    """Return the sorted names in a batch's output `directory`, hidden ones included, except its summary files."""
    return sorted({path.name for path in directory.iterdir()} - _BATCH_SUMMARY_NAMES)


def list_visible_outputs(directory):
    """Return the names from `list_outputs` that are not hidden."""
    return [name for name in list_outputs(directory) if not name.startswith(".")]


def start_python(code, *arguments, **options):
    """Run `code` in a new interpreter with the command-line `arguments`. `options` are those of `Popen`."""
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], **options)


def wait_until(condition, process):
    """Poll until `condition()` is true. Fail if `process` exits first."""
    while not condition():
        assert process.poll() is None, "the process exited before it could be interrupted"
        time.sleep(0.001)
