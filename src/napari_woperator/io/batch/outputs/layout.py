"""The names of the files in an output directory."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal, Self, get_args

from ...outlines.suffixes import OUTLINE_SUFFIXES

RECORD_DIRECTORY = ".woperator"
REPORT_NAME = "report.html"
TABLE_NAMES = ("summary.csv", "summary.tsv", "objects.csv", "objects.tsv", "tracks.csv", "tracks.tsv")
TIFF_SUFFIX = ".tif"
ZARR_SUFFIX = ".ome.zarr"

# The suffixes of the sidecar files in RECORD_DIRECTORY.
RECORD_SUFFIX = ".npz"
PROVENANCE_SUFFIX = ".stamp"
CHECKSUM_SUFFIX = ".hash"

RasterKind = Literal["_segmentation", "_probabilities", "_objects"]
RASTER_KINDS: tuple[RasterKind, ...] = get_args(RasterKind)
SEGMENTATION: RasterKind = "_segmentation"
PROBABILITIES: RasterKind = "_probabilities"
OBJECTS: RasterKind = "_objects"

# A set name has no dot, so the files of different inputs and sets cannot have the same name.
_SET_FILE_SUFFIXES = "|".join(map(re.escape, [TIFF_SUFFIX, ZARR_SUFFIX, *OUTLINE_SUFFIXES.values()]))
SET_FILE_PATTERN = re.compile(rf".*{OBJECTS}\.([^.]+)(?:{_SET_FILE_SUFFIXES})")
SET_TABLE_PATTERN = re.compile(r"objects\.[^.]+\.[ct]sv")


@dataclass(frozen=True)
class ResultPaths:
    """The paths that the results of one image can have: `output_directory` / (`stem` + kind + suffix).

    The objects of an analysis have "." and the name of their set after the kind. The methods that list every path
    cover `set_names`. A `set_name` of "" stands for the objects of `BatchOptions.objects`.
    """

    output_directory: Path
    stem: str
    suffix: str
    set_names: tuple[str, ...] = ()

    @classmethod
    def from_segmentation(cls, path: Path, set_names: Iterable[str] = ()) -> Self:
        """Return the paths that share the directory, stem and suffix of the segmentation at `path`."""
        stem, _, suffix = path.name.rpartition(SEGMENTATION)
        return cls(path.parent, stem, suffix, tuple(set_names))

    def get_raster_path(self, kind: RasterKind, set_name: str = "") -> Path:
        """Return the path for `kind` in the format of `suffix`."""
        return self.list_raster_paths(kind, set_name)[0]

    def list_raster_paths(self, kind: RasterKind, set_name: str = "") -> list[Path]:
        """Return the path for `kind` in each format, that of `suffix` first."""
        suffixes = dict.fromkeys([self.suffix, TIFF_SUFFIX, ZARR_SUFFIX])
        return [self.output_directory / f"{self.stem}{kind}{format_set_infix(set_name)}{suffix}" for suffix in suffixes]

    def list_raster_groups(self) -> list[list[Path]]:
        """Return `list_raster_paths` for every kind and set."""
        groups = [self.list_raster_paths(kind) for kind in RASTER_KINDS]
        return groups + [self.list_raster_paths(OBJECTS, set_name) for set_name in self.set_names]

    def get_outline_path(self, outline_format: str, set_name: str = "") -> Path:
        """Return the path for `outline_format`, a key of OUTLINE_SUFFIXES."""
        name = f"{self.stem}{OBJECTS}{format_set_infix(set_name)}{OUTLINE_SUFFIXES[outline_format]}"
        return self.output_directory / name

    def list_outline_paths(self, set_name: str = "") -> list[Path]:
        """Return the path of the outlines in each format."""
        return [self.get_outline_path(outline_format, set_name) for outline_format in OUTLINE_SUFFIXES]

    def list_all_paths(self) -> list[Path]:
        """Return the path of every kind of result in every format."""
        groups = self.list_raster_groups() + [self.list_outline_paths(set_name) for set_name in ("", *self.set_names)]
        return list(dict.fromkeys(path for group in groups for path in group))


def format_set_infix(set_name: str) -> str:
    """Return the part of a file name that identifies a set. It is lower case, as some file systems ignore case."""
    return f".{set_name.lower()}" if set_name else ""


def find_set_names(output_directory: Path) -> tuple[str, ...]:
    """Return the lower-case names of the sets that have a file in `output_directory`, which need not exist."""
    matches = (SET_FILE_PATTERN.fullmatch(path.name) for path in output_directory.glob(f"*{OBJECTS}.*"))
    return tuple(sorted({match[1].lower() for match in matches if match}))


def get_sidecar_path(path: Path, suffix: str) -> Path:
    """Return the path of the hidden file that holds the record, provenance hash or checksum of the output `path`."""
    return path.parent / RECORD_DIRECTORY / f"{path.name}{suffix}"


def find_backup_path(path: Path) -> Path:
    """Return the first unused name such as "summary (kept 1).csv"."""
    candidates = (path.with_stem(f"{path.stem} (kept {number})") for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())
