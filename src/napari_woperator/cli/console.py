"""Console output: results go to standard output, and progress and diagnostics to standard error."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING

import typer

from ..compute import InputError

if TYPE_CHECKING:
    from ..compute import Evaluation

EXIT_PARTIAL_FAILURE = 1
EXIT_INVALID_INPUT = 2


def handle_input_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` so that `InputError` and `OSError` print a message without a traceback, and exit with status 2."""

    @wraps(command)
    def run_command(**arguments: object) -> None:
        try:
            command(**arguments)
        except (InputError, OSError) as error:
            message = str(error)
            if isinstance(error, InputError) and error.parameter:
                message += f" The option is --{error.parameter.replace('_', '-')}."
            print_diagnostic(f"Error: {message}")
            raise typer.Exit(EXIT_INVALID_INPUT) from error

    return run_command


@contextmanager
def show_progress(title: str) -> Iterator[Callable[[float], None]]:
    """Show a progress bar if standard error is a terminal, and yield a callback that takes a fraction from 0 to 1."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    with Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=1)
        yield lambda fraction: bar.update(task, completed=fraction)


def print_diagnostic(message: str) -> None:
    """Print an error, a warning or a status `message` to standard error."""
    print(message, file=sys.stderr)


def print_json(content: object) -> None:
    """Print `content` as JSON. Paths and other unsupported values become strings."""
    print(json.dumps(content, indent=2, default=str))


def print_table(column_titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` as a table. Cells are plain text, and are never interpreted as markup."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(title, overflow="fold") for title in column_titles]
    table = Table(*columns, box=SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, emoji=False, highlight=False).print(table)


def print_evaluation(title: str, evaluation: Evaluation, class_names: Mapping[int, str]) -> None:
    """Print the overall scores of `evaluation`, a table of scores by class, and the most frequent confusions."""
    print(f"{title}: mean IoU {evaluation.mean_iou:.3f}, {evaluation.error:.2%} of pixels wrong")
    rows = [
        (class_id, class_names.get(class_id, ""), f"{iou:.3f}", f"{evaluation.recall[class_id]:.3f}")
        for class_id, iou in evaluation.iou.items()
    ]
    print_table(("Class", "Name", "IoU", "Recall"), rows)
    confusions = evaluation.format_confusions(class_names)
    if confusions:
        print(confusions)


def serialise_evaluation(evaluation: Evaluation) -> dict[str, object]:
    """Return the scores of `evaluation` under their keys in the output of --json."""
    return {
        "mean_iou": evaluation.mean_iou,
        "error": evaluation.error,
        "iou": evaluation.iou,
        "recall": evaluation.recall,
        "classes": evaluation.classes.tolist(),
        "confusion": evaluation.confusion.tolist(),
    }
