"""Reading OME-Zarr images, plates and bioformats2raw containers, and plain zarr arrays.

Metadata is validated with the models of NGFF 0.4. The fields that are read have the same form in the other versions,
or are converted to it first.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from pydantic import TypeAdapter
from yaozarrs import v04
from zarr.core.metadata import ArrayV2Metadata

from ....compute.data import (
    AxisCalibration,
    Calibration,
    create_time_step,
    create_well,
    get_seconds_per_unit,
    get_standard_unit_name,
    to_hex,
)
from ..raw_image import KNOWN_AXES, RawImage

AXIS_TYPES = {"T": "time", "C": "channel", "Z": "space", "Y": "space", "X": "space"}
FRAME_TIMES_KEY = "napari-woperator frame times"
"""The attribute of a result that lists uneven frame times in seconds, for which NGFF 0.4 has no field."""

_LETTERS_BY_AXIS_TYPE = {"time": "T", "channel": "C"}
_TRANSFORMS_ADAPTER = TypeAdapter(list[v04.ScaleTransformation | v04.TranslationTransformation])
_PLACEHOLDER_WINDOW = {"min": 0, "max": 1, "start": 0, "end": 1}


@contextmanager
def open_scenes(path: Path, scene: str) -> Iterator[list[RawImage]]:
    """Yield the image in the group `scene` of the store `path`, or all its images if `scene` is empty."""
    root = zarr.open(path.resolve(), mode="r")
    if isinstance(root, zarr.Array):
        yield [_open_plain_array(root, path)]
    else:
        names_by_key = {scene: ""} if scene else dict(_iter_images(root, ""))
        yield [_open_multiscale_image(root, path, key, name) for key, name in names_by_key.items()]


def _open_plain_array(array: zarr.Array, path: Path) -> RawImage:
    names: Any = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    axes = "".join(map(_get_axis_letter, names)) if names else "YX".rjust(array.ndim, "?")
    return RawImage(_detect_nested_chunks(array, path), axes)


def _get_ome_metadata(group: Any) -> dict[str, Any]:
    attributes = dict(group.attrs)
    return attributes.get("ome", attributes)


def _iter_images(group: Any, key: str) -> Iterator[tuple[str, str]]:
    """Yield the key and the name of each image in or below `group`, whose path in the store is `key`."""
    metadata = _get_ome_metadata(group)
    prefix = f"{key}/" if key else ""
    if "multiscales" in metadata:
        yield key, ""
    elif "plate" in metadata:
        for well in metadata["plate"]["wells"]:
            well_path = well["path"]  # the only key before version 0.4
            if well_path in group:  # a planned well may never have been imaged
                for image_key, name in _iter_images(group[well_path], prefix + well_path):
                    yield image_key, f"{well_path.replace('/', '')} {name}".strip()
    elif "well" in metadata:
        fields = metadata["well"]["images"]
        for index, field in enumerate(fields):
            if field["path"] in group:
                yield prefix + field["path"], f"field {index + 1}" if len(fields) > 1 else ""
    else:  # the layout of bioformats2raw, with a numbered group for each image
        for name in sorted(group.group_keys(), key=lambda name: (len(name), name)):
            yield from _iter_images(group[name], prefix + name)


def _open_multiscale_image(root: Any, path: Path, key: str, name: str) -> RawImage:
    """Return the full-resolution level of the image in the group `key` of the store `root`, which is at `path`."""
    group = root[key] if key else root
    metadata = _get_ome_metadata(group)
    multiscale = metadata["multiscales"][0]
    level_path = multiscale["datasets"][0]["path"]
    if key and not name:
        name = multiscale.get("name") or ""
    well = None
    if _get_ome_metadata(root).keys() & {"plate", "well"}:  # the image's path ends in row/column/field
        well_path = (path.resolve() / key).parent
        well = create_well(well_path.parent.name, well_path.name)
    return RawImage(
        _detect_nested_chunks(group[level_path], path / key / level_path),
        _get_axis_letters(_list_axes(multiscale)),
        _read_calibration(group, multiscale),
        _read_channel_names(metadata),
        scene=key,
        scene_name=name,
        files=(path / key,),
        palette=_read_class_colours(metadata),
        well=well,
    )


def _read_calibration(group: Any, multiscale: Mapping[str, Any]) -> Calibration:
    """Compose the transforms of the full-resolution level with those of the entire `multiscale`."""
    axes = _list_axes(multiscale)
    sizes = np.ones(len(axes))
    starts = np.zeros(len(axes))
    transforms = [*_iter_transforms(group, multiscale["datasets"][0]), *_iter_transforms(group, multiscale)]
    for transform in _TRANSFORMS_ADAPTER.validate_python(transforms):
        if isinstance(transform, v04.ScaleTransformation):
            sizes = sizes * np.array(transform.scale)
            starts = starts * np.array(transform.scale)
        else:
            starts = starts + np.array(transform.translation)
    calibration = {
        letter: AxisCalibration(size, get_standard_unit_name(axis.get("unit"), letter), start)
        for letter, axis, size, start in zip(
            _get_axis_letters(axes), axes, sizes.tolist(), starts.tolist(), strict=True
        )
        if letter in "TZYX"
    }
    frame_times = group.attrs.get(FRAME_TIMES_KEY)
    if "T" in calibration and frame_times:
        nominal_step = calibration["T"]
        seconds_per_unit = get_seconds_per_unit(nominal_step.unit)
        time_step = create_time_step(frame_times, "second", nominal_step.size * seconds_per_unit)
        calibration["T"] = time_step._replace(start=nominal_step.start * seconds_per_unit)
    return calibration


def _read_channel_names(metadata: Mapping[str, Any]) -> list[str | None]:
    channels = metadata.get("omero", {}).get("channels", ())
    # The model requires a colour and a window, which are not used here and which files may lack.
    completed_channels = [{"color": "FFFFFF"} | channel | {"window": _PLACEHOLDER_WINDOW} for channel in channels]
    return [v04.OmeroChannel.model_validate(channel).label for channel in completed_channels]


def _read_class_colours(metadata: Mapping[str, Any]) -> dict[int, str]:
    colours = map(v04.LabelColor.model_validate, metadata.get("image-label", {}).get("colors", ()))
    return {int(colour.label_value): to_hex(colour.rgba[:3]) for colour in colours if colour.rgba}


def _detect_nested_chunks(array: zarr.Array, directory: Path) -> zarr.Array:
    """Return `array` with "/" as its dimension separator if its chunks are in subdirectories of `directory`.

    NGFF 0.2 made that the layout before `.zarray` had a key for it. zarr assumes ".", and would find no chunk.
    """
    if not isinstance(array.metadata, ArrayV2Metadata) or array.metadata.dimension_separator == "/":
        return array
    with os.scandir(directory) as entries:
        is_nested = next((entry.is_dir() for entry in entries if entry.name[0].isdecimal()), False)
    if not is_nested:
        return array
    return zarr.Array(zarr.AsyncArray(replace(array.metadata, dimension_separator="/"), array.store_path))


def _list_axes(multiscale: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the axes as NGFF 0.4 has them.

    Before 0.4 they were bare names, or always "tczyx". From 0.6 they belong to a coordinate system.
    """
    axes = multiscale.get("coordinateSystems", [multiscale])[0].get("axes", "tczyx")
    return [{"name": axis} if isinstance(axis, str) else axis for axis in axes]


