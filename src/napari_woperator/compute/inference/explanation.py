"""Method-independent descriptions of a trained model and of its prediction at one pixel."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Point:
    """One point of a sub-window.

    Attributes
    ----------
    plane : str
        The name of the feature map that the point samples.
    channel : int or None
        An index into `Operator.channel_names`; None for an output of the first level.
    offset : tuple of int
        The position relative to the classified pixel along Z, Y and X, in working pixels (see `Operator.zoom`).
    size : int
        The side length of the region that the feature map averages, in working pixels.
    threshold : float or None
        The threshold of a binary test; None for a quantised grey level.
    gain : float
        The entropy that the point removed, in bits.
    """

    plane: str
    channel: int | None
    offset: tuple[int, int, int]
    size: int
    threshold: float | None
    gain: float


@dataclass(frozen=True)
class Window:
    """A sub-window: the points whose values index one table.

    Attributes
    ----------
    points : tuple of Point
        In the order in which training selected them.
    gain : float
        The entropy that the window removed, in bits.
    level : int
        The stage of the cascade that the window belongs to, from 1.
    """

    points: tuple[Point, ...]
    gain: float
    level: int = 1


@dataclass(frozen=True, eq=False)
class EntropyCurve:
    """The conditional entropy of the class during training.

    Attributes
    ----------
    step_kind : {"points", "windows"}
        What each step adds to the model.
    entropy : (n + 1,) ndarray
        The remaining entropy after 0 to n steps, in bits.
    """

    step_kind: Literal["points", "windows"]
    entropy: np.ndarray


@dataclass(frozen=True, eq=False)
class WindowContribution:
    """The contribution of one window to the prediction at a pixel.

    Attributes
    ----------
    pattern : tuple of int
        The value of each point of the window.
    scores : (class_count,) ndarray
        The table entry for `pattern`.
    is_observed : bool
        Whether `pattern` occurred in training.
    margin : float
        The score of the predicted class minus the highest score of any other class.
    """

    pattern: tuple[int, ...]
    scores: np.ndarray
    is_observed: bool
    margin: float


@dataclass(frozen=True, eq=False)
class Explanation:
    """The prediction at one pixel, with the contribution of each window.

    Attributes
    ----------
    label : int
        The predicted class id; 0 for a NaN or infinite pixel.
    probabilities : (class_count,) ndarray of float32
    votes : tuple of WindowContribution
        One for each of `Operator.windows`, in the same order.
    prior_log_odds : (class_count,) ndarray or None
        The class prior, in nats. With the scores of the windows of level 2, it sums to the logits before smoothing.
        None for other methods than Multiscale.
    """

    label: int
    probabilities: np.ndarray
    votes: tuple[WindowContribution, ...]
    prior_log_odds: np.ndarray | None = None
