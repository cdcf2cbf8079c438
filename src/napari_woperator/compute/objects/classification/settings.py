"""What an image must have in common with the training images for the features of its objects to be comparable."""

from dataclasses import replace
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from ...data.arrays import Array
from ...data.axes import infer_axes, infer_prediction_axes, validate_axes
from ...data.channels import ChannelSelection
from ...data.image import Image, ImageLike, as_array
from ...errors import InputError
from ...settings import MAX_CHANNELS
from ..measurement.table import get_channel_suffixes
from ..measurement.units import PIXEL_UNIT, MeasurementUnits
from .stored_model import StoredModel


class FeatureSettings(StoredModel):
    """The layout and the pixel size of the first training image.

    Attributes
    ----------
    axes : str
        Assumed for an array that does not name its own.
    channel_names : tuple of str, or None
    channel_selection : ChannelSelection or None
        With `channel_names`, finds the channels in an image that has others too.
    channel_suffixes : tuple of str
        One for each channel and colour, as in the columns of an object table.
    spacing : tuple of float
        The pixel size along Y and X, or along Z, Y and X: in micrometers if `is_calibrated`, and else 1.
    is_calibrated : bool
    """

    axes: Annotated[str, AfterValidator(validate_axes)]
    channel_names: tuple[str, ...] | None
    channel_selection: ChannelSelection | None
    channel_suffixes: tuple[str, ...] = Field(min_length=1, max_length=MAX_CHANNELS)
    spacing: tuple[PositiveFloat, ...] = Field(min_length=2, max_length=3)
    is_calibrated: bool

    @model_validator(mode="after")
    def _validate_channel_selection(self) -> Self:
        selection = self.channel_selection
        if selection is not None and not all(0 <= index < selection.total_count for index in selection.indices):
            raise ValueError(f"channel indices {selection.indices} must be below the count {selection.total_count}")
        return self

    @classmethod
    def from_image(cls, image: Image) -> Self:
        units = MeasurementUnits.from_image(image)
        return cls(
            axes=image.axes,
            channel_names=image.channel_names,
            channel_selection=image.channel_selection,
            channel_suffixes=tuple(get_channel_suffixes(image)),
            spacing=units.spacing,
            is_calibrated=units.name != PIXEL_UNIT,
        )

    def conform_image(self, image: ImageLike, objects: Array) -> Image:
        """Return the channels of `image` that match these settings, with a pixel size in the units of `spacing`.

        An image is taken to have the pixel size `spacing` unless both it and these settings are calibrated.

        Raises
        ------
        InputError
            If a channel is missing, or the objects have another number of dimensions.
        """
        if not isinstance(image, Image):
            image = Image(as_array(image), self._infer_axes(as_array(image).shape, objects.shape))
        image = image.select_matching_channels(self.channel_names, self.channel_selection)
        if image.channel_count != len(self.channel_suffixes):
            raise InputError(
                f"The object classifier needs {len(self.channel_suffixes)} channels or colours, "
                f"but the image has {image.channel_count}."
            )
        units = MeasurementUnits.from_image(image)
        if units.ndim != len(self.spacing):
            raise InputError(
                f"The object classifier is for {len(self.spacing)}D objects, but the image with axes {image.axes} "
                f"and shape {tuple(image.data.shape)} has {units.ndim}D objects."
            )
        spacing = units.spacing if self.is_calibrated and units.name != PIXEL_UNIT else self.spacing
        return replace(image, spacing=spacing, unit="micrometer")

    def _infer_axes(self, image_shape: tuple[int, ...], objects_shape: tuple[int, ...]) -> str:
        if len(objects_shape) == len(self.spacing) and len(image_shape) != len(self.axes):
            return infer_axes(image_shape, objects_shape)  # such as one frame of a movie
        return infer_prediction_axes(image_shape, self.axes)
