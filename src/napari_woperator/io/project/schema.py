"""The stored schema of a .wopproj file: every JSON key, beside the attribute that holds its value.

The keys are the file format and never change. To rename an attribute, change its name here as well.
"""

from typing import Any

from ...compute.serialisation import (
    ANALYSIS,
    METHOD,
    OBJECT_FILTERS,
    TRACKING,
    Key,
    Record,
    decode_record,
    encode_record,
)
from ..validation.validation_set import VALIDATION_SET

TRACK_CORRECTION: Record = {
    "kind": Key("kind"),
    "points": Key("points"),  # a list of [frame, (z,) y, x]
}

LAYER_STYLE: Record = {
    "contrast_limits": Key("contrast_limits"),
    "colormap": Key("colormap"),
    "gamma": Key("gamma"),
}

IMAGE: Record = {
    "name": Key("name"),
    "files": Key("files"),
    "strokes": Key("strokes"),
    "axes": Key("axes"),
    "shape": Key("shape"),
    "spacing": Key("spacing"),
    "unit": Key("unit"),
    "digest": Key("digest"),
    "objects": Key("objects"),
    "file_digests": Key("file_digests"),
    "scene": Key("scene"),
    "stacked": Key("stacked"),  # a list of [axis, values]
    "channels": Key("channels"),
    "channel_names": Key("channel_names"),
    "picked": Key("channel_selection"),  # [indices, channel count]
    "calibration": Key("calibration"),  # [size, unit, start] by axis; along T, the frame offsets may follow
    "track_corrections": Key("track_corrections", TRACK_CORRECTION, "list", omitted=([],)),
    "styles": Key("styles", LAYER_STYLE, "list", omitted=([],)),
}

OBJECT_CLICK: Record = {
    "image_digest": Key("image_digest"),
    "index": Key("index"),
    "kind_id": Key("kind_id"),
}

OBJECT_KINDS: Record = {
    "names": Key("names"),
    "colours": Key("colours"),
    "clicks": Key("clicks", OBJECT_CLICK, "list"),
    "classifier": Key("classifier"),  # its field names are its stored keys
}

PROJECT: Record = {
    "format": Key("format"),
    "version": Key("version"),
    "names": Key("names"),
    "colours": Key("colours"),
    "method": Key("method", METHOD),
    "zero_is_class": Key("zero_is_class"),
    "seed": Key("seed"),
    "filters": Key("filters", OBJECT_FILTERS, "mapping"),
    "analysis": Key("analysis", ANALYSIS, omitted=(None,)),
    "object_kinds": Key("object_kinds", OBJECT_KINDS, "mapping", omitted=({},)),
    "validation": Key("validation_set", VALIDATION_SET, omitted=(None,)),
    "batch_validation": Key("batch_validation_sets", VALIDATION_SET, "list", omitted=([],)),
    "tracking": Key("tracking", TRACKING, omitted=(None,)),
    "images": Key("images", IMAGE, "list"),
}

_VERSION_2_KEYS = {"format", "version", "names", "colours", "method", "zero_is_class", "seed", "filters", "images"}
"""A project that has no other keys is written as version 2, which release 0.2.0 can open."""


def encode_project(values: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON content of a project from its `values`, which are keyed by attribute name."""
    content = encode_record(values, PROJECT)
    has_version_3_image = any(image.keys() & {"track_corrections", "styles"} for image in content["images"])
    if content.keys() <= _VERSION_2_KEYS and not has_version_3_image:
        content["version"] = 2
    for image in content["images"]:
        # Release 0.2.0 reads only three elements, so empty offsets are omitted.
        for axis, (size, unit, start, offsets) in image["calibration"].items():
            if not offsets:
                image["calibration"][axis] = [size, unit, start]
    return content


def decode_project(content: Any) -> dict[str, Any]:
    """Return the values in the JSON `content` of a project, keyed by attribute name."""
    try:
        return decode_record(content, PROJECT)
    except (AttributeError, TypeError) as error:
        raise ValueError(
            'it must be a JSON object, in which "method" is an object, "filters" an object of objects, '
            'and "images" a list of objects'
        ) from error
