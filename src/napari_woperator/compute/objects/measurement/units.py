"""The units in which an image is measured."""

from typing import NamedTuple, Self

from ...data.calibration import get_micrometers_per_unit
from ...data.image import Image

PIXEL_UNIT = "px"


def get_size_unit_name(is_physical: bool, is_volume: bool) -> str:
    """Return the unit of an area or a volume: "µm²", "µm³", or `PIXEL_UNIT` unless `is_physical`."""
    if not is_physical:
        return PIXEL_UNIT
    return "µm³" if is_volume else "µm²"


class MeasurementUnits(NamedTuple):
    """Micrometers if the pixel size is known along all of the objects' axes, and else pixels.

    Attributes
    ----------
    spacing : tuple of float
        The pixel size along Y and X, or along Z, Y and X if the image has several slices.
    name : str
        The unit of an area or a volume.
    """

    spacing: tuple[float, ...]
    name: str

    @classmethod
    def from_image(cls, image: Image) -> Self:
        ndim = 3 if image.size("Z") > 1 else 2
        micrometers_per_unit = get_micrometers_per_unit(image.unit)
        if not (image.spacing and micrometers_per_unit and len(image.spacing) >= ndim):
            return cls((1.0,) * ndim, PIXEL_UNIT)
        spacing = tuple(step * micrometers_per_unit for step in image.spacing[-ndim:])
        return cls(spacing, get_size_unit_name(is_physical=True, is_volume=ndim == 3))

    @property
    def ndim(self) -> int:
        return len(self.spacing)

    @property
    def size_column(self) -> str:
        """The name of the table column that holds sizes."""
        return "volume" if self.ndim == 3 else "area"
