"""What the tables and the report need from the last run, so that they can be written again without running it."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from ....compute import PlateLayout
from ....compute.serialisation import write_atomically
from .layout import RECORD_DIRECTORY

_FILE_NAME = "run.json"


class Failure(BaseModel):
    """An input that failed. `input_path`, and the paths in `messages`, are relative to the output directory."""

    model_config = ConfigDict(frozen=True)

    input_path: str
    scene_name: str
    segmentation_name: str
    well_name: str
    messages: tuple[str, ...]


class RunState(BaseModel):
    """The settings and failures of the last run. The attribute names are the stored JSON keys."""

    model_config = ConfigDict(frozen=True)

    tables: Literal["csv", "tsv"] = "csv"
    decimal_comma: bool = False
    has_objects: bool = False
    group: str | None = None
    axes: str | None = None
    default_axes: str | None = None
    operator_digest: str = ""
    class_names: dict[int, str] = {}  # of that operator
    operator_names: dict[str, str] = {}  # by digest, including those of earlier runs
    plate_layout: PlateLayout = PlateLayout()
    failures: tuple[Failure, ...] = ()

    @classmethod
    def load(cls, output_directory: Path) -> Self:
        """Read the state. If it is missing, as after release 0.2.0, or damaged, infer the format of the tables."""
        try:
            return cls.model_validate(json.loads((output_directory / RECORD_DIRECTORY / _FILE_NAME).read_bytes()))
        except (OSError, ValueError):
            csv_path = output_directory / "summary.csv"
            if csv_path.exists():
                return cls(decimal_comma=b"file;scene" in csv_path.read_bytes()[:20])
            return cls(tables="tsv" if csv_path.with_suffix(".tsv").exists() else "csv")

    def save(self, output_directory: Path) -> None:
        """Write the state atomically."""
        with write_atomically(output_directory / RECORD_DIRECTORY / _FILE_NAME) as temporary_path:
            temporary_path.write_text(json.dumps(self.model_dump()))  # pydantic's encoder rejects lone surrogates
