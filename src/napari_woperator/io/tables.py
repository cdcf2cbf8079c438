"""Writing tables as CSV or TSV files for spreadsheets.

`DataFrame.to_csv` writes the same bytes, but takes twice as long for a large table, and over ten times as long for
the few rows per image that a batch appends.
"""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..compute.objects import Columns
from ..compute.serialisation import write_atomically
from .discovery import PathLike

_CHUNK_ROW_COUNT = 10_000
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def write_table(
    path: PathLike,
    parts: Columns | Iterable[Columns],
    *,
    names: Sequence[str] | None = None,
    decimal_comma: bool = False,
) -> None:
    """Write a table atomically, in UTF-8.

    Floats have 12 significant digits, NaN is an empty cell, and booleans are 0 and 1. Text that starts like a formula
    is prefixed with an apostrophe, so that a spreadsheet does not evaluate it.

    Parameters
    ----------
    path : path-like
        Tab-separated if it ends in .tsv, and otherwise CSV.
    parts : dict of str to array-like, or an iterable of them
        Columns of equal length by name. Several parts are concatenated, with empty cells where one lacks a column.
    names : sequence of str, optional
        The columns to write, in order. If given, `parts` is consumed one at a time. By default, all columns.
    decimal_comma : bool, optional
        Use a decimal comma, and in a CSV file a semicolon as the delimiter, as Excel expects in such locales.
    """
    if isinstance(parts, dict):
        parts = [parts]
    if names is None:
        parts = list(parts)
        names = list(dict.fromkeys(name for part in parts for name in part))
    if Path(path).suffix.lower() == ".tsv":
        delimiter = "\t"
    elif decimal_comma:
        delimiter = ";"
    else:
        delimiter = ","
    # Spreadsheets need the byte-order mark to recognise UTF-8, for example in "µm".
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(map(_escape_formula, names))
        for part in parts:
            writer.writerows(_iter_rows(part, names, decimal_comma))


def _iter_rows(columns: Columns, names: Sequence[str], decimal_comma: bool) -> Iterator[tuple[str | int, ...]]:
    """Yield the formatted rows of `columns`, converting `_CHUNK_ROW_COUNT` at a time to bound the memory use."""
    row_count = len(next(iter(columns.values()), ()))
    for start in range(0, row_count, _CHUNK_ROW_COUNT):
        rows = slice(start, start + _CHUNK_ROW_COUNT)
        empty_cells = [""] * min(row_count - start, _CHUNK_ROW_COUNT)
        cells = [
            _format_cells(columns[name][rows], decimal_comma) if name in columns else empty_cells for name in names
        ]
        yield from zip(*cells, strict=True)


def _format_cells(column: ArrayLike, decimal_comma: bool) -> list[str] | list[int]:
    values = np.asarray(column)
    if values.dtype.kind == "f":
        cells = ["" if math.isnan(value) else f"{value:.12g}" for value in values.tolist()]
        return [cell.replace(".", ",") for cell in cells] if decimal_comma else cells
    if values.dtype.kind in "biu":
        return values.astype(np.int64).tolist()
    return [_escape_formula(str(value)) for value in values.tolist()]


def _escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return "'" + text if text.startswith(_FORMULA_PREFIXES) else text
