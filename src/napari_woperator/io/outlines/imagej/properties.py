"""Storing the class and the object id of an outline in the properties of an ImageJ ROI."""

import re
from urllib.parse import quote, unquote

from roifile import ImagejRoi

from ..outline import Outline

_SAFE_VALUE_PATTERN = re.compile(r"(?! )[ -\[\]-~]+(?<! )")
"""Values that `java.util.Properties` leaves unchanged: printable ASCII without a backslash or outer spaces."""

_QUPATH_CLASS_KEY = "qupath.object.classification"


def format_properties(outline: Outline) -> str:
    """Return the `ImagejRoi.props` text that stores the object id and the class name of `outline`."""
    lines = []
    if outline.object_id is not None:
        lines.append(f"object_number: {outline.object_id}\n")
    name = outline.class_name
    if name:
        if _SAFE_VALUE_PATTERN.fullmatch(name):
            lines.append(f"class: {name}\n")
        else:
            lines.append(f"class_encoded: {quote(name)}\n")
        lines.append(f"{_QUPATH_CLASS_KEY}: {_escape_for_java(name)}\n")
    return "".join(lines)


def parse_properties(roi: ImagejRoi) -> tuple[str | None, int | None]:
    """Return the class name and the object id of `roi`. Without a class property, its group is its class."""
    # roifile's parser is not used, because it would convert the class name "007" to 7.
    pairs = (line.partition(":") for line in roi.props.split("\n"))
    properties = {key.strip().lower(): value.strip() for key, _, value in pairs}
    class_name = (
        properties.get("class")
        or unquote(properties.get("class_encoded", ""))
        or properties.get(_QUPATH_CLASS_KEY)
        or properties.get("classification")
    )
    if not class_name:
        class_name = f"group {roi.group}" if roi.group else None
    id_text = properties.get("object_number", "")
    object_id = int(id_text) if id_text.isdecimal() else None
    return class_name, object_id


def _escape_for_java(text: str) -> str:
    """Return `text` as a value that `java.util.Properties.load` restores exactly."""
    if _SAFE_VALUE_PATTERN.fullmatch(text):
        return text
    code_units = text.encode("utf-16-be").hex(" ", 2).split()
    return "".join(f"\\u{code_unit}" for code_unit in code_units)
