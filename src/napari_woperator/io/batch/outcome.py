"""The values that pass between the runner and the workers of a batch."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from ...compute import Image
from ...compute.inference import WarningCallback
from ...compute.runtime import ProgressCallback
from ..discovery import describe_skipped_files
from .options import BatchOptions
from .outputs.records import Metadata
from .planner import Task

Status = Literal["done", "skipped", "failed"]

PredictFunction = Callable[[Callable[..., Any], Image, WarningCallback, Any, ProgressCallback], dict[int, float]]
"""`predict(method, image, report, out, progress)` runs a prediction method of `Operator`, and writes to `out`.
It returns the confidence of each frame."""


@dataclass(frozen=True)
class Outcome:
    """The result of a batch for one image. The attribute names are keys of `woperator apply --json`.

    Attributes
    ----------
    source : Path
        The input file.
    status : {"done", "skipped", "failed"}
    outputs : tuple of Path
        The segmentation, followed by any requested probabilities, objects and outlines. Empty after a failure.
    messages : tuple of str
        The error message, or any warnings.
    scene : str
        The name of the scene, if `source` contains several.
    """

    source: Path
    status: Status
    outputs: tuple[Path, ...] = ()
    messages: tuple[str, ...] = ()
    scene: str = ""

    @classmethod
    def from_task(cls, task: Task, status: Status, messages: Iterable[str] = ()) -> Self:
        """Return the outcome of `task`, with duplicate `messages` removed."""
        outputs = () if status == "failed" else task.outputs
        return cls(task.source.path, status, outputs, tuple(dict.fromkeys(messages)), task.source.scene_name)


class Outcomes(list[Outcome]):
    """The outcome of each image of a batch, in input order.

    Attributes
    ----------
    skipped_file_counts : Counter of str
        The entries of the input directories that are not images, counted by suffix, and unvisited subdirectories.
    messages : list of str
        Messages about the output directory: mixed settings, and deleted or renamed files.
    """

    def __init__(self, outcomes: Iterable[Outcome] = (), skipped_file_counts: Counter[str] | None = None) -> None:
        super().__init__(outcomes)
        self.skipped_file_counts = skipped_file_counts or Counter()
        self.messages: list[str] = []

    @property
    def remark(self) -> str:
        """`skipped_file_counts` and `messages` as one line of text, which may be empty."""
        return " ".join(filter(None, [describe_skipped_files(self.skipped_file_counts), *self.messages]))


class TaskResult(NamedTuple):
    """What a worker returns for one task."""

    outcome: Outcome
    superseded_records: Sequence[Metadata] = ()
    """Records of the same input under other stems, to delete once no task can be writing to those stems."""


class BatchContext:
    """The state that all tasks of one batch share. Not a tuple or dataclass, which dask would traverse for every task.

    Parameters
    ----------
    options : BatchOptions
    operator_digest : str
        The digest of the operator without its class names, colours, object filters, analysis and tracking.
    run_token : str
        Unique to this run. File hashes are cached under it.
    existing_records : sequence of Metadata
        The records in the output directory when the batch started.
    existing_set_names : sequence of str
        The object sets that had files in the output directory then.
    """

    def __init__(
        self,
        options: BatchOptions,
        operator_digest: str,
        run_token: str,
        existing_records: Sequence[Metadata] = (),
        existing_set_names: Sequence[str] = (),
    ) -> None:
        self.options = options
        self.operator_digest = operator_digest
        self.run_token = run_token
        self.existing_records = existing_records
        self.existing_set_names = existing_set_names
