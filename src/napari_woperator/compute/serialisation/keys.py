"""Translation between the keys of a stored JSON record and the attribute names in the code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ..errors import InputError


@dataclass(frozen=True)
class Key:
    """One key of a stored record.

    Parameters
    ----------
    attribute : str
        The attribute that holds the value in the code.
    record : Record, optional
        The schema of the value, if it is a record itself.
    container : {"list", "mapping"}, optional
        The value is a list, or a mapping, of such records.
    omitted : tuple
        Values for which the key is not written. A key that was added after a release lists its default here, so that
        the operators of that release keep their digest.
    """

    attribute: str
    record: "Record | None" = None
    container: Literal["list", "mapping"] | None = None
    omitted: tuple[Any, ...] = ()


Record = Mapping[str, Key]
"""The keys of a record, by their stored names and in their stored order."""


def encode_record(values: Mapping[str, Any], record: Record) -> dict[str, Any]:
    """Return `values`, which are keyed by attribute name, under their stored keys."""
    unknown = values.keys() - {key.attribute for key in record.values()}
    if unknown:
        raise TypeError(f"the stored schema has no key for the attributes {sorted(unknown)}")
    return {
        name: _translate_value(values[key.attribute], key, encode_record)
        for name, key in record.items()
        if key.attribute in values and values[key.attribute] not in key.omitted
    }


def decode_record(stored: Mapping[str, Any], record: Record) -> dict[str, Any]:
    """Return the values of a `stored` record, keyed by attribute name."""
    unknown = stored.keys() - record.keys()
    if unknown:
        raise InputError(f"it has the unknown keys {sorted(unknown)}")
    return {
        record[name].attribute: _translate_value(value, record[name], decode_record) for name, value in stored.items()
    }


def _translate_value(value: Any, key: Key, translate: Callable[[Any, Record], dict[str, Any]]) -> Any:
    if value is None or key.record is None:
        return value
    if key.container == "list":
        return [translate(item, key.record) for item in value]
    if key.container == "mapping":
        return {name: translate(item, key.record) for name, item in value.items()}
    return translate(value, key.record)
