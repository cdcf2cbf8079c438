"""The blocks of the training images that contain labels, from which the scale and the normalisation are fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....runtime.cache import Cache
from ..channels import compute_intensities


@dataclass(frozen=True, eq=False)
class LabelledBlock:
    """A block of a training image that contains labelled pixels."""

    image_index: int
    pixels: np.ndarray  # (channel, 1, Y, X)
    positions: np.ndarray  # (2, n): Y and X of the labelled pixels in the block
    targets: np.ndarray  # (n,): their class indices
    cache: Cache  # for values that depend only on `pixels`


def count_reference_blocks(blocks: Sequence[LabelledBlock]) -> int:
    """Return the number of leading `blocks` that together contain every class.

    They are assumed to share one exposure, or differences of level between their classes would be lost.
    """
    has_class = np.zeros((len(blocks), max(int(block.targets.max()) for block in blocks) + 1), bool)
    for row, block in zip(has_class, blocks, strict=True):
        row[block.targets] = True
    return int(has_class.argmax(axis=0).max()) + 1


def get_shared_cache(blocks: Sequence[LabelledBlock]) -> Cache:
    """Return the cache for what depends on the pixels of `blocks`, and not on their labels."""
    return blocks[0].cache.get_namespace(*(block.cache.key for block in blocks[1:]))


def get_intensities(blocks: Sequence[LabelledBlock], rgb: bool) -> list[tuple[np.ndarray, ...]]:
    """Return, for each channel or for the brightness of RGB, its (Y, X) pixels in each block."""
    by_block = (
        block.cache.get_or_compute(("intensities", rgb), partial(compute_intensities, block.pixels, rgb))
        for block in blocks
    )
    return list(zip(*(intensities[:, 0] for intensities in by_block), strict=True))
