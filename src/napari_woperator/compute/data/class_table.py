"""The name and colour of each class id."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Self

from pydantic import Field

from ..errors import InputError

Colour = Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")]

# The palette excludes white and grey, because labels are displayed over greyscale images. The second and
# third colours differ in lightness, so that they remain distinct over dark nuclei.
_PALETTE = (
    *("#e69f00", "#0090e0", "#70f060", "#e0609f", "#f0e442", "#d5400f"),
    *("#8f6bff", "#6fe3f0", "#00b383", "#a06a3c", "#ffb3c7", "#3a4fc4"),
)


def get_default_colour(label: int) -> Colour:
    """Return the palette colour of the class id `label`; black for 0."""
    return _PALETTE[(label - 1) % len(_PALETTE)] if label else "#000000"


def to_rgb(colour: Colour) -> tuple[int, ...]:
    """Convert "#rrggbb" to three integers from 0 to 255."""
    return tuple(bytes.fromhex(colour[1:7]))


def to_hex(rgb: Iterable[int]) -> Colour:
    """Convert three integers from 0 to 255 to "#rrggbb"."""
    return "#" + bytes(map(int, rgb)).hex()


@dataclass(frozen=True)
class ClassTable:
    """An immutable table of classes. Create it with `from_ids`.

    Attributes
    ----------
    names : mapping of int to str
        The name of each class, in ascending order of id.
    colours : mapping of int to str
        The "#rrggbb" colour of each class, with the same keys as `names`.
    """

    names: Mapping[int, str] = field(default_factory=dict)
    colours: Mapping[int, Colour] = field(default_factory=dict)

    @classmethod
    def from_ids(
        cls, ids: Iterable[int], names: Mapping[int, str] | None = None, colours: Mapping[int, Colour] | None = None
    ) -> Self:
        """Return a table of `ids`, with a default name and colour for each id that `names` or `colours` lacks."""
        sorted_ids = sorted(set(map(int, ids)))
        names = names or {}
        colours = colours or {}
        return cls(
            {label: names.get(label, f"class {label}") for label in sorted_ids},
            {label: colours.get(label, get_default_colour(label)) for label in sorted_ids},
        )

    @property
    def ids(self) -> list[int]:
        """The class ids, ascending."""
        return list(self.names)

    @property
    def next_id(self) -> int:
        """The smallest positive id that is unused."""
        return next(label for label in itertools.count(1) if label not in self.names)

    def find_class_id(self, name: int | str) -> int:
        """Return the id of the class `name`: matched first as an id, then as an exact name, then ignoring case."""
        names = self.names
        matches = (
            [label for label in names if label == name]
            or [label for label in names if names[label] == str(name)]
            or [label for label in names if names[label].casefold() == str(name).casefold()]
        )
        if len(matches) == 1:
            return matches[0]
        classes_text = ", ".join(f"{label} ({class_name})" for label, class_name in names.items())
        if matches:
            raise InputError(f"{name!r} names {len(matches)} classes, so give an id: {classes_text}.")
        raise InputError(f"{name!r} is not one of the operator's classes: {classes_text}.")

    def merge_classes(self, other: "ClassTable") -> Self:
        """Return a copy that also has the classes of `other`. For ids in both tables, this table takes precedence."""
        return self.from_ids(self.ids + other.ids, {**other.names, **self.names}, {**other.colours, **self.colours})

    def drop_class(self, label: int) -> Self:
        """Return a copy without the class id `label`."""
        return self.from_ids(set(self.ids) - {label}, self.names, self.colours)

    def with_names(self, names: Mapping[int, str]) -> Self:
        """Return a copy with updated `names`. Ids that are not in the table are ignored."""
        return self.from_ids(self.ids, {**self.names, **names}, self.colours)

    def with_colours(self, colours: Mapping[int, Colour]) -> Self:
        """Return a copy with updated `colours`. Ids that are not in the table are ignored."""
        return self.from_ids(self.ids, self.names, {**self.colours, **colours})
