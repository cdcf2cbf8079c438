"""The table columns that give the well of each image, and what a plate map says about that well."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from ....compute import PlateLayout
from ....compute.data import Well, compile_well_pattern, match_well_pattern, parse_well
from ....compute.objects import Columns

_WELL_COLUMNS = ("well", "row", "column")
_CONFLICT_PREFIX = "plate_"


class ImageKey(NamedTuple):
    """The texts of the columns "file" and "scene"."""

    file: str
    scene: str


class PlateColumns:
    """Adds the well and the columns of the plate map to the tables of a batch.

    Parameters
    ----------
    layout : PlateLayout
    stored_wells : mapping of ImageKey to str
        For each image, the name of the well that its file states, or "".
    reserved_names : collection of str
        Names that a column of the plate map must not have in any table.

    Attributes
    ----------
    messages : list of str
        Warnings about images without a well, and wells that the plate map lacks.
    """

    def __init__(
        self, layout: PlateLayout, stored_wells: Mapping[ImageKey, str], reserved_names: Collection[str]
    ) -> None:
        self._layout = layout
        self._reserved_names = {*reserved_names, *_WELL_COLUMNS}
        candidates = {key: self._find_wells(key, name) for key, name in stored_wells.items()}
        self._wells = {key: wells[0] for key, wells in candidates.items() if len(wells) == 1}
        self._is_requested = bool(layout.well_pattern or layout.plate_map)
        self.messages = self._describe_missing_wells(candidates) + self._describe_unmapped_wells()

    def write_table(
        self, write: Callable[..., None], path: Path, parts: Iterable[Columns], names: Sequence[str]
    ) -> None:
        """Call `write` with the plate columns inserted after "scene". Each of `parts` has the rows of one image."""
        if not (self._wells or self._is_requested):
            write(path, parts=parts, names=names)
            return
        map_columns = {}
        used_names = {*self._reserved_names, *names}
        for name, values in self._layout.plate_map.items():
            while name in used_names:
                name = _CONFLICT_PREFIX + name
            used_names.add(name)
            map_columns[name] = values
        index = names.index("scene") + 1
        header = [*names[:index], *_WELL_COLUMNS, *map_columns, *names[index:]]
        write(path, parts=(self._add_columns(part, map_columns) for part in parts), names=header)

    def _add_columns(self, table: Columns, map_columns: Mapping[str, Mapping[str, str | float]]) -> Columns:
        row_count = len(table["file"])
        well = self._wells.get(ImageKey(table["file"][0], table["scene"][0])) if row_count else None
        if well is None:
            return table
        cells: dict[str, str | float] = {"well": well.name, "row": well.row, "column": well.column}
        cells |= {name: values[well.name] for name, values in map_columns.items() if well.name in values}
        return table | {name: np.broadcast_to(value, row_count) for name, value in cells.items()}

    def _find_wells(self, key: ImageKey, stored_name: str) -> list[Well]:
        """Return the wells that the pattern finds in the scene, the file name or its path, or else the file's own."""
        if self._layout.well_pattern:
            pattern = compile_well_pattern(self._layout.well_pattern)
            for text in (key.scene, PurePosixPath(key.file).name, key.file):
                if wells := match_well_pattern(pattern, text):
                    return wells
        stored_well = parse_well(stored_name)
        return [stored_well] if stored_well else []

    def _describe_missing_wells(self, candidates: Mapping[ImageKey, list[Well]]) -> list[str]:
        keys = [key for key in candidates if key not in self._wells]
        if not (keys and self._is_requested):
            return []
        if candidates[keys[0]]:
            reason = f"the well pattern matches {' and '.join(well.name for well in candidates[keys[0]])}"
        elif self._layout.well_pattern:
            reason = f"the well pattern {self._layout.well_pattern} does not match"
        else:
            reason = "the file names none; give a well pattern, such as _{well}_"
        title = " ".join(filter(None, keys[0]))
        return [f"No well is known for {len(keys):,} of {len(candidates):,} images, such as {title}: {reason}."]

    def _describe_unmapped_wells(self) -> list[str]:
        unmapped_names = sorted(
            {well.name for well in self._wells.values()}.difference(*self._layout.plate_map.values())
        )
        if not (self._layout.plate_map and unmapped_names):
            return []
        return [f"The plate map has no values for {len(unmapped_names):,} of the wells, such as {unmapped_names[0]}."]
