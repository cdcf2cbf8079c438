"""The region into which seeds grow, and the cost of entering each of its pixels. Neither depends on the tiling.

The cost is high where the classes are improbable and where the image has an edge, so that neighbours meet at a visible
boundary if there is one, and else halfway.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..data.boxes import Box, Shape, expand_box, get_box_shape, get_relative_box
from ..data.image import Image
from ..features.pyramid import blur_yx
from ..objects.frames import FrameArray
from ..objects.scores import STEPS_PER_NAT
from ..objects.splitting.distances import FIXED_POINT_SCALE, compute_squared_distances, get_distance_halo
from ..runtime.jit import kernel

GROWTH_MARGIN = 4.0
"""Nats. The region has no pixel whose log-odds are below minus this."""
_MIN_LOG_ODDS = -2.0
"""The region is the closing of the pixels above this. It is negative, as a connection to a seed is evidence too."""
_CLOSING_RADIUS = 6
"""Working pixels."""
_BLUR_VARIANCE = 2
"""Squared working pixels. Each pass of the blur has a variance of one squared image pixel."""
_MAX_ZOOM = 3
"""Bounds the halo and the number of passes."""

_MAX_EDGE_COST = 16
"""Relative to a pixel without an edge. A higher limit handicaps the seeds whose own edges have most contrast."""
_COST_SCALE = 4
"""The integer cost of a certain pixel without an edge."""
_LOG_ODDS_BY_SCORE = (np.arange(256) - 1) / STEPS_PER_NAT - GROWTH_MARGIN
_COSTS_BY_SCORE = (_COST_SCALE * (1 + np.exp(-_LOG_ODDS_BY_SCORE))).astype(np.float32)
"""Inversely proportional to the probability."""
_MIN_SCORE = int(np.searchsorted(_LOG_ODDS_BY_SCORE, _MIN_LOG_ODDS))

_SAMPLE_STRIDE = 3
_BIN_SHIFT = 21
"""The bits of a positive float32, shifted by this, index a histogram with four bins per octave."""
_BIN_VALUES = (np.arange(1020, dtype=np.int32) << _BIN_SHIFT).view(np.float32).astype(np.float64)


@dataclass(frozen=True)
class CostMap:
    """The definition of the costs for one set of seeds.

    Attributes
    ----------
    image : Image
        The channels that the operator reads.
    seeds : FrameArray of uint32
    scores : FrameArray of uint8
        Class scores with a margin of `GROWTH_MARGIN`.
    spacing : tuple of float
        As `HeightMap.spacing`.
    zoom : float
        Image pixels per working pixel.
    """

    image: Image
    seeds: FrameArray
    scores: FrameArray
    spacing: tuple[float, float, float]
    zoom: float

    def write_costs(self, frame: int, out: FrameArray, check_cancelled: Callable[[], object]) -> None:
        """Write the uint16 costs of `frame` to `out`, which has one frame. They are 0 outside the region."""
        boxes = self.seeds.split_frame(self._closing_halo)
        compute_energies = partial(self._compute_edge_energies, frame)
        if len(boxes) == 1:  # both passes then use the same energies
            energies = compute_energies(boxes[0])
            weights = self._fit_channel_weights(frame, boxes, [energies], check_cancelled)
            self._write_tile(frame, boxes[0], energies, weights, out)
            return
        weights = self._fit_channel_weights(frame, boxes, map(compute_energies, boxes), check_cancelled)
        for box in boxes:
            check_cancelled()
            self._write_tile(frame, box, compute_energies(box), weights, out)

    def _write_tile(
        self, frame: int, box: Box, energies: NDArray[np.float32], weights: NDArray[np.float32], out: FrameArray
    ) -> None:
        scores = (self.scores.read(frame, box) * self._close_region(frame, box)).ravel()
        costs = _combine_costs(scores, energies.reshape(len(energies), -1), weights, _COSTS_BY_SCORE)
        out.write(0, box, costs.reshape(get_box_shape(box)))

    @property
    def _clipped_zoom(self) -> float:
        return min(max(self.zoom, 1), _MAX_ZOOM)

    @property
    def _radius(self) -> int:
        return round(_CLOSING_RADIUS * self._clipped_zoom)

    @property
    def _closing_halo(self) -> Shape:
        return tuple(2 * size for size in get_distance_halo(self.spacing, self._radius))

    def _dilate_mask(self, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        complement = np.ascontiguousarray(~mask).view(np.uint8)
        return compute_squared_distances(complement, self.spacing, self._radius) < FIXED_POINT_SCALE * self._radius**2

    def _close_region(self, frame: int, box: Box) -> NDArray[np.bool_]:
        outer = expand_box(box, self._closing_halo, self.scores.spatial_shape)
        scores = self.scores.read(frame, outer)
        closing = ~self._dilate_mask(~self._dilate_mask(scores >= _MIN_SCORE))
        return closing[get_relative_box(box, outer)]

    def _compute_edge_energies(self, frame: int, box: Box) -> NDArray[np.float32]:
        """Return the (channel, Z, Y, X) squared gradients of the smoothed image, with 0 where it is not finite."""
        pass_count = round(_BLUR_VARIANCE * self._clipped_zoom**2)
        outer = expand_box(box, (1, 2 * pass_count + 1, 2 * pass_count + 1), self.image.spatial_shape)
        axis_weights = (1 / np.square(self.spacing)).astype(np.float32)
        energies = np.empty((self.image.channel_count, *get_box_shape(box)), np.float32)
        for channel, pixels in enumerate(self.image.read(frame, outer)):
            values = np.ascontiguousarray(pixels, np.float32)
            for _ in range(pass_count):
                values = blur_yx(values, 0.25, 0.0625)
            energies[channel] = _compute_squared_gradients(values, axis_weights)[get_relative_box(box, outer)]
        return energies

    def _fit_channel_weights(
        self,
        frame: int,
        boxes: list[Box],
        tile_energies: Iterable[NDArray[np.float32]],
        check_cancelled: Callable[[], object],
    ) -> NDArray[np.float32]:
        """Return the factors for the edge energies, such that their sum is typically 1 between the seeds.

        Each channel is divided by the energy of its strong edges in the seeds (the contraharmonic mean), so one that
        shows only the seeds has little influence.
        """
        seed_histograms = np.zeros((self.image.channel_count, len(_BIN_VALUES)), np.int64)
        region_histograms = np.zeros_like(seed_histograms)
        for box, channel_energies in zip(boxes, tile_energies, strict=True):
            check_cancelled()
            sample = (slice(None), *(slice(-part.start % _SAMPLE_STRIDE, None, _SAMPLE_STRIDE) for part in box[1:]))
            is_seed = self.seeds.read(frame, box)[sample] > 0
            is_between_seeds = (self.scores.read(frame, box)[sample] >= _MIN_SCORE) & ~is_seed
            for channel, energies in enumerate(channel_energies):
                bins = energies[sample].view(np.int32) >> _BIN_SHIFT
                seed_histograms[channel] += np.bincount(bins[is_seed], minlength=len(_BIN_VALUES))
                region_histograms[channel] += np.bincount(bins[is_between_seeds], minlength=len(_BIN_VALUES))
        seed_totals = (seed_histograms * _BIN_VALUES).sum(axis=1)
        squared_totals = (seed_histograms * _BIN_VALUES**2).sum(axis=1)
        weights = np.divide(seed_totals, squared_totals, out=np.zeros(len(seed_totals)), where=seed_totals > 0)
        cumulative_counts = region_histograms.cumsum(axis=1)
        medians = _BIN_VALUES[np.argmax(2 * cumulative_counts >= cumulative_counts[:, -1:], axis=1)]
        typical_energy = (weights * medians).sum()
        if not typical_energy:  # an image without noise or texture
            return np.zeros(len(weights), np.float32)
        return np.minimum(weights / typical_energy, np.finfo(np.float32).max).astype(np.float32)


@kernel
def _combine_costs(
    scores: NDArray[np.uint8],
    energies: NDArray[np.float32],
    weights: NDArray[np.float32],
    costs_by_score: NDArray[np.float32],
) -> NDArray[np.uint16]:
    """Return the cost of each pixel, from flat `scores` and (channel, pixel) `energies`; 0 where the score is 0."""
    costs = np.zeros(len(scores), np.uint16)
    for pixel in range(len(scores)):
        if scores[pixel]:
            edge_cost = np.float32(1)
            for channel in range(len(weights)):
                edge_cost += weights[channel] * energies[channel, pixel]
            costs[pixel] = costs_by_score[scores[pixel]] * min(edge_cost, np.float32(_MAX_EDGE_COST))
    return costs


@kernel
def _compute_squared_gradients(values: NDArray[np.float32], axis_weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the weighted sum of the squared central differences of (Z, Y, X) `values`, whose border is replicated."""
    depth, height, width = values.shape
    out = np.empty_like(values)
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                z_difference = values[min(z + 1, depth - 1), y, x] - values[max(z - 1, 0), y, x]
                y_difference = values[z, min(y + 1, height - 1), x] - values[z, max(y - 1, 0), x]
                x_difference = values[z, y, min(x + 1, width - 1)] - values[z, y, max(x - 1, 0)]
                energy = (
                    axis_weights[0] * z_difference * z_difference
                    + axis_weights[1] * y_difference * y_difference
                    + axis_weights[2] * x_difference * x_difference
                )
                out[z, y, x] = energy if energy < np.inf else 0
    return out
