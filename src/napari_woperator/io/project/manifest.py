"""The validated content of a project's JSON file."""

import json
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from ...compute import Analysis, Image, InputError, Method, ObjectFilters, TrackCorrection, TrackingSettings
from ...compute.data import AxisCalibration, ChannelSelection, Colour
from ..formats.raw_image import create_placeholder_array
from ..formats.registry import LEGACY_SCENE
from ..source import ImageSource, StackedAxis
from ..validation.validation_set import ValidationSet
from .layer_style import LayerStyle
from .object_kinds import ObjectKinds
from .schema import decode_project, encode_project

VERSION = 3
"""Versions 2 and 3 added keys. `_migrate_version_1` sets those whose defaults would be wrong."""

_MAX_ELEMENT_COUNT = 2**60
"""NumPy indexes bytes with 63 bits, and labels have up to 8 bytes."""


class ImageRecord(BaseModel):
    """The stored description of one training image. `schema.IMAGE` maps the attributes to JSON keys.

    Attributes
    ----------
    name : str
    files, scene, stacked, channels
        As in `ImageSource`. `files` is empty for an image that has no file and was not copied.
    strokes, objects : str
        The paths of the label files. `objects` is None without example objects.
    axes, shape, spacing, unit, channel_names, channel_selection, calibration
        Those of the `Image` that was annotated.
    digest, file_digests
        The results of `compute_pixel_digest` and `compute_file_digests`.
    track_corrections : tuple of TrackCorrection
    styles : tuple of LayerStyle
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    files: list[str]
    strokes: str
    axes: str
    shape: tuple[PositiveInt, ...]
    spacing: tuple[float, ...] | None
    unit: str | None
    digest: str
    objects: str | None = None
    file_digests: list[str] = []
    scene: str = ""
    stacked: tuple[StackedAxis, ...] = ()
    channels: tuple[int | str, ...] | None = None
    channel_names: tuple[str, ...] | None = None
    channel_selection: ChannelSelection | None = None
    calibration: dict[str, AxisCalibration] = {}
    track_corrections: tuple[TrackCorrection, ...] = ()
    styles: tuple[LayerStyle, ...] = ()

    @classmethod
    def from_image(
        cls, name: str, image: Image, source: ImageSource | None, digest: str, file_digests: Sequence[str] = ()
    ) -> Self:
        """Return a record of `image`, with an empty path for `strokes`."""
        finite_calibrations = {
            axis: calibration
            for axis, calibration in image.axis_calibrations.items()
            if np.isfinite([calibration.size, calibration.start]).all()  # JSON has no NaN
        }
        return cls(
            name=name,
            files=[str(file) for file in source.files] if source else [],
            scene=source.scene if source else "",
            stacked=source.stacked if source else (),
            channels=source.channels if source else None,
            channel_names=image.channel_names,
            channel_selection=image.channel_selection,
            calibration=finite_calibrations,
            strokes="",
            axes=image.axes,
            shape=image.data.shape,
            spacing=image.spacing,
            unit=image.unit,
            digest=digest,
            file_digests=list(file_digests),
        )

    @property
    def layout(self) -> Image:
        """An image with the stored metadata and placeholder pixels."""
        return Image(
            create_placeholder_array(self.shape, "uint8"),
            self.axes,
            self.spacing,
            self.unit,
            self.channel_names,
            self.channel_selection,
            self.calibration,
        )

    @property
    def source(self) -> ImageSource | None:
        """The source of the pixels, or None if there are no `files`."""
        if not self.files:
            return None
        return ImageSource(tuple(map(Path, self.files)), self.scene, self.stacked, self.channels)

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        stacked_file_count = math.prod(len(values) for _, values in self.stacked)
        if self.stacked and len(self.files) != stacked_file_count:
            raise ValueError(f"stacked requires {stacked_file_count} files, got {len(self.files)}")
        if math.prod(self.shape) >= _MAX_ELEMENT_COUNT:
            raise ValueError(f"shape {self.shape} has too many elements")
        if any(axis not in ("T", "Z", "C") or not values for axis, values in self.stacked):
            raise ValueError(f"stacked must list values along T, Z or C, got {self.stacked}")
        if any("\0" in path for path in (*self.files, self.strokes, self.objects or "")):
            raise ValueError("a path contains a null character")
        selection = self.channel_selection
        if selection and not all(0 <= index < selection.total_count for index in selection.indices):
            raise ValueError(f"the channel indices {selection.indices} exceed the count {selection.total_count}")
        _ = self.layout  # validates axes, shape, spacing and channel names
        return self

    def with_paths(self, convert: Callable[[str], str]) -> Self:
        """Return a copy with `convert` applied to each path."""
        return self.model_copy(
            update={
                "files": list(map(convert, self.files)),
                "strokes": convert(self.strokes),
                "objects": self.objects and convert(self.objects),
            }
        )


class Manifest(BaseModel):
    """The content of a project file. The attributes are those of `Project`, with `images` for its entries."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal["napari-woperator project"] = "napari-woperator project"
    version: int = VERSION
    names: dict[NonNegativeInt, str]
    colours: dict[NonNegativeInt, Colour]
    method: Annotated[Method, Field(discriminator="name")]
    zero_is_class: bool
    seed: NonNegativeInt
    filters: dict[NonNegativeInt, ObjectFilters] = {}
    analysis: Analysis | None = None
    object_kinds: dict[str, ObjectKinds] = {}
    validation_set: ValidationSet | None = None
    batch_validation_sets: list[ValidationSet] = []
    tracking: TrackingSettings | None = None
    images: list[ImageRecord]


def serialise_manifest(manifest: Manifest) -> str:
    """Return the text of a project file."""
    return json.dumps(encode_project(manifest.model_dump(mode="json")), indent=2, ensure_ascii=False) + "\n"


def read_manifest(path: Path) -> Manifest:
    """Read a project file of any supported version, and make its paths absolute. Raise InputError if invalid."""
    try:
        content = json.loads(path.read_bytes())
        if isinstance(content, dict) and content.get("version", VERSION) not in range(1, VERSION + 1):
            raise InputError(f"its version is {content['version']!r}, and this release reads up to {VERSION}")
        manifest = Manifest.model_validate(decode_project(content))
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "content"
        raise InputError(f"{path} is not a usable project: {location}: {first_error['msg']}") from error
    except RecursionError as error:
        raise InputError(f"{path} is not a usable project: its JSON is nested too deeply") from error
    except ValueError as error:
        raise InputError(f"{path} is not a usable project: {error}") from error

    def make_absolute(file: str) -> str:
        # Paths that were edited manually on Windows have backslashes.
        return os.path.normpath(path.resolve().parent / file.replace("\\", "/"))

    records = map(_migrate_version_1, manifest.images) if manifest.version == 1 else manifest.images
    return manifest.model_copy(update={"images": [record.with_paths(make_absolute) for record in records]})


def _migrate_version_1(record: ImageRecord) -> ImageRecord:
    """In version 1, the files of an image are its channels, and their stored values are used without conversion."""
    stacked: tuple[StackedAxis, ...] = ()
    if len(record.files) > 1:
        stacked = (StackedAxis("C", tuple(map(str, range(len(record.files))))),)
    return record.model_copy(update={"scene": LEGACY_SCENE, "stacked": stacked})
