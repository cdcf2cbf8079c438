"""The `woperator inspect` command."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ..visualisation.operator_plots import compute_channel_importances, compute_feature_importances, find_selected_step
from .console import print_diagnostic, print_json, print_table
from .options import JsonOption, OperatorArgument
from .settings import format_setting

if TYPE_CHECKING:
    from ..compute import Operator, Point

_MAX_LISTED_WINDOWS = 5
_DARK_THEME = {"text_colour": "#f0f1f2", "background_colour": "#262930"}
_OMITTED_KEYS = {"ids", "normalisation", "blended_slices", "partings", "model", "cores"}
"""The keys of a .wop file that --json does not copy."""


def inspect_operator(
    operator_path: OperatorArgument,
    figure_path: Annotated[
        Path | None, Option("--picture", metavar="FILE", help="Save a figure of the windows as .png, .svg or .pdf.")
    ] = None,
    dark: Annotated[bool, Option("--dark", help="Give the figure a dark background.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show an operator's classes, settings and windows."""
    from ..compute import load

    operator = load(operator_path)
    if as_json:
        print_json(_serialise_operator(operator))
    else:
        _print_summary(operator)
        _print_classes(operator)
        _print_analysis(operator)
        _print_windows(operator)
    if figure_path:
        from ..visualisation.figures import create_operator_figure, save_figure

        theme = _DARK_THEME if dark else {}
        save_figure(create_operator_figure(operator, operator_path.name, **theme), figure_path)
        print_diagnostic(f"Wrote {figure_path}")


def _serialise_operator(operator: Operator) -> dict[str, object]:
    """Return the output of --json: the stored settings of `operator`, followed by a description of its model."""
    description, _ = operator.serialise()
    return {
        "classes": operator.ids,
        **{key: value for key, value in description.items() if key not in _OMITTED_KEYS},
        "channels": operator.channel_count,
        "decisions": asdict(operator.decisions),
        "planes": compute_feature_importances(operator),
        "entropy": {"over": operator.curve.step_kind, "bits": operator.curve.entropy.tolist()},
        "windows": [asdict(window) for window in operator.windows],
    }


def _print_summary(operator: Operator) -> None:
    """Print one line for each property of `operator`."""
    settings = [
        f"{name.replace('_', '-')} {format_setting(value)}" for name, value in operator.method if name != "name"
    ]
    entropy = operator.curve.entropy
    properties = {
        "Method": f"{operator.method.name} ({', '.join(settings)}), seed {operator.seed}",
        "Axes": operator.axes,
        "Channels": f"{operator.channel_count} ({_format_importances(compute_channel_importances(operator))})",
        "Pixel size": _format_pixel_size(operator),
        **operator.decisions.describe(),
        "Sub-windows": len(operator.windows),
        "Planes": _format_importances(compute_feature_importances(operator)),
        "Entropy": f"from {entropy[0]:.3f} to {entropy[find_selected_step(operator)]:.3f} bits",
    }
    for title, value in properties.items():
        print(f"{title:<19}{value}")


def _print_classes(operator: Operator) -> None:
    rows = [
        (class_id, operator.names.get(class_id, ""), operator.colours.get(class_id, "")) for class_id in operator.ids
    ]
    print_table(("Class", "Name", "Colour"), rows)


def _print_analysis(operator: Operator) -> None:
    """Print a row for each object set of the stored analysis, if there is one."""
    if operator.analysis is None:
        return
    rows = [
        (
            object_set.name,
            object_set.describe_objects(operator.class_table.names, "µm" if operator.has_pixel_size else "px"),
            object_set.filters.format_settings("µm² or µm³" if operator.has_pixel_size else "px"),
            object_set.parent or "",
            ", ".join(object_set.measurements),
            object_set.describe_kinds(),
        )
        for object_set in operator.analysis.object_sets
    ]
    print_table(("Object set", "Objects", "Filters", "Parent", "Measurements", "Kinds"), rows)


def _print_windows(operator: Operator) -> None:
    """Print the gain and the points of the most informative sub-windows."""
    rows = [
        (rank, f"{window.gain:.3f}", "; ".join(map(_format_point, window.points)))
        for rank, window in enumerate(operator.windows[:_MAX_LISTED_WINDOWS], 1)
    ]
    print_table(("Sub-window", "Bits", "Points, as plane (z,y,x)"), rows)


def _format_pixel_size(operator: Operator) -> str:
    if not operator.spacing:
        return "unknown"
    sizes = " x ".join(f"{size:g}" for size in operator.spacing)
    return f"{sizes} {operator.unit or ''}"


def _format_importances(importances: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {fraction:.0%}" for name, fraction in importances.items())


def _format_point(point: Point) -> str:
    feature = f"{point.plane} {point.size}px" if point.size > 1 else point.plane
    z, y, x = point.offset
    return f"{feature} ({z},{y},{x})"
