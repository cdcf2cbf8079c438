"""The `woperator apply` command."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

from ..compute import InputError
from .console import EXIT_PARTIAL_FAILURE, print_diagnostic, print_json, print_table, show_progress
from .options import (
    AxesOption,
    ChannelsOption,
    JsonOption,
    OperatorArgument,
    SpacingOption,
    parse_scenes,
    parse_spacing,
)

if TYPE_CHECKING:
    from ..compute import Operator
    from ..io import BatchOptions, Outcome, Outcomes


def apply_operator(
    operator_path: OperatorArgument,
    inputs: Annotated[list[Path], Argument(metavar="INPUT", help="Image files, OME-Zarr stores or directories.")],
    output_directory: Annotated[Path, Option("--output", "-o", metavar="OUT_DIR", help="The output directory.")],
    output_format: Annotated[
        Literal["auto", "tiff", "zarr"],
        Option("--format", help="auto writes OME-Zarr for Zarr inputs, and TIFF for all others."),
    ] = "auto",
    probabilities: Annotated[bool, Option("--probabilities", help="Also write the class probabilities.")] = False,
    objects: Annotated[
        list[str] | None,
        Option(metavar="CLASS", help="Label and measure the objects of one class, instead of the operator's analysis."),
    ] = None,
    outlines: Annotated[
        list[str] | None, Option(metavar="geojson,imagej", help="Also write the object outlines, for QuPath or Fiji.")
    ] = None,
    track: Annotated[
        bool | None,
        Option("--track/--no-track", help="Track the objects of movies."),
    ] = None,
    export_tracks: Annotated[
        list[str] | None, Option(metavar="ctc,geff", help="Also write the tracks of each movie in these formats.")
    ] = None,
    min_size: Annotated[
        float | None,
        Option(
            help="Exclude smaller objects. In µm² or µm³ if the operator has a pixel size, and otherwise in pixels."
        ),
    ] = None,
    max_size: Annotated[float | None, Option(help="Exclude larger objects. inf means no limit.")] = None,
    drop_border: Annotated[
        bool | None, Option("--drop-border/--keep-border", help="Exclude objects that touch the image border.")
    ] = None,
    drop_border_yx: Annotated[
        bool, Option("--drop-border-yx", help="Like --drop-border, but the first and last slices are no border.")
    ] = False,
    fill_holes: Annotated[bool | None, Option("--fill-holes/--keep-holes", help="Fill holes in objects.")] = None,
    split: Annotated[bool | None, Option("--split/--no-split", help="Split touching objects.")] = None,
    within: Annotated[
        list[str] | None,
        Option(
            metavar="FILE",
            help="Measure only inside outlines, a mask or a class of a .wop file. {name} stands for the image name.",
        ),
    ] = None,
    within_class: Annotated[
        list[str] | None, Option(metavar="CLASS", help="The class of the --within file, by id or name.")
    ] = None,
    well_pattern: Annotated[
        str | None,
        Option(metavar="PATTERN", help="Find each image's well in its name, as with _{well}_ or r{row}c{column}."),
    ] = None,
    plate_map: Annotated[
        list[str] | None, Option(metavar="FILE", help="Add each well's values from this CSV or TSV file to the tables.")
    ] = None,
    tables: Annotated[Literal["csv", "tsv"], Option(help="The format of the tables.")] = "csv",
    decimal_comma: Annotated[bool, Option("--decimal-comma", help="Write 0,5 for 0.5, and semicolons in CSV.")] = False,
    resume: Annotated[bool, Option("--resume", help="Skip inputs that this operator has already segmented.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing results.")] = False,
    recursive: Annotated[bool, Option("--recursive", "-r", help="Also search subdirectories.")] = False,
    axes: AxesOption = None,
    default_axes: Annotated[
        str | None, Option(metavar="AXES", help="The axes of files without axis metadata. By default, the operator's.")
    ] = None,
    spacing: SpacingOption = None,
    frame_interval: Annotated[
        float | None, Option(metavar="SECONDS", help="The time between frames. Overrides the file metadata.")
    ] = None,
    channels: ChannelsOption = None,
    scenes: Annotated[
        list[str] | None, Option("--scene", help="Only this scene of each file, by name or number from 1. Repeatable.")
    ] = None,
    group: Annotated[
        str | None,
        Option(
            metavar="PATTERN",
            help="Read files whose names differ only in {T}, {Z} and {C} as one image, as in _z{Z}_ch{C}.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the images and their output files without segmenting them.")
    ] = False,
    threads: Annotated[
        int | None, Option(min=1, metavar="N", help="The number of threads. By default, one per CPU core.")
    ] = None,
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Run on this dask.distributed cluster, whose workers need the same paths."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Segment image files and directories, of any size, with an operator."""
    from ..compute import load
    from ..io import BatchOptions, run_batch

    if drop_border_yx and drop_border is False:
        raise InputError("--drop-border-yx cannot be combined with --keep-border.")
    options = BatchOptions.from_user_input(
        format=output_format,
        probabilities=probabilities,
        resume=resume,
        overwrite=overwrite,
        recursive=recursive,
        axes=axes,
        default_axes=default_axes,
        spacing=parse_spacing(spacing),
        channels=channels,
        scenes=tuple(parse_scenes(scenes)) or None,
        objects=_get_single_value(objects, "--objects"),
        outlines=",".join(outlines or ()),
        track=track,
        export_tracks=",".join(export_tracks or ()),
        within=_get_single_value(within, "--within"),
        within_class=_get_single_value(within_class, "--within-class"),
        frame_interval=frame_interval,
        well_pattern=well_pattern,
        plate_map=_get_single_value(plate_map, "--plate-map"),
        tables=tables,
        decimal_comma=decimal_comma,
        group=group,
        threads=threads,
        scheduler=scheduler,
    )
    operator = _override_filters(
        load(operator_path),
        options.objects,
        min_size=min_size,
        max_size=max_size,
        drop_border="yx" if drop_border_yx else drop_border,
        fill_holes=fill_holes,
        split=split,
    )
    if dry_run:
        _print_plan(operator, inputs, output_directory, options, as_json)
        return
    with show_progress("Segmenting") as progress:
        outcomes = run_batch(
            operator,
            inputs,
            output_directory,
            options,
            progress=progress,
            finished=_print_messages,
            operator_name=operator_path.name,
        )
    if as_json:
        files = [asdict(outcome) for outcome in outcomes]
        print_json({"files": files, "passed_over": outcomes.skipped_file_counts, "notes": outcomes.messages})
    else:
        _print_summary(outcomes, output_directory)
    if any(outcome.status == "failed" for outcome in outcomes):
        raise Exit(EXIT_PARTIAL_FAILURE)


