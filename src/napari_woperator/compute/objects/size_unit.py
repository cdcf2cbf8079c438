"""The unit of an operator's size filters on one image."""

import math
from dataclasses import dataclass
from typing import Self

from ..data.calibration import get_micrometers_per_unit
from ..data.image import Image
from ..data.pixel_size import PixelSize
from ..errors import InputError
from .filters import ObjectFilters
from .measurement.units import PIXEL_UNIT, MeasurementUnits, get_size_unit_name


@dataclass(frozen=True)
class SizeUnit:
    """Converts pixel counts to the unit of `min_size` and `max_size`, with the voxel size that the tables use.

    Parameters
    ----------
    name : str
        "µm²", "µm³" or "px".
    voxel_size : float
        The area or volume of one pixel in this unit; NaN if it is not known.
    table_units : MeasurementUnits
        The units in which the image is measured.
    """

    name: str
    voxel_size: float
    table_units: MeasurementUnits

    @classmethod
    def from_image(cls, image: Image, operator_size: PixelSize) -> Self:
        """Return the unit on `image`. If it has no physical pixel size, `operator_size` applies, as in prediction."""
        table_units = MeasurementUnits.from_image(image)
        ndim = table_units.ndim
        micrometers = get_micrometers_per_unit(operator_size.unit)
        if not (operator_size.spacing and micrometers):
            return cls(PIXEL_UNIT, 1.0, table_units)
        if table_units.name != PIXEL_UNIT:
            voxel_size = math.prod(table_units.spacing)
        elif operator_size.convert_spacing(image) is None and len(operator_size.spacing) >= ndim:
            voxel_size = math.prod(step * micrometers for step in operator_size.spacing[-ndim:])
        else:
            voxel_size = math.nan
        return cls(get_size_unit_name(is_physical=True, is_volume=ndim == 3), voxel_size, table_units)

    def validate_filters(self, filters: ObjectFilters) -> None:
        """Raise InputError if `filters` has a size limit and the voxel size is not known."""
        if filters.has_size_limit and math.isnan(self.voxel_size):
            raise InputError(
                f"The filters ({filters.format_settings(self.name)}) need the image's pixel size along Z, which is not "
                "known. Give its spacing along Z, Y and X, or remove min_size and max_size."
            )

    def get_warning(self, filters: ObjectFilters) -> str | None:
        """Return a message if `filters` has a size limit in another unit than the image is measured in."""
        table_units = self.table_units
        if not filters.has_size_limit or self.name == table_units.name:
            return None
        settings = filters.format_settings(self.name)
        if self.name == PIXEL_UNIT:
            table_voxel_size = math.prod(table_units.spacing)
            return (
                f"The filters ({settings}) count pixels, because the operator has no pixel size. The table's "
                f"{table_units.size_column} is in {table_units.name}, at {table_voxel_size:.6g} per pixel."
            )
        return (
            f"The filters ({settings}) assume the operator's {self.voxel_size:.6g} {self.name} per pixel, because the "
            f"image has no pixel size. The table's {table_units.size_column} is in pixels."
        )
