"""Progress callbacks."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

ProgressCallback = Callable[[float], object]
"""Called with the completed fraction, from 0 to 1. It may raise an exception to cancel the computation."""


def ignore_progress(fraction: float) -> None:
    """Do nothing. This is the default progress callback."""


def create_subrange_callback(progress: ProgressCallback | None, start: float, stop: float) -> ProgressCallback:
    """Return the progress callback for one step of a longer computation.

    Parameters
    ----------
    progress : callable or None
        The callback of the complete computation.
    start, stop : float
        The fractions of the complete computation at which the step begins and ends.

    Returns
    -------
    callable
        It maps fractions from 0 to 1 linearly to `start` to `stop`, and passes them to `progress`.
    """
    if progress is None:
        return ignore_progress

    def report_progress(fraction: float) -> object:
        return progress(start + fraction * (stop - start))

    return report_progress


def split_progress(progress: ProgressCallback | None, weights: Sequence[float]) -> list[ProgressCallback]:
    """Return a callback for each of several consecutive steps, whose durations are proportional to `weights`."""
    boundaries = list(accumulate(weights, initial=0.0))
    total = boundaries[-1]
    return [create_subrange_callback(progress, start / total, stop / total) for start, stop in pairwise(boundaries)]
