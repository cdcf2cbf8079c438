"""Reading HDF5, with the axis tags that ilastik writes."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from ...compute.data import AxisCalibration, map_spacing_to_axes
from .arrays import ArrayView
from .raw_image import RawImage

_MIN_IMAGE_SIZE = 8
"""A dataset without axis tags whose second longest axis is shorter than this is a table, not an image."""
_DOWNSAMPLED_LEVEL = re.compile(r"t\d+/s\d+/[1-9]\d*/cells|DataSet/ResolutionLevel [1-9].*|Thumbnail/Data")
"""Dataset names in the pyramids of BigDataViewer and Imaris."""


@contextmanager
def open_scenes(path: Path, scene: str) -> Iterator[list[RawImage]]:
    """Yield a scene for each dataset with axis tags or, if there is none, for each that could be an image."""
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        nodes = [file[name] for name in names if name == scene or not _DOWNSAMPLED_LEVEL.fullmatch(name)]
        datasets = [
            node for node in nodes if isinstance(node, h5py.Dataset) and node.ndim >= 2 and node.dtype.kind in "buif"
        ]
        images = [dataset for dataset in datasets if "axistags" in dataset.attrs]
        if not images:
            images = [dataset for dataset in datasets if sorted(dataset.shape)[-2] >= _MIN_IMAGE_SIZE]
        yield [_create_raw_image(dataset) for dataset in images]


def _create_raw_image(dataset: h5py.Dataset) -> RawImage:
    file_axes = "YX".rjust(dataset.ndim, "?")
    if "axistags" in dataset.attrs:
        keys = (axis["key"].upper() for axis in json.loads(dataset.attrs["axistags"])["axes"])
        file_axes = "".join(key if key in tuple("TZCYX") else "?" for key in keys)
    retained_axes = [axis for axis, size in enumerate(dataset.shape) if size > 1 or file_axes[axis] in "YX"]
    # ilastik often stores X before Y, whereas all other programs display rows first.
    retained_axes.sort(key=lambda axis: "?TZCYX".index(file_axes[axis]))
    spacing = map_spacing_to_axes(list(dataset.attrs.get("element_size_um", ())))  # the attribute that Fiji writes
    name = dataset.name.strip("/")
    return RawImage(
        ArrayView(dataset, retained_axes),
        "".join(file_axes[axis] for axis in retained_axes),
        {axis: AxisCalibration(float(size), "um") for axis, size in spacing.items()},
        scene=name,
        scene_name=name,
    )
