"""Reading a plate map that a spreadsheet saved as text: a row for each well, or grids in the shape of the plate."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...compute import InputError, Operator, PlateLayout
from ...compute.data import ROW_NAMES, Well, create_well, parse_well
from ..discovery import PathLike
from .options import BatchOptions

PlateMap = dict[str, dict[str, str | float]]
"""The values of each column of a plate map, by well name such as "B02". A column has only text or only numbers."""

_MAX_FILE_BYTES = 2**24
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_WELL_HEADERS = ("well", "wells", "wellid", "wellname", "wellposition", "destinationwell", "position")
_ROW_HEADERS = ("row", "wellrow")
_COLUMN_HEADERS = ("column", "col", "wellcolumn")
_DEFAULT_GRID_NAME = "condition"
_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,11})([.,]\d+)?([eE][+-]?\d{1,2})?")
"""Identifiers with leading zeros, or with more digits than a table writes, stay text."""


class _Line(NamedTuple):
    """A line of the file that is not empty. `number` counts from 1."""

    number: int
    cells: list[str]

    def get_cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


class _Entry(NamedTuple):
    line_number: int
    column_name: str
    well: Well
    text: str


def resolve_plate_layout(operator: Operator, options: BatchOptions) -> PlateLayout:
    """Return the plate layout of the operator's analysis, with each part replaced that `options` give."""
    stored = (operator.analysis and operator.analysis.plate) or PlateLayout()
    return PlateLayout(
        well_pattern=options.well_pattern or stored.well_pattern,
        plate_map=read_plate_map(options.plate_map) if options.plate_map else stored.plate_map,
    )


def read_plate_map(path: PathLike) -> PlateMap:
    """Read a plate map from a CSV or TSV file.

    Parameters
    ----------
    path : path-like
        Either a table with a column "well", or "row" and "column"; or one or more grids with column numbers above and
        row letters on the left. Commas, semicolons or tabs separate its cells.

    Returns
    -------
    dict of str to dict of str to str or float
        The values of each column by well name, such as ``{"drug": {"B02": "DMSO"}}``. Empty cells are left out.

    Raises
    ------
    InputError
        If the file cannot be read, has neither form, or gives a well two values.
    """
    try:
        text = _read_text(Path(path))
        for delimiter in "\t;,":
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
            all_lines = [_Line(reader.line_num, [" ".join(cell.split()) for cell in cells]) for cells in reader]
            lines = [line for line in all_lines if any(line.cells)]
            entries = list(_iter_grid_entries(lines)) or list(_iter_table_entries(lines))
            if entries:
                return _build_plate_map(entries, decimal_mark="," if delimiter == ";" else ".")
        raise InputError(
            'it needs a column "well" beside columns of values, or a grid with column numbers above and row letters on '
            "the left"
        )
    except (InputError, OSError, UnicodeError, csv.Error) as error:
        raise InputError(f"The plate map {path} cannot be read: {getattr(error, 'strerror', error)}.") from error


def _read_text(path: Path) -> str:
    """Decode the three encodings in which Excel saves text: "Unicode Text", "CSV UTF-8" and plain "CSV"."""
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise InputError(f"it has more than {_MAX_FILE_BYTES:,} bytes")
    data = path.read_bytes()
    if data.startswith(_WORKBOOK_SIGNATURES):
        raise InputError("it is a workbook; save the sheet as CSV")
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252")


def _iter_table_entries(lines: Sequence[_Line]) -> Iterator[_Entry]:
    """Yield the values below the first header that has a column of wells, or columns of rows and of columns."""
    header_index = next((index for index, line in enumerate(lines) if _find_key_columns(line)), None)
    if header_index is None:
        return
    header = lines[header_index]
    key_columns = _find_key_columns(header)
    skipped_columns = {*key_columns, _find_header(header, _ROW_HEADERS), _find_header(header, _COLUMN_HEADERS)}
    names = {index: name for index, name in enumerate(header.cells) if name and index not in skipped_columns}
    for line in lines[header_index + 1 :]:
        if line.cells == header.cells:
            continue
        keys = [line.get_cell(index) for index in key_columns]
        well = parse_well(*keys) if len(keys) == 1 else create_well(*keys)
        if well is None:
            raise InputError(f"line {line.number} has {' '.join(keys)!r} in place of a well such as B02")
        if any(line.cells[len(header.cells) :]):
            raise InputError(f"line {line.number} has more cells than the header; quote values that contain a comma")
        for index, name in names.items():
            yield _Entry(line.number, name, well, line.get_cell(index))


