"""Automatic contrast for thumbnails and other previews."""

import math

import numpy as np
from numpy.typing import NDArray

_PERCENTILES = (0.5, 90, 99.8)
"""The black point, a typical bright value, and the white point."""
_MIN_TYPICAL_BRIGHTNESS = 0.4
_MIN_GAMMA = 0.4
"""Lower values would amplify the noise of a sparse fluorescence image until it hid the objects."""


def stretch_contrast(pixels: NDArray[np.number], is_rgb: bool) -> NDArray[np.float32]:
    """Map `pixels` to display values from 0 to 1.

    A few bright pixels, such as the scale bar of an SEM image, leave the rest dark after a linear stretch. A gamma
    below 1 then brightens it.

    Parameters
    ----------
    pixels : (channel, height, width) array
    is_rgb : bool
        Whether all channels share one mapping, which preserves their colours.
    """
    values = pixels.astype(np.float32)
    for group in [values] if is_rgb else values:
        finite_values = group[np.isfinite(group)]
        if not finite_values.size:
            group[...] = 0
            continue
        low, typical, high = np.percentile(finite_values, _PERCENTILES)
        if high == low:
            high = finite_values.max()
        value_range = high - low or 1
        brightness = (typical - low) / value_range
        gamma = 1.0
        if 0 < brightness < _MIN_TYPICAL_BRIGHTNESS:
            gamma = max(math.log(_MIN_TYPICAL_BRIGHTNESS, brightness), _MIN_GAMMA)
        group[...] = np.nan_to_num((group - low) / value_range).clip(0, 1) ** gamma
    return values
