"""The `woperator train` command."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

from ..compute import METHODS, InputError
from .console import (
    EXIT_PARTIAL_FAILURE,
    print_diagnostic,
    print_evaluation,
    print_json,
    serialise_evaluation,
    show_progress,
)
from .options import (
    AxesOption,
    ChannelsOption,
    JsonOption,
    ScenesOption,
    SpacingOption,
    ZeroIsClassOption,
    group_file_pairs,
    parse_scenes,
    parse_spacing,
)
from .settings import SettingValue, add_setting_options, create_method

if TYPE_CHECKING:
    from ..compute import Operator
    from ..io import Project

    MethodName = str
else:
    MethodName = Literal[tuple(METHODS)]  # typer derives the choices from it; type checkers reject a computed Literal


@add_setting_options
def train_operator(
    paths: Annotated[list[Path], Argument(metavar="IMAGE LABELS", help="Pairs of files, or one .wopproj project.")],
    output_path: Annotated[Path, Option("--output", "-o", metavar="FILE.wop", help="The operator file to write.")],
    method: Annotated[MethodName | None, Option(help="By default multiscale, or the project's.")] = None,
    axes: AxesOption = None,
    spacing: SpacingOption = None,
    channels: ChannelsOption = None,
    scenes: ScenesOption = None,
    zero_is_class: ZeroIsClassOption = None,
    object_paths: Annotated[
        list[Path] | None,
        Option(
            "--objects", metavar="FILE", help="Example objects, as an instance mask or outlines. One file per pair."
        ),
    ] = None,
    objects_class: Annotated[
        int | None,
        Option(
            min=1, metavar="ID", help="The class of the example objects. By default, that of the labels under each."
        ),
    ] = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="By default 0, or the project's.")] = None,
    name_assignments: Annotated[
        list[str] | None, Option("--name", metavar="ID=NAME", help="Set the name of a class. Repeatable.")
    ] = None,
    colour_assignments: Annotated[
        list[str] | None, Option("--colour", metavar="ID=#RRGGBB", help="Set the colour of a class. Repeatable.")
    ] = None,
    estimate: Annotated[bool, Option("--estimate", help="Also estimate the accuracy on held-out strokes.")] = False,
    as_json: JsonOption = False,
    **settings: SettingValue,
) -> None:
    """Train an operator on labelled images or a project."""
    from ..compute import estimate_accuracy, train

    if output_path.exists() and output_path.suffix.lower() != ".wop":
        raise InputError(f"--output {output_path} exists and is not a .wop file, so it is not replaced.")
    names = _parse_assignments("--name", name_assignments, value_pattern=".*")
    colours = _parse_assignments("--colour", colour_assignments, value_pattern="#[0-9a-fA-F]{6}")
    project = _read_project(
        paths, axes, parse_spacing(spacing), channels, parse_scenes(scenes), object_paths or [], objects_class
    )
    for error_message in project.problems:
        print_diagnostic(f"Excluded: {error_message}")
    entries = [entry for entry in project.entries if not entry.error_message]
    if not entries:
        raise InputError("There is no image to train on.")
    output_path.parent.mkdir(parents=True, exist_ok=True)

    images = [entry.image for entry in entries if entry.image]
    strokes = [entry.strokes for entry in entries]
    training_options: dict[str, Any] = {
        "method": create_method(method, settings, project.method),
        "seed": project.seed if seed is None else seed,
        "zero_is_class": project.zero_is_class if zero_is_class is None else zero_is_class,
        "objects": [entry.objects for entry in entries],
    }
    with show_progress("Training") as progress:
        operator = train(images, strokes, progress=progress, **training_options)
    operator = _apply_class_settings(operator, project, names, colours)
    operator.save(output_path)
    if not as_json:
        print(f"Saved {output_path}: {operator.method.name}, classes {', '.join(map(str, operator.ids))}")

    scores = None
    if estimate:
        with show_progress("Estimating") as progress:
            evaluation = estimate_accuracy(images, strokes, progress=progress, **training_options)
        scores = serialise_evaluation(evaluation)
        if not as_json:
            print_evaluation("On held-out strokes", evaluation, operator.names)
    if as_json:
        print_json({"operator": output_path, "classes": operator.ids, "left_out": project.problems, "estimate": scores})
    if project.problems:
        raise Exit(EXIT_PARTIAL_FAILURE)


def _read_project(
    paths: list[Path],
    axes: str | None,
    spacing: tuple[float, ...] | None,
    channels: str | None,
    scenes: list[int | str],
    object_paths: list[Path],
    objects_class: int | None,
) -> Project:
    """Load `paths` if it is a single project file, and otherwise build a project from its pairs of files."""
    from ..io import PROJECT_SUFFIX, load_project, read_examples
    from ..io.reading import parse_channels

    if len(paths) == 1 and paths[0].suffix.lower() == PROJECT_SUFFIX:
        if axes or spacing or channels or scenes or object_paths or objects_class:
            raise InputError(
                "A project defines its own axes and images, so it cannot be combined with --axes, --spacing, "
                "--channels, --scene, --objects or --objects-class."
            )
        return load_project(paths[0])
    if objects_class is not None and not object_paths:
        raise InputError(f"--objects-class requires --objects, the example objects to label as class {objects_class}.")
    return read_examples(
        group_file_pairs(paths, "labels"),
        axes,
        spacing,
        scenes=scenes,
        channels=parse_channels(channels),
        object_files=object_paths,
        object_class=objects_class,
    )


def _apply_class_settings(
    operator: Operator, project: Project, names: dict[int, str], colours: dict[int, str]
) -> Operator:
    """Return `operator` with the classes and object settings of `project`. `names` and `colours` override them."""
    unknown_ids = {*names, *colours} - set(operator.ids)
    if unknown_ids:
        raise InputError(
            f"There is no class {min(unknown_ids)} for --name or --colour; the labels contain {list(operator.ids)}."
        )
    operator = operator.with_legend({**project.names, **names}, {**project.colours, **colours})
    project.object_settings.validate_classes(operator)
    return project.object_settings.apply_to_operator(operator)


def _parse_assignments(flag: str, assignments: list[str] | None, value_pattern: str) -> dict[int, str]:
    """Parse the ``ID=VALUE`` arguments of `flag`, whose values must match the regular expression `value_pattern`."""
    values = {}
    for assignment in assignments or ():
        match = re.fullmatch(rf"(?P<id>\d+)=(?P<value>{value_pattern})", assignment, re.DOTALL)
        if match is None:
            raise InputError(
                f"{flag} takes ID=VALUE, as in --name 1=nucleus or --colour '1=#ff8800'; got {assignment!r}."
            )
        values[int(match["id"])] = match["value"]
    return values
