"""The nested feature sets that training selects from."""

from enum import IntEnum


class FeatureSet(IntEnum):
    """Each set contains those with lower values. Operator files store the values."""

    LEVEL = 0  # the intensity at the pixel, and its Laplacian, which distinguishes the two sides of an edge
    LOCAL = 1  # isotropic structure within a few pixels
    CONTEXT = 2  # contrast with a wide neighbourhood, and coarse structure
    ORIENTED = 3  # features that are not rotation-invariant
