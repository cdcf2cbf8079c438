"""One stage of the cascade: sub-windows whose look-up tables are summed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, get_box_shape, get_box_start, get_full_box
from ...features.extraction import BlockFeatures
from ...features.points import DX, DY, IS_FULL_RESOLUTION
from ...features.pyramid import get_level_shape
from .lookup import sum_tables
from .softmax import compute_relative_probabilities

STAGE_OUTPUT_TEMPERATURE = 2.0
"""Softens the probabilities of the first stage, which is overconfident on its training pixels."""


@dataclass(frozen=True, eq=False)
class Stage:
    """The windows and tables of one stage.

    Attributes
    ----------
    points : (window, point, column) ndarray of int32
        The tests, with the columns of `features.points`.
    tables : (window, class - 1, pattern) ndarray of int8
        The log-odds of each class against the first, in units of ``1 / LOGIT_SCALE`` nats.
    """

    points: NDArray[np.int32]
    tables: NDArray[np.int8]

    def compute_logits(
        self, features: BlockFeatures, box: Box, half_resolution: bool, bias: NDArray[np.int16] | int = 0
    ) -> NDArray[np.int16]:
        """Return the sum of all tables and `bias` for the pixels in `box`, as (class - 1, Z, Y, X).

        With `half_resolution`, one pixel of each 2 × 2 cell is evaluated.
        """
        class_biases = np.zeros(self.tables.shape[1], np.int16) + bias
        points = features.layout.locate_points(self.points)
        origin = get_box_start(box)

        def sum_windows(is_selected: np.ndarray, is_half: bool, cell_sums: np.ndarray | None = None) -> np.ndarray:
            shape = get_level_shape(get_box_shape(box), 1 if is_half else 0)
            windows = points[is_selected], self.tables[is_selected]
            return sum_tables(features.packed, *windows, class_biases, origin, shape, is_half, cell_sums)

        # A coarse window has one result for each 2 × 2 cell, so a quarter of the work suffices.
        has_even_offset = (points[..., DY] % 2 == 0) & (points[..., DX] % 2 == 0)
        is_coarse = np.all(has_even_offset & (points[..., IS_FULL_RESOLUTION] == 0), axis=1)
        starts_on_cell = origin[1] % 2 == 0 and origin[2] % 2 == 0
        if half_resolution or not starts_on_cell or not is_coarse.any():
            return sum_windows(np.ones(len(points), bool), half_resolution)
        return sum_windows(~is_coarse, is_half=False, cell_sums=sum_windows(is_coarse, is_half=True))

    def store_output(self, features: BlockFeatures) -> None:
        """Evaluate this stage on the whole block, and add its output to `features` for the next stage."""
        logits = self.compute_logits(features, get_full_box(features.shape), half_resolution=True)
        features.store_stage_output(compute_relative_probabilities(logits, STAGE_OUTPUT_TEMPERATURE))
