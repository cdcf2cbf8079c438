"""Reading and restoring the display settings of image layers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from napari.layers import Image
from napari.utils.colormaps import AVAILABLE_COLORMAPS

from napari_woperator.io.project.layer_style import LayerStyle


def read_styles(layers: Sequence[Image]) -> tuple[LayerStyle, ...]:
    """Return the style of each of `layers`, or () if any contrast limit is not finite."""
    if not all(np.isfinite(layer.contrast_limits).all() for layer in layers):
        return ()
    return tuple(
        LayerStyle(contrast_limits=layer.contrast_limits, colormap=layer.colormap.name, gamma=layer.gamma)
        for layer in layers
    )


def apply_styles(layers: Sequence[Image], styles: Sequence[LayerStyle]) -> None:
    """Set `styles` on `layers` if their counts are equal. Unknown colormaps and empty ranges are ignored."""
    if len(layers) != len(styles):
        return
    for layer, style in zip(layers, styles, strict=True):
        lower_limit, upper_limit = style.contrast_limits
        if lower_limit < upper_limit:
            layer.contrast_limits = style.contrast_limits
        if style.colormap in AVAILABLE_COLORMAPS:
            layer.colormap = style.colormap
        layer.gamma = style.gamma
