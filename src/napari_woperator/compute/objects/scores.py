"""Object scores: the two bytes per pixel that instance splitting needs of the classifiers.

Scores are uint8 arrays over an image's label axes, with a last axis that holds `CLASS_SCORE` and `SEED_SCORE`.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.boxes import Box, Shape, get_box_shape, iter_blocks
from ..data.image import Array
from ..data.lazy_view import LazyView
from ..inference.novelty import NoveltyProbe
from ..inference.predictor import Predictor
from ..models.base import Model
from ..runtime.cache import Cache
from ..runtime.jit import kernel

CLASS_SCORE = 0
"""0 outside the class. Inside it, 1 + the quantised log-odds against the most probable other class."""
SEED_SCORE = 1
"""The quantised -log(1 - p), where p is the probability of lying in the seed, or inner part, of an object."""
SCORE_COUNT = 2
STEPS_PER_NAT = 16
"""The quantisation of both scores."""
MIN_PROBABILITY = np.float32(1e-7)
"""Keeps log-odds finite."""
_MASK_CLASS_SCORE = 1 + 8 * STEPS_PER_NAT
"""The class score of pixels that come from a mask, and so have no probability."""


class ScoreSpec(NamedTuple):
    """The definition of one pair of scores.

    Attributes
    ----------
    class_indices : tuple of int
        The classes whose union is scored, as indices of the operator's ids.
    uses_seeds : bool
        If false, the seed scores are 0.
    margin : float
        Nats. If positive, it is added to the log-odds, and the region is wherever their sum is positive.
    """

    class_indices: tuple[int, ...]
    uses_seeds: bool = False
    margin: float = 0.0


@dataclass(frozen=True, eq=False)
class ObjectScorePredictor(Predictor):
    """A `Predictor` of a pair of object scores for each of `specs`.

    Attributes
    ----------
    specs : tuple of ScoreSpec
    seed_model : Model or None
        Classifies pixels as boundary (index 0) or seed (index 1). If None, all seed scores are 0.
    includes_classes : bool
        Append a value that is 1 + the index of the most probable class.
    includes_probabilities : bool
        Append the probability of each class. The result is then float32 instead of uint8.
    """

    specs: tuple[ScoreSpec, ...]
    seed_model: Model | None
    includes_classes: bool
    includes_probabilities: bool

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32 if self.includes_probabilities else np.uint8)

    @property
    def score_count(self) -> int:
        """The number of values per pixel, without any probabilities."""
        return SCORE_COUNT * len(self.specs) + self.includes_classes

    @property
    def values_per_pixel(self) -> int:
        return self.score_count + (len(self.class_ids) if self.includes_probabilities else 0)

    @property
    def halo(self) -> Shape:
        if self.seed_model is None:
            return self.model.halo
        return tuple(map(max, self.model.halo, self.seed_model.halo))

    def predict_block(
        self, block: np.ndarray, interior: Box, box: Box, cache: Cache, probe: NoveltyProbe | None
    ) -> np.ndarray:
        """Return the (Z, Y, X, score) array for `box` of the image, which is `interior` of the normalised `block`."""

        def predict_probabilities(model: Model, probe: NoveltyProbe | None = None) -> NDArray[np.float32]:
            probabilities = model.predict_probabilities(block, interior, cache, probe)
            if not self.resampling.is_identity:
                probabilities = self.resampling.interpolate_probabilities(probabilities, box, False)
            return np.ascontiguousarray(probabilities).reshape(-1, probabilities.shape[-1])

        probabilities = predict_probabilities(self.model, probe)
        class_indices = _find_most_probable_classes(probabilities)
        scores = np.zeros((len(probabilities), self.score_count), np.uint8)
        seed_probabilities = None
        for index, spec in enumerate(self.specs):
            is_member = np.isin(np.arange(len(self.class_ids)), spec.class_indices)
            channel = SCORE_COUNT * index
            has_class = _encode_class_scores(probabilities, class_indices, is_member, spec.margin, scores, channel)
            if has_class and spec.uses_seeds and self.seed_model is not None:
                if seed_probabilities is None:
                    seed_probabilities = predict_probabilities(self.seed_model)
                _encode_seed_scores(seed_probabilities, scores, channel)
        if self.includes_classes:
            scores[:, -1] = class_indices + 1
        values = np.hstack([scores, probabilities]) if self.includes_probabilities else scores
        return values.reshape(*get_box_shape(box), -1)


def create_mask_scores(labels: Array, label: int) -> LazyView:
    """Return the lazy scores of a mask: a constant class score where `labels == label`, and no seeds."""

    def read_scores(box: Box) -> NDArray[np.uint8]:
        mask = np.asarray(labels[box[:-1]]) == label
        return np.stack([mask * np.uint8(_MASK_CLASS_SCORE), np.zeros(mask.shape, np.uint8)], axis=-1)[..., box[-1]]

    return LazyView((*labels.shape, SCORE_COUNT), np.uint8, read_scores)


def apply_label_edits(scores: Any, labels: Array, label: int) -> None:
    """Change `scores` in place so that the class covers exactly the pixels where `labels == label`.

    Parameters
    ----------
    scores : writable array of uint8
        Of the shape of `labels`, with a last axis of 2. Pixels that stay in the class keep their scores.
    labels : array
        Predicted labels that the user has edited.
    label : int
        The id of the class that `scores` describe.
    """
    for box in iter_blocks(tuple(labels.shape)):
        mask = np.asarray(labels[box]) == label
        block = np.array(scores[box])
        is_added = mask & (block[..., CLASS_SCORE] == 0)
        block[is_added] = (_MASK_CLASS_SCORE, STEPS_PER_NAT)
        scores[box] = block * mask[..., None]


@kernel
def _find_most_probable_classes(probabilities: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Return the argmax of each row of (pixel, class) `probabilities`. Of classes that tie, the first wins."""
    class_indices = np.zeros(len(probabilities), np.uint8)
    for pixel in range(len(probabilities)):
        max_probability = probabilities[pixel, 0]
        for class_index in range(1, probabilities.shape[1]):
            if probabilities[pixel, class_index] > max_probability:
                max_probability = probabilities[pixel, class_index]
                class_indices[pixel] = class_index
    return class_indices


