"""A validation sample with the identity of its images, as projects and batches store it."""

from typing import Self

from pydantic import BaseModel, ConfigDict, PositiveInt, model_validator

from ...compute import ValidationSample
from ...compute.serialisation import Key, Record

_STRATUM: Record = {"class": Key("label"), "pixels": Key("pixel_count")}
_DESIGN: Record = {"strata": Key("strata", _STRATUM, "list")}
_POINT: Record = {
    "image": Key("image_index"),
    "coordinates": Key("coordinates"),
    "design": Key("design_index"),
    "stratum": Key("stratum"),
    "answer": Key("true_label"),
    "skipped": Key("is_skipped"),
}
_SAMPLE: Record = {"designs": Key("designs", _DESIGN, "list"), "points": Key("points", _POINT, "list")}
_IMAGE: Record = {"name": Key("name"), "digest": Key("digest"), "shape": Key("shape")}
VALIDATION_SET: Record = {"images": Key("images", _IMAGE, "list"), "sample": Key("sample", _SAMPLE)}
"""The stored JSON keys, which never change, and the attributes that hold them."""


class ValidatedImage(BaseModel):
    """An image from which points were sampled. `digest` identifies its content, and `shape` is that of its labels."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    digest: str
    shape: tuple[PositiveInt, ...]


class ValidationSet(BaseModel):
    """A sample, and the images to which its image indices refer."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    images: tuple[ValidatedImage, ...] = ()
    sample: ValidationSample = ValidationSample()

    def with_sample(self, sample: ValidationSample) -> Self:
        """Return a copy with another `sample` of the same images."""
        return self.model_copy(update={"sample": sample})

    @model_validator(mode="after")
    def _validate_points(self) -> Self:
        for point in self.sample.points:
            if point.image_index >= len(self.images):
                raise ValueError(f"image index {point.image_index} exceeds the image count {len(self.images)}")
            shape = self.images[point.image_index].shape
            if len(point.coordinates) != len(shape) or any(map(int.__ge__, point.coordinates, shape)):
                raise ValueError(f"point {point.coordinates} lies outside its image of shape {shape}")
        return self
