"""Evaluating an operator against a label file."""

from functools import partial

import numpy as np

from ..compute import Evaluation, Image, InputError, Operator, evaluate
from ..compute.data import iter_blocks
from ..compute.inference import WarningCallback
from ..compute.runtime import ProgressCallback
from .discovery import PathLike
from .labels import decode_labels
from .source import align_to_axes


def evaluate_file(
    operator: Operator,
    image: Image,
    truth_path: PathLike,
    zero_is_class: bool,
    progress: ProgressCallback,
    report: WarningCallback,
) -> Evaluation:
    """Compare the prediction for `image` with a label file, block by block, so that memory use is bounded.

    Parameters
    ----------
    operator : Operator
    image : Image
    truth_path : path-like
        The ground truth, of shape `image.label_shape`. If it stores colours, they must be those of `operator`.
    zero_is_class : bool
        Whether 0 in the ground truth is a class. Otherwise it is unlabelled.
    progress : callable
        Called with the completed fraction. It may raise to cancel.
    report : callable
        Called with each warning of `Operator.predict`.
    """
    labels, is_colour_coded = decode_labels(truth_path, operator.colours)
    unknown_colours = [colour for class_id, colour in labels.palette.items() if class_id not in operator.colours]
    if is_colour_coded and unknown_colours:
        raise InputError(f"{truth_path} has colours that no class of the operator has: {', '.join(unknown_colours)}.")
    truth = align_to_axes(labels, truth_path, image.label_axes, image.label_shape)
    regions = list(iter_blocks(image.label_shape))

    def report_region_progress(region_index: int, fraction: float) -> None:
        progress((region_index + fraction) / len(regions))

    evaluations = []
    for region_index, region in enumerate(regions):
        expected = np.asarray(truth[region])
        if zero_is_class or expected.any():
            predicted = np.empty(expected.shape, operator.label_dtype)
            region_progress = partial(report_region_progress, region_index)
            operator.predict(image, region=region, out=predicted, progress=region_progress, report=report)
            evaluations.append(evaluate(predicted, expected, zero_is_class=zero_is_class))
    if not evaluations:
        raise InputError(f"{truth_path} has no labelled pixel.")
    return sum(evaluations[1:], evaluations[0])
