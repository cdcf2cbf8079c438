"""Reading an outline file (GeoJSON or ImageJ ROIs) into Labels layers."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import dask.array as da
import numpy as np
from napari.layers import Image, Labels

from napari_woperator.compute import ClassTable, InputError
from napari_woperator.compute.data import Box

from ..layers.colormaps import create_label_colormap
from ..layers.factory import CLASS_NAMES_KEY
from ..layers.image_adapter import LayerImage
from ..layers.strokes_layer import create_strokes_layer

if TYPE_CHECKING:
    from napari_woperator.io.outlines import Outline


def read_outline_layers(
    path: Path, image: LayerImage | None, view: Box | None, class_table: ClassTable
) -> list[Labels]:
    """Read the outlines in a file and rasterise them into new layers.

    Parameters
    ----------
    path : Path
        A GeoJSON file, an ImageJ ROI or a zip file of ROIs.
    image : LayerImage or None
        The image whose pixel grid is used. With None, the grid is just large enough for the outlines.
    view : Box or None
        The visible part of `image`, which positions the editable patch of a very large layer. None is the full image.
    class_table : ClassTable
        The existing classes, to which the outlines' class names are matched.

    Returns
    -------
    list of Labels
        A hidden layer of object ids, usable as example objects, if the file has objects. Then a layer of class ids,
        usable as strokes.

    Raises
    ------
    InputError
        If the file contains no outlines.
    """
    from napari_woperator.io.outlines import rasterise_outlines, read_outlines  # shapely is slow to import

    outlines = read_outlines(path)
    if not outlines:
        raise InputError(f"{path.name} contains no outlines.")
    if image is None:
        image = _create_bounding_image(outlines)
    view = view or image.grid.full_box
    raster = rasterise_outlines(outlines, image.image, class_table)

    object_layer = create_strokes_layer(
        image.grid, view, raster.objects, np.dtype(np.uint32), name=f"{path.stem} numbered"
    )
    object_layer.visible = False

    class_names = {class_id: raster.class_table.names[class_id] for class_id in raster.labels.pixel_counts}
    dtype = np.min_scalar_type(max(class_names))
    colormap = create_label_colormap(raster.class_table)
    class_layer = create_strokes_layer(image.grid, view, raster.labels, dtype, name=path.stem, colormap=colormap)
    class_layer.opacity = 0.5
    class_layer.metadata[CLASS_NAMES_KEY] = class_names

    if len(raster.objects.ids) == 0:
        return [class_layer]
    return [object_layer, class_layer]


def _create_bounding_image(outlines: Sequence[Outline]) -> LayerImage:
    """Return a lazy image of zeros that extends from the origin to the largest coordinates of `outlines`."""
    _, _, max_x, max_y = np.max([outline.geometry.bounds for outline in outlines], axis=0)
    max_frame = max(outline.frame or 0 for outline in outlines)
    max_z = max(outline.z or outline.position or 0 for outline in outlines)
    shape = np.array([max_frame, max_z, max_y, max_x]).clip(0).astype(int) + 1
    sizes = {axis: int(size) for axis, size in zip("TZYX", shape, strict=True) if size > 1 or axis in "YX"}
    data = da.zeros(list(sizes.values()), dtype=np.uint8)
    return LayerImage((Image(data, rgb=False, contrast_limits=(0, 1)),), "".join(sizes))
