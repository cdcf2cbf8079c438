"""Validation points, with their answers and the sampling design that determines their weights."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt, model_validator

from ..errors import InputError


class ValidationPoint(BaseModel):
    """One sampled pixel.

    Attributes
    ----------
    image_index : int
    coordinates : tuple of int
        The index of the pixel in the segmentation of that image.
    design_index : int
        The index of its design in `ValidationSample.designs`.
    stratum : int
        The class that was predicted when it was sampled. Retraining does not change it.
    true_label : int or None
        The class that the user chose, if any.
    is_skipped : bool
        Whether the user could not decide.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    image_index: NonNegativeInt
    coordinates: tuple[NonNegativeInt, ...]
    design_index: NonNegativeInt = 0
    stratum: NonNegativeInt
    true_label: NonNegativeInt | None = None
    is_skipped: bool = False

    @property
    def is_pending(self) -> bool:
        """Whether it has been neither labelled nor skipped."""
        return self.true_label is None and not self.is_skipped


class Stratum(BaseModel):
    """The pixels of all images that one segmentation assigned to the class `label`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    label: NonNegativeInt
    pixel_count: PositiveInt


class Design(BaseModel):
    """The strata of one segmentation from which points were sampled, in ascending order of their labels."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    strata: tuple[Stratum, ...]

    @property
    def pixel_count(self) -> int:
        """The number of pixels in all strata."""
        return sum(stratum.pixel_count for stratum in self.strata)


class ValidationSample(BaseModel):
    """The validation points of a fixed list of images. It is immutable, and stays valid for any segmentation of them.

    Attributes
    ----------
    designs : tuple of Design
        One for each segmentation from which points were sampled.
    points : tuple of ValidationPoint
        In the order in which to label them. Every prefix is a stratified random sample too.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    designs: tuple[Design, ...] = ()
    points: tuple[ValidationPoint, ...] = ()

    @property
    def labelled_count(self) -> int:
        """The number of points that have a `true_label`."""
        return sum(point.true_label is not None for point in self.points)

    def find_pending_index(self) -> int | None:
        """Return the index of the first point that is neither labelled nor skipped."""
        return next((index for index, point in enumerate(self.points) if point.is_pending), None)

    def get_inclusion_probabilities(self) -> list[float]:
        """Return for each point the probability that its design includes that pixel among the labelled points.

        It is the number of labelled points in the point's stratum, divided by the stratum's pixel count.
        """
        pixel_counts = self._get_pixel_counts()
        keys = [(point.design_index, point.stratum) for point in self.points]
        counts = Counter(key for key, point in zip(keys, self.points, strict=True) if point.true_label is not None)
        return [counts[key] / pixel_counts[key] for key in keys]

    def with_answer(self, index: int, true_label: int | None, *, is_skipped: bool = False) -> Self:
        """Return a copy in which point `index` has `true_label`. None makes it pending, unless `is_skipped`."""
        points = list(self.points)
        points[index] = ValidationPoint(**dict(points[index]) | {"true_label": true_label, "is_skipped": is_skipped})
        return self.model_copy(update={"points": tuple(points)})

    def with_true_labels(self, true_labels: Sequence[int]) -> Self:
        """Return a copy in which each point has the corresponding element of `true_labels`."""
        if len(true_labels) != len(self.points):
            raise InputError(f"expected {len(self.points)} true_labels, one for each point, got {len(true_labels)}")
        if any(label < 0 or not float(label).is_integer() for label in true_labels):
            raise InputError("true_labels must be non-negative integers")
        points = tuple(
            point.model_copy(update={"true_label": int(label), "is_skipped": False})
            for point, label in zip(self.points, true_labels, strict=True)
        )
        return self.model_copy(update={"points": points})

    def _get_pixel_counts(self) -> dict[tuple[int, int], int]:
        return {
            (design_index, stratum.label): stratum.pixel_count
            for design_index, design in enumerate(self.designs)
            for stratum in design.strata
        }

    @model_validator(mode="after")
    def _validate_strata(self) -> Self:
        pixel_counts = self._get_pixel_counts()
        for point in self.points:
            if (point.design_index, point.stratum) not in pixel_counts:
                raise ValueError(f"design {point.design_index} has no stratum {point.stratum}")
        return self
