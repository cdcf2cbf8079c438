"""The interface that the model of every method implements."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..data.boxes import Box, Index, Shape
from ..errors import InputError
from ..inference.explanation import EntropyCurve, Window
from ..inference.novelty import NoveltyProbe
from ..runtime.cache import NO_CACHE, Cache

TableEntry = tuple[tuple[int, ...], np.ndarray, bool]
"""A window's pattern, the table's score of each class for that pattern, and whether it occurred in training."""


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """Trained look-up tables that classify the pixels of a block. Every field of a subclass is an array.

    The prediction methods share these parameters. Classes are identified by their zero-based index.

    block : (C, Z, Y, X) ndarray of float32
        Normalised working pixels. Its start in the image is a multiple of `tiling.BLOCK_ALIGNMENT`. On each side it
        extends at least `halo` beyond `interior` or ends at the image border, so a model treats the border of the
        block as the border of the image.
    interior : Box
        The (Z, Y, X) part of `block` for which results are computed.
    cache : Cache
        The cache for values that are derived from this `block`.
    probe : NoveltyProbe, optional
        Receives the inlier counts of the block, if `has_feature_density`.
    """

    colour_names: ClassVar[tuple[str, ...]] = ("red", "green", "blue")
    """For an RGB image, the name of each channel that `Point.channel` can index."""
    uses_feature_maps: ClassVar[bool] = False
    """Whether points test filtered images of several kinds and sizes, and not only pixels."""

    def __post_init__(self) -> None:
        # numba compiles a specialisation for each memory layout and writability, so all arrays get the same ones.
        for field in fields(self):
            array = np.array(getattr(self, field.name), order="C")
            array.flags.writeable = False
            object.__setattr__(self, field.name, array)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.get_arrays().values())

    def get_arrays(self) -> dict[str, np.ndarray]:
        """Return all fields by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def serialise(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return a JSON-compatible description and the arrays to store, both keyed by attribute name."""
        return {}, self.get_arrays()

    @classmethod
    def deserialise(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        """Invert `serialise`. Call `validate` on the result before using it."""
        return cls(**arrays)

    @property
    def feature_set_name(self) -> str | None:
        """The feature set that training selected; None if the method does not select one."""
        return None

    @property
    def errors_by_feature_set(self) -> dict[str, float]:
        """The held-out error of each feature set that training evaluated."""
        return {}

    @property
    def prior_log_odds(self) -> np.ndarray | None:
        """The (class_count,) log-odds that are added to the tables' sum; None if the method does not sum tables."""
        return None

    @property
    def mode_filter_sizes(self) -> tuple[int, ...]:
        """The size of each mode filter that follows the tables, in working pixels along the finest axis."""
        return ()

    @property
    def has_second_level(self) -> bool:
        """Whether a second table classifies the outputs of the windows' tables."""
        return False

    @property
    def smoothing_sigma(self) -> float | None:
        """The sigma of the final smoothing, in working pixels; None if the method does not smooth its scores."""
        return None

    @property
    def has_feature_density(self) -> bool:
        """Whether the model stores the distribution of the features of its training images."""
        return False

    @abstractmethod
    def validate(self, class_count: int, channel_count: int) -> None:
        """Raise `ValueError` if an index is out of bounds or a size exceeds its limit. Kernels do not check either."""

    @property
    @abstractmethod
    def halo(self) -> Shape:
        """The maximum distance at which one pixel affects the result of another, along Z, Y and X."""

    @property
    @abstractmethod
    def window_radius(self) -> Shape:
        """The radius of the candidate window along Z, Y and X, in working pixels."""

    @property
    @abstractmethod
    def windows(self) -> tuple[Window, ...]:
        """The sub-windows, the most informative first."""

    @property
    @abstractmethod
    def entropy_curve(self) -> EntropyCurve:
        """The remaining entropy after each step of training."""

    @abstractmethod
    def predict_classes(
        self, block: np.ndarray, interior: Box, cache: Cache = NO_CACHE, probe: NoveltyProbe | None = None
    ) -> NDArray[np.uint8]:
        """Return the class index of each pixel of `interior`, with shape (Z, Y, X)."""

    @abstractmethod
    def predict_probabilities(
        self, block: np.ndarray, interior: Box, cache: Cache = NO_CACHE, probe: NoveltyProbe | None = None
    ) -> NDArray[np.float32]:
        """Return probabilities of shape (Z, Y, X, class) for `interior`. Their argmax equals `predict_classes`."""

    @abstractmethod
    def compute_point_values(
        self, block: np.ndarray, interior: Box, window_index: int, point_index: int, cache: Cache = NO_CACHE
    ) -> np.ndarray:
        """Return the value of `windows[window_index].points[point_index]` in `interior`, with shape (Z, Y, X)."""

    @abstractmethod
    def get_table_entries(self, block: np.ndarray, position: Index) -> list[TableEntry]:
        """Return the table entry of each of `windows` for the pixel at the (Z, Y, X) `position` in `block`."""


def validate_array(
    name: str,
    array: np.ndarray,
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    min_value: ArrayLike | None = None,
    max_value: ArrayLike | None = None,
) -> None:
    """Raise `InputError` unless a stored array has the expected dtype and shape, and finite values within bounds.

    Parameters
    ----------
    name : str
        The name of the array, for the error message.
    array : ndarray
    dtype : dtype
    shape : tuple of int or None
        None matches any length.
    min_value, max_value : array_like, optional
        Inclusive bounds, which are broadcast against `array`.
    """
    has_expected_shape = array.ndim == len(shape) and all(
        expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
    )
    if array.dtype != dtype or not has_expected_shape:
        raise InputError(f"{name} is {array.dtype} of shape {array.shape}, expected {np.dtype(dtype)} of shape {shape}")
    if (
        not np.isfinite(array).all()
        or (min_value is not None and np.less(array, min_value).any())
        or (max_value is not None and np.greater(array, max_value).any())
    ):
        raise InputError(f"{name} contains values that are out of range")
