"""The settings of each method: the only definition of their defaults, ranges and help texts.

The widgets and the command line are generated from these classes, so this module must import nothing slow.
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from .errors import InputError

MAX_CLASSES = 64
MAX_ID = 2**53
MAX_CHANNELS = 64
MAX_WINDOW_SIZE = 63
MAX_SCALE = 16
MAX_LEVELS = 16
MAX_MODE_FILTERS = 16
MAX_OPERATORS = 32
MAX_SUB_WINDOWS = 4096
MAX_TABLE_ENTRIES = 2**27


def _validate_odd_size(size: int) -> int:
    if size % 2 == 0:
        raise InputError(f"a window needs a centre, so its size must be odd, not {size}")
    return size


def _convert_footprint(value: Any) -> Any:
    """Validate a 2D or 3D mask, and return it as nested lists with the axes Z, Y and X."""
    import numpy as np

    mask = np.asarray(value, dtype=bool)
    if mask.ndim not in (2, 3) or not mask.any():
        raise InputError("a footprint is a 2D or 3D array with at least one true element")
    for size in mask.shape:
        _validate_odd_size(size)
    if max(mask.shape) > MAX_WINDOW_SIZE:
        raise InputError(f"a footprint of shape {mask.shape} exceeds the limit of {MAX_WINDOW_SIZE} pixels per axis")
    return (mask if mask.ndim == 3 else mask[None]).tolist()


def _define_setting(default: Any, title: str, description: str, *, main: bool = False, **constraints: Any) -> Any:
    """Return a pydantic field. The widget always displays `main` settings, and collapses the others."""
    return Field(default, title=title, description=description, json_schema_extra={"main": main}, **constraints)


def _define_size_setting(default: int) -> Any:
    description = "Side length of the candidate window, in pixels."
    return _define_setting(default, "Window size", description, main=True, ge=1, le=MAX_WINDOW_SIZE)


def _define_quantisation_setting(default: str, main: bool) -> Any:
    description = "Levels span each window's range (texture) or are fixed (brightness); auto follows the labels."
    return _define_setting(default, "Quantisation", description, main=main)


Footprint = Annotated[tuple[tuple[tuple[bool, ...], ...], ...], BeforeValidator(_convert_footprint)]
"""A (Z, Y, X) mask that is centred on the pixel. A 2D array is converted to one slice."""

Footprints = Annotated[tuple[Footprint, ...], Field(min_length=1, max_length=MAX_OPERATORS)]

OddSize = Annotated[int, AfterValidator(_validate_odd_size)]
ModeFilters = Annotated[
    tuple[Annotated[OddSize, Field(ge=1, le=MAX_WINDOW_SIZE)], ...], Field(max_length=MAX_MODE_FILTERS)
]


class _MethodSettings(BaseModel):
    """The settings that all methods have, and the properties that control the construction of training samples."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    per_slice: bool = _define_setting(
        False, "Slice by slice", "Treat each Z slice as a 2D image, with no window across Z."
    )
    scale: Literal["auto"] | Annotated[float, Field(ge=1, le=MAX_SCALE)] = _define_setting(
        "auto", "Scale", "Downsampling factor; auto estimates it from the finest detail around the strokes."
    )

    @property
    def sample_fraction(self) -> float:
        """The fraction of the labelled pixels to train on."""
        return 1.0

    @property
    def corrects_illumination(self) -> bool:
        """Whether normalisation adapts to the exposure and illumination of each image."""
        return True

    @property
    def has_custom_footprint(self) -> bool:
        """Whether a window is given as a mask. Such a mask refers to image pixels, so automatic scaling is disabled."""
        return False


class Multiscale(_MethodSettings):
    """Two levels of summed tables on a multi-resolution window. Adapts to the strokes; needs no settings."""

    name: Literal["multiscale"] = "multiscale"
    smoothing: Literal["auto"] | Annotated[float, Field(ge=0, le=16)] = _define_setting(
        "auto",
        "Smoothing",
        "Sigma, in pixels, of the final smoothing; auto selects it from the held-out error.",
        main=True,
    )
    capacity: float = _define_setting(
        1.0, "Capacity", "Multiplies the number of sub-windows: less is faster.", ge=0.1, le=4.0
    )
    class_shares: Literal["image", "labels"] = _define_setting(
        "image",
        "Class shares",
        "Estimate the class prior from the pixels around the strokes, or from the labels alone.",
    )
    normalise: bool = _define_setting(
        True, "Normalise", "Correct for exposure and uneven illumination. Disable it where absolute intensities matter."
    )

    @property
    def corrects_illumination(self) -> bool:
        return self.normalise


class _ClassicSettings(_MethodSettings):
    """The settings that `SingleWindow` and `TwoLevel` share."""

    size: OddSize = _define_size_setting(7)
    footprint: Footprint | None = _define_setting(
        None, "Footprint", "The candidate window as a mask; replaces the size."
    )
    share: float = _define_setting(
        1.0, "Share of labels", "The fraction of the labelled pixels that is sampled for training.", gt=0, le=1
    )
    levels: int = _define_setting(
        4, "Levels", "Grey levels after quantisation; a binary image keeps its two.", main=True, ge=2, le=MAX_LEVELS
    )
    quantisation: Literal["auto", "window", "fixed"] = _define_quantisation_setting("auto", main=True)

    @property
    def sample_fraction(self) -> float:
        return self.share

    @property
    def has_custom_footprint(self) -> bool:
        return self.footprint is not None


class SingleWindow(_ClassicSettings):
    """One sub-window and one table, after Martins, Cesar and Barrera."""

    name: Literal["single-window"] = "single-window"
    alpha: Literal["auto"] | Annotated[float, Field(ge=0, le=1000)] = _define_setting(
        1.0, "Alpha", "Weight of unseen patterns: more gives smaller windows; auto tries several on held-out labels."
    )
    search: Literal["sffs", "exact"] = _define_setting(
        "sffs", "Search", "Floating forward selection, or exact branch and bound for small windows."
    )
    mode_filters: ModeFilters | Literal["auto"] = _define_setting(
        "auto", "Mode filters", "Sizes of the mode filters, in order; auto is 15 to 3, or 5 and 3 for brightness."
    )


class TwoLevel(_ClassicSettings):
    """Several tables on sub-windows and a second table on their outputs, after Santos and Hirata."""

    name: Literal["two-level"] = "two-level"
    size: OddSize = _define_size_setting(11)
    quantisation: Literal["auto", "window", "fixed"] = _define_quantisation_setting("fixed", main=False)
    windows: Literal["entropy", "parity", "interaction", "random"] | Footprints = _define_setting(
        "entropy", "Sub-windows", "How the sub-windows are chosen; from Python, also a list of footprints.", main=True
    )
    count: int = _define_setting(
        16, "Count", "The maximum number of first-level operators.", main=True, ge=1, le=MAX_OPERATORS
    )
    points: int = _define_setting(24, "Points", "The maximum number of points in a sub-window.", ge=1, le=64)

    @property
    def has_custom_footprint(self) -> bool:
        return self.footprint is not None or not isinstance(self.windows, str)


Method = Multiscale | SingleWindow | TwoLevel