def _find_key_columns(header: _Line) -> list[int]:
    """Return the index of the column of wells, else those of the rows and the columns, else an empty list."""
    if sum(map(bool, header.cells)) < 2:  # a title, or a line that was split at the wrong delimiter
        return []
    well_index = _find_header(header, _WELL_HEADERS)
    if well_index is not None:
        return [well_index]
    row_index = _find_header(header, _ROW_HEADERS)
    column_index = _find_header(header, _COLUMN_HEADERS)
    return [] if row_index is None or column_index is None else [row_index, column_index]


def _find_header(header: _Line, names: Sequence[str]) -> int | None:
    """Return the index of the first of `names` that `header` has, ignoring case and punctuation."""
    normalised_cells = list(map(_normalise_header, header.cells))
    return next((normalised_cells.index(name) for name in names if name in normalised_cells), None)


def _normalise_header(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _iter_grid_entries(lines: Sequence[_Line]) -> Iterator[_Entry]:
    """Yield the values of every grid, whether grids lie below or beside each other."""
    unnamed_count = 0
    for header_index, header in enumerate(lines[:-1]):
        for corner in range(len(header.cells)):
            columns = _read_column_numbers(header.cells[corner + 1 :])
            is_header = len(columns) > 1 and not _is_row_name(header.cells[corner])
            if not (is_header and _is_row_name(lines[header_index + 1].get_cell(corner))):
                continue
            name = _find_grid_name(lines, header_index, corner)
            if name is None:
                unnamed_count += 1
                name = _DEFAULT_GRID_NAME if unnamed_count == 1 else f"{_DEFAULT_GRID_NAME}_{unnamed_count}"
            for line in lines[header_index + 1 :]:
                if not _is_row_name(line.get_cell(corner)):
                    break
                for index, column in enumerate(columns, corner + 1):
                    well = create_well(line.cells[corner], column)
                    assert well is not None
                    yield _Entry(line.number, name, well, line.get_cell(index))
        if _find_key_columns(header) and not any(map(str.isdecimal, header.cells)):
            return  # the lines below are a table, in which "A,1,2" is no grid


def _is_row_name(text: str) -> bool:
    return text.upper() in ROW_NAMES


def _read_column_numbers(cells: Sequence[str]) -> Sequence[str]:
    """Return the leading `cells` that are consecutive column numbers."""
    for index, cell in enumerate(cells):
        if create_well("A", cell) is None or int(cell) != int(cells[0]) + index:
            return cells[:index]
    return cells


def _find_grid_name(lines: Sequence[_Line], header_index: int, corner: int) -> str | None:
    """Return the text in the grid's corner, or else its title on the line above."""
    corner_text = lines[header_index].cells[corner]
    if _normalise_header(corner_text) not in ("", *_WELL_HEADERS, *_ROW_HEADERS):
        return corner_text
    if header_index == 0:
        return None
    title = lines[header_index - 1].get_cell(corner) or lines[header_index - 1].get_cell(corner + 1)
    return title if title and not _is_row_name(title) and not title.startswith("sep=") else None


def _build_plate_map(entries: Sequence[_Entry], decimal_mark: str) -> PlateMap:
    columns: dict[str, dict[str, str]] = {}
    for line_number, column_name, well, text in entries:
        texts = columns.setdefault(column_name, {})
        if text and texts.setdefault(well.name, text) != text:
            raise InputError(
                f"line {line_number} gives well {well.name} a second {column_name!r}: {text!r} after "
                f"{texts[well.name]!r}. A map describes one plate, and its columns need distinct names"
            )
    if not any(columns.values()):
        raise InputError("all of its wells are empty")
    return {name: _convert_numbers(texts, decimal_mark) for name, texts in columns.items()}


def _convert_numbers(texts: dict[str, str], decimal_mark: str) -> dict[str, str | float]:
    """Return `texts` as floats if all are numbers. One that may have a thousands separator keeps them all as text."""
    thousands_mark = "." if decimal_mark == "," else ","
    grouped_number = re.compile(rf"[+-]?[1-9]\d{{0,2}}[{thousands_mark}]\d{{3}}")
    if all(_NUMBER.fullmatch(text) and not grouped_number.fullmatch(text) for text in texts.values()):
        return {well: float(text.replace(",", ".")) for well, text in texts.items()}
    return dict(texts)
