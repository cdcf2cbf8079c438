"""Provenance hashes, which are stored with each output and cover everything that determines it.

The hashed text is a stored format. It is spelled out here, independently of the names in the code, and must stay
byte for byte what release 0.2.0 hashed. A new setting is appended only when it differs from its default.
"""

import hashlib
from collections import namedtuple

from ....compute import Analysis, ObjectFilters
from ....compute.serialisation import ANALYSIS, encode_record
from ...source import ImageSource

_StoredAxis = namedtuple("Stacked", ["axis", "values"])  # type: ignore[name-match]
_StoredFilters = namedtuple(  # type: ignore[name-match]
    "ObjectFilters", ["min_size", "max_size", "drop_border", "fill_holes", "split"]
)


def compute_segmentation_hash(
    operator_digest: str, file_name: str, content_hash: str, source: ImageSource, default_axes: str | None
) -> str:
    """Return the provenance hash of a segmentation, which is also that of its probabilities.

    Parameters
    ----------
    operator_digest : str
    file_name, content_hash : str
        The name of the first input file, and the hash of the bytes of all of them.
    source : ImageSource
        Provides the scene, the grouping, the channels and the overrides. Its paths are not hashed.
    default_axes : str or None
    """
    stacked_axes = tuple(_StoredAxis(*axis) for axis in source.stacked)
    read_settings: tuple[object, ...] = (
        source.scene,
        stacked_axes,
        source.channels,
        source.axes,
        default_axes,
        source.spacing,
    )
    if source.time_step is not None:
        read_settings += (float(source.time_step),)
    return _hash_values(operator_digest, file_name, content_hash, read_settings)


def compute_objects_hash(segmentation_hash: str, class_id: int, filters: ObjectFilters | None) -> str:
    """Return the provenance hash of the objects of the class `class_id`, after `filters`."""
    stored_filters = None
    if filters is not None:
        stored_filters = _StoredFilters(
            filters.min_size, filters.max_size, filters.drop_border, filters.fill_holes, filters.split
        )
    return _hash_values(segmentation_hash, class_id, stored_filters)


def compute_analysis_hash(analysis: Analysis | None) -> str:
    """Return the hash of the stored form of `analysis`, or "" for None. The plate layout changes no measurement."""
    if analysis is None:
        return ""
    return _hash_values(encode_record(analysis.model_dump(mode="json", exclude={"plate"}), ANALYSIS))


def compute_sets_hash(segmentation_hash: str, analysis: Analysis) -> str:
    """Return the provenance hash of the label images of `analysis`. It omits relations, measurements and kinds."""
    return _hash_values(segmentation_hash, compute_analysis_hash(analysis.strip_measurements()))


def compute_outlines_hash(objects_hash: str, region_identity: str, analysis_hash: str = "") -> str:
    """Return the provenance hash of outlines, which cover the objects in the region, with their kinds."""
    return _hash_values(objects_hash, region_identity, *filter(None, [analysis_hash]))


def _hash_values(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]
