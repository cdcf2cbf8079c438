"""The wells of a multi-well plate, and finding them in names."""

import re
import string
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..errors import InputError

ROW_NAMES = (*string.ascii_uppercase, *(f"A{letter}" for letter in "ABCDEF"))
MAX_COLUMN = 48
"""With `ROW_NAMES`, the size of a 1536-well plate."""

_ROW = r"(?:A[A-F]|[A-Z])"
_WELL = re.compile(rf"({_ROW})[\s_/:-]*(\d{{1,3}})", re.IGNORECASE)
_PLACEHOLDERS = {
    "{well}": rf"(?P<row>{_ROW})-?(?P<column>\d{{1,3}})(?!\d)",
    "{row}": rf"(?P<row>{_ROW}|\d{{1,3}})",
    "{column}": r"(?P<column>\d{1,3})(?!\d)",
}
_EXPLICIT_SCENE_NAMES = [
    re.compile(rf"(?i:\bwell)[\s_]*({_ROW}-?\d{{1,3}})(?!\d)"),  # "Well B2, Field 1", as Bio-Formats names them
    re.compile(rf"^({_ROW}\d{{1,2}})-Site_\d"),  # Micro-Manager
    re.compile(rf"(?:^|/)({_ROW}/\d{{1,2}})(?:$|[/ ])"),  # Leica's directories
]
_LEADING_WELL = re.compile(r"([A-P]\d{1,2})(?![^\W_])")


class Well(NamedTuple):
    """A well, by its `row` from "A" and its `column` from 1."""

    row: str
    column: int

    @property
    def name(self) -> str:
        """Such as "B02"."""
        return f"{self.row}{self.column:02}"


def create_well(row: str, column: str) -> Well | None:
    """Return the well whose `row` is letters or a number from 1, or None if no plate has it."""
    if row.isdecimal() and 1 <= int(row) <= len(ROW_NAMES):
        row = ROW_NAMES[int(row) - 1]
    if row.upper() in ROW_NAMES and column.isdecimal() and 1 <= int(column) <= MAX_COLUMN:
        return Well(row.upper(), int(column))
    return None


def parse_well(text: str) -> Well | None:
    """Return the well that all of `text` names, as "B2", "b02" and "B-2" do, or None."""
    match = _WELL.fullmatch(text.strip())
    return create_well(*match.groups()) if match else None


def find_scene_wells(scene_names: Sequence[str]) -> list[Well | None]:
    """Return the well that each scene name of one file refers to, or None.

    Positions and tiles are named "P1" or "M2" too. So a name that merely starts like a well counts only if all names
    do, and they cover several rows.
    """
    leading_wells = [_search_well([_LEADING_WELL.match(name)]) for name in scene_names]
    if all(leading_wells) and len({well.row for well in leading_wells if well}) > 1:
        return leading_wells
    return [_search_well(pattern.search(name) for pattern in _EXPLICIT_SCENE_NAMES) for name in scene_names]


def compile_well_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a `pattern` of literal text with "{well}", or with "{row}" and "{column}". Case is ignored."""
    parts = re.split(r"(\{[^{}]*\})", pattern)
    if sorted(part.lower() for part in parts[1::2]) not in (["{well}"], ["{column}", "{row}"]):
        raise InputError(
            f"A well pattern has either {{well}}, as in _{{well}}_, or {{row}} and {{column}}, as in "
            f"r{{row}}c{{column}}, got {pattern!r}."
        )
    expression = "".join(_PLACEHOLDERS.get(part.lower()) or re.escape(part) for part in parts)
    word_start = "" if parts[0] else "(?<![a-z])"
    return re.compile(f"{word_start}(?={expression})", re.IGNORECASE)  # a lookahead, so that matches may overlap


def match_well_pattern(pattern: re.Pattern[str], text: str) -> list[Well]:
    """Return the distinct wells that `pattern` finds in `text`. Capitals take precedence: "B02_s1" gives only B02."""
    matches = [match for match in pattern.finditer(text) if create_well(match["row"], match["column"])]
    preferred = [match for match in matches if not match["row"].islower()] or matches
    return list(dict.fromkeys(filter(None, (create_well(match["row"], match["column"]) for match in preferred))))


def _search_well(matches: Iterable[re.Match[str] | None]) -> Well | None:
    return next((parse_well(match[1]) for match in matches if match), None)
