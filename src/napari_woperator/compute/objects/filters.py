"""The settings that select and post-process the objects of a class."""

import math
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import InputError


class ObjectFilters(BaseModel):
    """Which objects of a class are retained, and how they are post-processed.

    Parameters
    ----------
    min_size, max_size : float
        Inclusive limits on the area or volume: in µm² or µm³ if the operator has a pixel size, and else in pixels. A
        `max_size` of None means no limit.
    drop_border : bool
        Remove objects that touch the border of the frame.
    fill_holes : bool
        Add to each object the background that it alone encloses, before its size is compared with the limits.
    split : bool
        Split touching objects. If false, each connected component is one object.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    min_size: float = Field(0.0, ge=0)
    max_size: float | None = Field(None, gt=0)
    drop_border: bool = False
    fill_holes: bool = False
    split: bool = True

    @property
    def has_size_limit(self) -> bool:
        return self.min_size > 0 or self.max_size is not None

    def merge_settings(self, **settings: Any) -> Self:
        """Return a copy with `settings` replaced and every other field unchanged.

        Parameters
        ----------
        **settings
            Values by field name. A `max_size` of None or infinity removes the upper limit.

        Raises
        ------
        InputError
            If a name or value is invalid, or `min_size` would exceed `max_size`.
        """
        values = dict(self) | settings
        if values["max_size"] == math.inf:
            values["max_size"] = None
        try:
            merged = type(self)(**values)
        except ValidationError as error:
            detail = error.errors()[0]
            raise InputError(f"Invalid filter {detail['loc'][0]}={detail['input']!r}: {detail['msg']}.") from error
        # Not a model validator, because release 0.2.0 stored such ranges and its files must still load.
        if merged.max_size is not None and merged.min_size > merged.max_size:
            raise InputError(f"min_size ({merged.min_size:g}) must not exceed max_size ({merged.max_size:g}).")
        return merged

    def format_settings(self, size_unit: str) -> str:
        """Return the settings that differ from the defaults, such as "min_size=10 µm², split=False", or "none"."""
        settings = [
            f"{name}={value:.12g} {size_unit}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.model_dump(exclude_defaults=True).items()
        ]
        return ", ".join(settings) or "none"
