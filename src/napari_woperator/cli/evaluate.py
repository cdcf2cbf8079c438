"""The `woperator evaluate` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from .console import print_diagnostic, print_evaluation, print_json, print_table, serialise_evaluation, show_progress
from .options import (
    AxesOption,
    ChannelsOption,
    JsonOption,
    OperatorArgument,
    ScenesOption,
    SpacingOption,
    ZeroIsClassOption,
    group_file_pairs,
    parse_scenes,
    parse_spacing,
)


def evaluate_operator(
    operator_path: OperatorArgument,
    paths: Annotated[list[Path], Argument(metavar="IMAGE TRUTH", help="Pairs of files.")],
    axes: AxesOption = None,
    spacing: SpacingOption = None,
    channels: ChannelsOption = None,
    scenes: ScenesOption = None,
    zero_is_class: ZeroIsClassOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score an operator against ground-truth labels.

    By default, pixels whose true label is 0 are scored only if 0 was a class in training.
    """
    from ..compute import load
    from ..io import evaluate_file, read_image_for_operator
    from ..io.reading import apply_overrides, parse_channels, select_source
    from ..io.training_data import broadcast_scenes

    operator = load(operator_path)
    pairs = group_file_pairs(paths, "truth")
    pair_scenes = broadcast_scenes(parse_scenes(scenes), len(pairs))
    if zero_is_class is None:
        zero_is_class = operator.zero_is_class

    results = []
    for index, (image_path, truth_path) in enumerate(pairs):
        source = select_source(image_path, pair_scenes[index])
        source = apply_overrides(source, axes, parse_spacing(spacing), parse_channels(channels))
        image = read_image_for_operator(operator, source)
        warnings: list[str] = []
        with show_progress(f"Scoring {index + 1} of {len(pairs)}") as progress:
            evaluation = evaluate_file(operator, image, truth_path, zero_is_class, progress, warnings.append)
        results.append((image_path, evaluation))
        for warning in dict.fromkeys(warnings):
            print_diagnostic(f"Note: {image_path}: {warning}")

    first_evaluation, *other_evaluations = (evaluation for _, evaluation in results)
    pooled_evaluation = sum(other_evaluations, first_evaluation)
    if as_json:
        files = [{"image": path, **serialise_evaluation(evaluation)} for path, evaluation in results]
        print_json({**serialise_evaluation(pooled_evaluation), "files": files})
    elif len(results) == 1:
        print_evaluation(str(paths[0]), pooled_evaluation, operator.names)
    else:
        print_evaluation("All images", pooled_evaluation, operator.names)
        rows = [(path, f"{evaluation.mean_iou:.3f}", f"{evaluation.error:.2%}") for path, evaluation in results]
        print_table(("Image", "Mean IoU", "Wrong"), rows)
