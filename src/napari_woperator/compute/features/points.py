"""The columns of an int32 array of window points, (..., `COLUMN_COUNT`), and the limits of their offsets.

A point is a binary test: whether a feature map, at an offset from the pixel, exceeds a threshold.
"""

import numpy as np

SOURCE = 0
"""The channel; for RGB, the opponent colour; for a stage output, the class index minus 1."""
FEATURE_MAP = 1
"""An index into `registry.FEATURE_MAPS`."""
DZ = 2
DY = 3
DX = 4
THRESHOLD = 5
"""A quantised value."""
COLUMN_COUNT = 6
OFFSETS = slice(DZ, DX + 1)

# `Layout.locate_points` replaces the first two columns by the location of the feature map in the packed array.
SLOT = SOURCE
IS_FULL_RESOLUTION = FEATURE_MAP

MAX_OFFSET = 16
MAX_Z_OFFSET = 2
MAX_OFFSETS = np.array([MAX_Z_OFFSET, MAX_OFFSET, MAX_OFFSET])
"""Along Z, Y and X, in pixels."""