def _get_single_value(values: list[str] | None, flag: str) -> str | None:
    """Reject conflicting `values` of `flag`. For a single-valued option, the parser would silently keep the last."""
    if not values:
        return None
    if len(set(values)) > 1:
        raise InputError(
            f"{flag} takes one value, got {', '.join(values)}. Run once for each, with a separate output directory."
        )
    return values[0]


def _override_filters(operator: Operator, object_class: int | str | None, **settings: Any) -> Operator:
    """Return `operator` with the filter `settings` that are not None applied to `object_class`."""
    overrides = {name: value for name, value in settings.items() if value is not None}
    if not overrides:
        return operator
    if object_class is None:
        raise InputError(f"The object filters ({', '.join(overrides)}) require a class: add --objects CLASS.")
    return operator.with_filters(object_class, None, **overrides)


def _print_plan(
    operator: Operator, inputs: list[Path], output_directory: Path, options: BatchOptions, as_json: bool
) -> None:
    """Print the output of --dry-run: each image with its segmentation file, and the skipped files."""
    from ..io import plan_batch
    from ..io.batch.runner import resolve_batch_settings
    from ..io.discovery import describe_skipped_files

    options, _, set_names = resolve_batch_settings(operator, options)
    tasks, skipped_file_counts = plan_batch(inputs, output_directory, options, set_names=set_names)
    if as_json:
        files = [{"source": task.source.summary, "outputs": task.outputs} for task in tasks]
        print_json({"files": files, "passed_over": skipped_file_counts})
    else:
        print_table(("Result", "From"), [(task.outputs[0].name, task.source.summary) for task in tasks])
        print(describe_skipped_files(skipped_file_counts))


def _print_messages(outcome: Outcome) -> None:
    """Print the errors or warnings of one image. A message that does not start with the image's path is prefixed."""
    severity = "Failed" if outcome.status == "failed" else "Note"
    image_name = f"{outcome.source} ({outcome.scene})" if outcome.scene else str(outcome.source)
    for message in outcome.messages:
        if message.startswith(str(outcome.source)):
            print_diagnostic(f"{severity}: {message}")
        else:
            print_diagnostic(f"{severity}: {image_name}: {message}")


def _print_summary(outcomes: Outcomes, output_directory: Path) -> None:
    """Print the number of images with each status, and the messages about the batch."""
    counts = Counter(outcome.status for outcome in outcomes)
    print(
        f"{counts['done']} done, {counts['skipped']} skipped, {counts['failed']} failed; results in {output_directory}"
    )
    if outcomes.remark:
        print(outcomes.remark)
