"""The validated state of an operator: exactly what a .wop file stores."""

import hashlib
import json
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, InstanceOf, model_validator

from ..analysis.definition import Analysis
from ..data.axes import validate_axes
from ..data.channels import ChannelSelection
from ..data.class_table import Colour
from ..data.pixel_size import PixelSize
from ..errors import InputError
from ..models.base import Model
from ..models.multiscale.model import MultiscaleModel
from ..objects.filters import ObjectFilters
from ..objects.splitting.parameters import WatershedParameters
from ..preprocessing.illumination.parameters import Normalisation
from ..preprocessing.pipeline import MAX_BLENDED_SLICE_COUNT
from ..registry import METHOD_SPECS
from ..settings import MAX_CHANNELS, MAX_CLASSES, MAX_ID, MAX_SCALE, Method
from ..tracking.settings import TrackingSettings
from . import schema
from .keys import decode_record, encode_record

_ClassId = Annotated[int, Field(ge=0, le=MAX_ID)]
_PixelLength = Annotated[float, Field(gt=0)]
_Scale = Annotated[float, Field(ge=1, le=MAX_SCALE)]


class OperatorRecord(BaseModel):
    """The fields of a .wop file. `OperatorState` documents them, and `schema.OPERATOR` lists their stored keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    ids: Annotated[tuple[_ClassId, ...], Field(min_length=2, max_length=MAX_CLASSES)]
    names: dict[int, str] = {}
    colours: dict[int, Colour] = {}
    axes: Annotated[str, AfterValidator(validate_axes)]
    input_channel_names: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_CHANNELS)] | None = None
    input_channel_selection: ChannelSelection | None = None
    spacing: Annotated[tuple[_PixelLength, ...], Field(min_length=2, max_length=3)] | None
    unit: str | None
    method: Annotated[Method, Field(discriminator="name")]
    seed: int
    zero_is_class: bool
    scale: tuple[_Scale, _Scale, _Scale]
    blended_slice_count: Annotated[int, Field(ge=0, le=MAX_BLENDED_SLICE_COUNT, repr=False)]
    """The number of slices on each side over which illumination is averaged."""
    normalisation: Annotated[Normalisation, Field(repr=False)]
    model: Annotated[InstanceOf[Model], Field(exclude=True, repr=False)]
    seed_model: Annotated[InstanceOf[MultiscaleModel] | None, Field(exclude=True, repr=False)] = None
    watershed_parameters: Annotated[dict[int, WatershedParameters], Field(repr=False)] = {}
    filters: dict[int, ObjectFilters] = {}
    analysis: Analysis | None = None
    tracking: TrackingSettings | None = None

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if list(self.ids) != sorted(set(self.ids)):
            raise InputError(f"ids must be strictly increasing, got {self.ids}")
        if self.channel_count > MAX_CHANNELS:
            raise InputError(f"the channel count must be at most {MAX_CHANNELS}, got {self.channel_count}")
        selection = self.input_channel_selection
        if selection and not all(0 <= index < selection.total_count for index in selection.indices):
            raise InputError(
                f"channel indices {selection.indices} are out of range for {selection.total_count} channels"
            )
        if self.analysis:
            self.analysis.validate_classes(self.ids)
        self.model.validate(len(self.ids), self.channel_count)
        if self.seed_model:
            self.seed_model.validate(2, self.channel_count)
        return self

    @property
    def class_ids(self) -> NDArray[np.unsignedinteger]:
        """`ids` as an array of the smallest sufficient unsigned dtype."""
        return np.array(self.ids, np.min_scalar_type(self.ids[-1]))

    @property
    def channel_count(self) -> int:
        """The number of values per pixel that the model reads."""
        return len(self.normalisation.channels)

    @property
    def pixel_size(self) -> PixelSize:
        """`spacing` and `unit`."""
        return PixelSize(self.spacing, self.unit)

    def replace_fields(self, **changes: Any) -> Self:
        """Return a copy in which the named fields have new values. Unlike `model_copy`, this validates them."""
        return type(self)(**dict(self) | changes)

    def serialise(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return the JSON description and the arrays of the file, under their stored keys."""
        description = self.model_dump(mode="json")
        description["model"], model_arrays = self.model.serialise()
        arrays = encode_record(model_arrays, METHOD_SPECS[self.method.name].array_schema)
        if self.seed_model:
            description["seed_model"], seed_arrays = self.seed_model.serialise()
            for name, array in encode_record(seed_arrays, schema.MULTISCALE_ARRAYS).items():
                arrays[schema.SEED_MODEL_PREFIX + name] = array
        return encode_record(description, schema.OPERATOR), arrays

    @classmethod
    def deserialise(cls, stored_description: dict[str, Any], stored_arrays: dict[str, np.ndarray]) -> Self:
        """Invert `serialise`, and validate the result."""
        description = decode_record(stored_description, schema.OPERATOR)
        model_arrays = {}
        seed_arrays = {}
        for name, array in stored_arrays.items():
            if name.startswith(schema.SEED_MODEL_PREFIX):
                seed_arrays[name.removeprefix(schema.SEED_MODEL_PREFIX)] = array
            else:
                model_arrays[name] = array
        if "seed_model" in description:
            seed_arrays = decode_record(seed_arrays, schema.MULTISCALE_ARRAYS)
            description["seed_model"] = MultiscaleModel.deserialise(description["seed_model"], seed_arrays)
        spec = METHOD_SPECS[description["method"]["name"]]
        model_arrays = decode_record(model_arrays, spec.array_schema)
        description["model"] = spec.load_model_class().deserialise(description["model"], model_arrays)
        return cls(**description)

    def compute_digest(self) -> str:
        """Return the SHA-256 hash of the result of `serialise`."""
        description, arrays = self.serialise()
        hasher = hashlib.sha256(json.dumps(description).encode())
        for array in arrays.values():
            hasher.update(array.tobytes())
        return hasher.hexdigest()