def _get_axis_letters(axes: list[dict[str, Any]]) -> str:
    """Return a letter for each of `axes` by its type. Spatial axes go by name if named z, y and x, else by order."""
    axis_types = [axis.get("type") or AXIS_TYPES.get(_get_axis_letter(axis["name"]), "") for axis in axes]
    letters_by_name = [
        _get_axis_letter(axis["name"]) for axis, axis_type in zip(axes, axis_types, strict=True) if axis_type == "space"
    ]
    letters_by_order = "ZYX"[-len(letters_by_name) :].rjust(len(letters_by_name), "?")
    has_standard_names = sorted(letters_by_name) == sorted(letters_by_order)
    spatial_letters = iter(letters_by_name if has_standard_names else letters_by_order)
    return "".join(
        next(spatial_letters) if axis_type == "space" else _LETTERS_BY_AXIS_TYPE.get(axis_type, "?")
        for axis_type in axis_types
    )


def _get_axis_letter(name: object) -> str:
    letter = str(name).upper()
    return letter if letter in tuple(KNOWN_AXES) else "?"


def _iter_transforms(
    group: zarr.Group, parent: Mapping[str, Any], key: str = "coordinateTransformations"
) -> Iterator[dict[str, Any]]:
    """Yield the scales and translations in ``parent[key]``, with sequences flattened and vectors inline."""
    for transform in parent.get(key) or ():
        if transform["type"] == "sequence":
            yield from _iter_transforms(group, transform, "transformations")
        elif transform["type"] in ("scale", "translation"):
            yield _resolve_vector(transform, group)


def _resolve_vector(transform: dict[str, Any], group: zarr.Group) -> dict[str, Any]:
    """Return a scale or translation with its vector inline, reading it from the array at `path` if it has one."""
    if "path" not in transform:
        return transform
    vector = np.asarray(group[transform["path"]])
    return {"type": transform["type"], transform["type"]: vector.tolist()}
