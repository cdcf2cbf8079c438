import pytest

from napari_woperator.compute import InputError
from napari_woperator.compute.serialisation.keys import Key, decode_record, encode_record

POINT = {"x": Key("column")}
RECORD = {
    "pts": Key("points", POINT, "list"),
    "named": Key("by_name", POINT, "mapping"),
    "w": Key("weight", omitted=(1,)),
}
VALUES = {"weight": 2, "by_name": {"a": {"column": 3}}, "points": [{"column": 4}]}


def test_attributes_are_stored_under_their_keys_in_schema_order():
    stored = encode_record(VALUES, RECORD)
    assert list(stored.items()) == [("pts", [{"x": 4}]), ("named", {"a": {"x": 3}}), ("w", 2)]
    assert decode_record(stored, RECORD) == VALUES


def test_omitted_value_is_not_stored():
    assert "w" not in encode_record(VALUES | {"weight": 1}, RECORD)


def test_attribute_without_key_is_not_silently_dropped():
    with pytest.raises(TypeError, match="row"):
        encode_record(VALUES | {"points": [{"row": 1}]}, RECORD)


def test_unknown_stored_key_is_rejected():
    with pytest.raises(InputError, match="weight"):
        decode_record({"weight": 1}, RECORD)
