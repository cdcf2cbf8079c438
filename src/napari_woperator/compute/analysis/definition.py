"""The immutable description of an analysis, which is stored with an operator."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..data.class_table import ClassTable, Colour
from ..data.wells import compile_well_pattern, parse_well
from ..errors import InputError
from ..objects.classification import ObjectClassifier, ThresholdClassifier
from ..objects.filters import ObjectFilters
from ..objects.measurement import validate_groups

MAX_SET_COUNT = 16
MAX_NAME_LENGTH = 40
_THRESHOLD_KIND_NAMES = {ThresholdClassifier.NEGATIVE: "negative", ThresholdClassifier.POSITIVE: "positive"}


def is_valid_set_name(name: str) -> bool:
    """Return whether `name` can be a part of file names and column names on every platform."""
    has_valid_characters = all(character.isalnum() or character in " _-" for character in name)
    return has_valid_characters and name[:1].isalnum() and name == name.strip() and len(name) <= MAX_NAME_LENGTH


def _validate_set_name(name: str) -> str:
    if not is_valid_set_name(name):
        raise InputError(
            f"a name has 1 to {MAX_NAME_LENGTH} letters, digits, inner spaces, '_' or '-', and starts with a letter or "
            f"digit, got {name!r}"
        )
    return name


def _sort_class_ids(class_ids: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(set(class_ids)))


class Definition(BaseModel):
    """A frozen model whose constructor raises `InputError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            detail = error.errors()[0]
            message = detail["msg"].removeprefix("Value error, ").rstrip(".")
            if not message.startswith("Invalid "):  # else a nested definition has already named itself
                location = "".join(f".{part}" for part in detail["loc"])
                message = f"Invalid {type(self).__name__}{location}: {message}"
            raise InputError(f"{message}.") from error

    def replace_fields(self, **changes: Any) -> Self:
        """Return a validated copy in which the named fields have new values."""
        return type(self)(**dict(self) | changes)


class ObjectSet(Definition):
    """How one set of objects is found, related to another, measured and classified.

    The objects come from `classes` alone (instance splitting), from `source` and `classes` (seeded growth), or from
    `source` and `distance` (expansion). An object that comes from a `source` has the id of its source object.

    Parameters
    ----------
    name : str
        It is a part of the names of output files and of columns.
    classes : tuple of int
        The ids of the pixel classes whose union the objects lie in.
    source : str, optional
        The name of an earlier set, whose objects are grown or expanded.
    distance : float, optional
        How far objects are expanded: in µm if the operator has a pixel size, and else in pixels.
    exclude_source : bool
        Remove the pixels of the source objects, which leaves a ring or the cytoplasm.
    filters : ObjectFilters
        `split` has no effect on a set that has a `source`.
    parent : str, optional
        The name of the set whose objects contain these.
    measurements : tuple of str
        The optional groups of columns, as `groups` of `measure_objects`.
    classifier : ObjectClassifier or ThresholdClassifier, optional
        Assigns a kind to each object. A threshold may use the columns that come from children.
    kind_names, kind_colours : dict of int to str
        The names and "#rrggbb" colours of the classifier's ids, where they are not the defaults.
    """

    name: Annotated[str, AfterValidator(_validate_set_name)]
    classes: Annotated[tuple[int, ...], AfterValidator(_sort_class_ids)] = ()
    source: str | None = None
    distance: float | None = Field(default=None, gt=0)
    exclude_source: bool = False
    filters: ObjectFilters = ObjectFilters()
    parent: str | None = None
    measurements: Annotated[tuple[str, ...], AfterValidator(validate_groups)] = ()
    classifier: Annotated[ObjectClassifier | ThresholdClassifier, Field(discriminator="kind")] | None = None
    kind_names: dict[int, Annotated[str, Field(min_length=1)]] = {}
    kind_colours: dict[int, Colour] = {}

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.source is None and (self.distance is not None or self.exclude_source):
            raise InputError(f"{self.name!r} has distance or exclude_source, which require source")
        if bool(self.classes) == (self.distance is not None):
            raise InputError(f"{self.name!r} needs either classes, or source and distance")
        if self.parent == self.name:
            raise InputError(f"{self.name!r} cannot be its own parent")
        self.filters.merge_settings()  # raises if min_size exceeds max_size
        return self

    @property
    def kind_table(self) -> ClassTable:
        """The name and colour of each kind that `classifier` assigns; empty without one."""
        if self.classifier is None:
            return ClassTable()
        if isinstance(self.classifier, ThresholdClassifier):
            default_names = _THRESHOLD_KIND_NAMES
        else:
            default_names = {kind_id: f"kind {kind_id}" for kind_id in self.classifier.class_ids}
        return ClassTable.from_ids(default_names, default_names | self.kind_names, self.kind_colours)

    def describe_objects(self, class_names: Mapping[int, str], distance_unit: str) -> str:
        """Return how the objects are found as one line of text, such as "nuclei grown in cytoplasm + nucleus"."""
        text = " + ".join(class_names[class_id] for class_id in self.classes)
        if self.distance is not None:
            text = f"{self.source} expanded by {self.distance:g} {distance_unit}"
        elif self.source is not None:
            text = f"{self.source} grown in {text}"
        return f"{text}, without {self.source}" if self.exclude_source else text

    def describe_kinds(self) -> str:
        """Return the kinds as one line of text, such as "positive if area > 20"; "" without a classifier."""
        names = self.kind_table.names
        if isinstance(self.classifier, ThresholdClassifier):
            return f"{names[self.classifier.POSITIVE]} if {self.classifier.column} > {self.classifier.threshold:g}"
        return ", ".join(names.values())


def _validate_well_pattern(pattern: str) -> str:
    compile_well_pattern(pattern)
    return pattern


def _normalise_well_name(name: str) -> str:
    well = parse_well(name)
    if well is None:
        raise InputError(f"a well is named like B02, got {name!r}")
    return well.name


class PlateLayout(Definition):
    """How a batch finds the well of each image, and the values that it adds to the rows of each well.

    Parameters
    ----------
    well_pattern : str, optional
        Text with "{well}", or with "{row}" and "{column}", to search for in the scene name and the path. By default,
        and where it does not match, the well is the one that the file states.
    plate_map : dict of str to dict of str to str or float
        The values of each added column by well, as `io.read_plate_map` returns them.
    """

    well_pattern: Annotated[str, AfterValidator(_validate_well_pattern)] | None = None
    plate_map: dict[str, dict[Annotated[str, AfterValidator(_normalise_well_name)], str | float]] = {}


class Analysis(Definition):
    """The object sets that `run_analysis` finds and measures.

    Parameters
    ----------
    object_sets : tuple of ObjectSet
        Their names differ even if case is ignored, and each comes after its `source`.
    plate : PlateLayout, optional
        Only batches use it.
    """

    object_sets: tuple[ObjectSet, ...] = Field(min_length=1, max_length=MAX_SET_COUNT)
    plate: PlateLayout | None = None

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        names = self.names
        if len({name.casefold() for name in names}) < len(names):
            raise InputError(f"the names of object sets must differ by more than case, got {names}")
        for index, object_set in enumerate(self.object_sets):
            if object_set.source not in (None, *names[:index]):
                raise InputError(f"the source {object_set.source!r} of {object_set.name!r} is not an earlier set")
            if object_set.parent not in (None, *names):
                raise InputError(f"the parent {object_set.parent!r} of {object_set.name!r} is not one of {names}")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each set, in order."""
        return tuple(object_set.name for object_set in self.object_sets)

    def get_set(self, name: str) -> ObjectSet:
        """Return the set `name`, or raise `InputError`."""
        if name not in self.names:
            raise InputError(f"The analysis has no object set {name!r}; it has {self.names}.")
        return self.object_sets[self.names.index(name)]

    def get_root_name(self, name: str) -> str:
        """Return the name of the set without a `source` from which the set `name` takes its object ids."""
        source = self.get_set(name).source
        return name if source is None else self.get_root_name(source)

    def with_set(self, object_set: ObjectSet) -> Self:
        """Return a copy in which `object_set` replaces the set of the same name, or else is appended."""
        sets_by_name = dict(zip(self.names, self.object_sets, strict=True)) | {object_set.name: object_set}
        return self.replace_fields(object_sets=tuple(sets_by_name.values()))

    def strip_measurements(self) -> Self:
        """Return a copy with only the fields that determine the label images."""
        object_sets = [
            object_set.replace_fields(parent=None, measurements=(), classifier=None, kind_names={}, kind_colours={})
            for object_set in self.object_sets
        ]
        return self.replace_fields(object_sets=object_sets)

    def validate_classes(self, class_ids: Iterable[int]) -> None:
        """Raise `InputError` if a set refers to a class that is not in `class_ids`."""
        known_ids = sorted(class_ids)
        for object_set in self.object_sets:
            unknown_ids = sorted(set(object_set.classes) - set(known_ids))
            if unknown_ids:
                raise InputError(
                    f"The object set {object_set.name!r} uses the classes {unknown_ids}, but the operator has "
                    f"{known_ids}."
                )