@kernel
def _encode_class_scores(
    probabilities: NDArray[np.float32],
    class_indices: NDArray[np.uint8],
    is_member: NDArray[np.bool_],
    margin: float,
    scores: NDArray[np.uint8],
    channel: int,
) -> bool:
    """Set the class score of the pair at `channel` for the union of the classes that are `is_member`.

    `class_indices` is the argmax of (pixel, class) `probabilities`. Returns whether any pixel is in the region.
    """
    has_class = False
    min_odds = math.exp(-margin)
    for pixel in range(len(scores)):
        is_argmax = is_member[class_indices[pixel]]
        if not (is_argmax or margin):
            continue
        probability = np.float32(0)
        max_other = MIN_PROBABILITY
        for class_index in range(len(is_member)):
            if is_member[class_index]:
                probability += probabilities[pixel, class_index]
            else:
                max_other = max(max_other, probabilities[pixel, class_index])
        if is_argmax or probability > min_odds * max_other:
            log_odds = math.log(probability / max_other) + margin
            scores[pixel, channel + CLASS_SCORE] = 1 + min(max(int(STEPS_PER_NAT * log_odds), 0), 254)
            has_class = True
    return has_class


@kernel
def _encode_seed_scores(probabilities: NDArray[np.float32], scores: NDArray[np.uint8], channel: int) -> None:
    """Set the seed score of the pair at `channel`, from the (pixel, 2) `probabilities` of boundary and seed."""
    for pixel in range(len(scores)):
        if scores[pixel, channel + CLASS_SCORE]:
            boundary_probability = max(probabilities[pixel, 0], MIN_PROBABILITY)
            scores[pixel, channel + SEED_SCORE] = min(int(-STEPS_PER_NAT * math.log(boundary_probability)), 255)
