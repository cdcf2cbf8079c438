"""The stored state of `Operator`: reading it, copying it with changes, and saving it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .analysis.definition import Analysis
from .data.boxes import Shape
from .data.calibration import get_micrometers_per_unit
from .data.channels import ChannelSelection
from .data.class_table import ClassTable
from .data.pixel_size import Zoom
from .decisions import TrainingDecisions
from .inference.explanation import EntropyCurve, Window
from .models.base import Model
from .objects.filters import ObjectFilters
from .objects.splitting.parameters import WatershedParameters
from .preprocessing.illumination.parameters import Normalisation
from .serialisation.container import write_container
from .serialisation.record import OperatorRecord
from .settings import Method
from .tracking.settings import TrackingSettings


@dataclass(frozen=True)
class OperatorState:
    """An immutable view of an `OperatorRecord`. The `with_*` methods return modified copies."""

    record: OperatorRecord

    @property
    def ids(self) -> tuple[int, ...]:
        """The class ids, ascending."""
        return self.record.ids

    @property
    def classes(self) -> NDArray[np.unsignedinteger]:
        """`ids` as an array of `label_dtype`."""
        return self.record.class_ids

    @property
    def label_dtype(self) -> np.dtype:
        """The smallest unsigned integer dtype that can represent every id."""
        return self.classes.dtype

    @property
    def names(self) -> dict[int, str]:
        """The class names that have been set, by id."""
        return self.record.names

    @property
    def colours(self) -> dict[int, str]:
        """The "#rrggbb" class colours that have been set, by id."""
        return self.record.colours

    @property
    def class_table(self) -> ClassTable:
        """The name and colour of every class, with defaults for those that have not been set."""
        return ClassTable.from_ids(self.ids, self.names, self.colours)

    def get_class_id(self, name: int | str) -> int:
        """Return the id of the class `name`: matched first as an id, then as an exact name, then ignoring case."""
        return self.class_table.find_class_id(name)

    @property
    def axes(self) -> str:
        """The axes of the first labelled training image."""
        return self.record.axes

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """The pixel size of training along (Z,) Y and X, in `unit`; None if unknown."""
        return self.record.spacing

    @property
    def unit(self) -> str | None:
        """The unit of `spacing`."""
        return self.record.unit

    @property
    def has_pixel_size(self) -> bool:
        """Whether `spacing` has a unit of length. If so, filter sizes are in µm² or µm³, and else in pixels."""
        return bool(self.spacing and get_micrometers_per_unit(self.unit))

    @property
    def scale(self) -> Zoom:
        """The size of a working pixel in multiples of `spacing`, along Z, Y and X."""
        return self.record.scale

    @property
    def input_channel_names(self) -> tuple[str, ...] | None:
        """The names by which the channels of an input image are selected."""
        return self.record.input_channel_names

    @property
    def input_channel_selection(self) -> ChannelSelection | None:
        """The indices by which the channels of an input image without names are selected."""
        return self.record.input_channel_selection

    @property
    def channel_count(self) -> int:
        """The number of values per pixel that the model reads."""
        return self.record.channel_count

    @property
    def channel_names(self) -> tuple[str, ...]:
        """The name of each channel that `Point.channel` can index."""
        if "S" in self.axes and self.channel_count == 3:
            return self.model.colour_names
        if self.input_channel_names and len(self.input_channel_names) == self.channel_count:
            return self.input_channel_names
        indices = self.input_channel_selection.indices if self.input_channel_selection else ()
        if len(indices) != self.channel_count:
            indices = tuple(range(self.channel_count))
        return tuple(f"channel {index + 1}" for index in indices)

    @property
    def method(self) -> Method:
        """The settings that were passed to `train`."""
        return self.record.method

    @property
    def seed(self) -> int:
        """The seed that was passed to `train`."""
        return self.record.seed

    @property
    def zero_is_class(self) -> bool:
        """Whether 0 was a class in the training labels."""
        return self.record.zero_is_class

    @property
    def normalisation(self) -> Normalisation:
        """The fitted parameters of intensity normalisation."""
        return self.record.normalisation

    @property
    def model(self) -> Model:
        """The fitted look-up tables."""
        return self.record.model

    @property
    def seed_model(self) -> Model | None:
        """The classifier for object seeds; None if training had no example objects."""
        return self.record.seed_model

    @property
    def watershed_parameters(self) -> dict[int, WatershedParameters]:
        """The instance-splitting parameters by class id. A class without any, as in older files, uses the default."""
        return self.record.watershed_parameters

    @property
    def filters(self) -> dict[int, ObjectFilters]:
        """The object filters that have been set, by class id."""
        return self.record.filters

    @property
    def analysis(self) -> Analysis | None:
        """The stored analysis, if any."""
        return self.record.analysis

    @property
    def tracking(self) -> TrackingSettings | None:
        """The stored tracking settings, if any."""
        return self.record.tracking

    @property
    def windows(self) -> tuple[Window, ...]:
        """The selected sub-windows, the most informative first."""
        return self.model.windows

    @property
    def reach(self) -> Shape:
        """The radius of the candidate window along Z, Y and X, in working pixels."""
        return self.model.window_radius

    @property
    def curve(self) -> EntropyCurve:
        """The remaining entropy after each point or window that training added."""
        return self.model.entropy_curve

    @property
    def decisions(self) -> TrainingDecisions:
        """The features, scale, smoothing and absolute channels that training selected."""
        names = ("brightness",) if self.normalisation.is_rgb else self.channel_names
        absolute_channels = tuple(
            name
            for name, channel in zip(names, self.normalisation.channels, strict=False)
            if not self.normalisation.adaptive or channel.is_absolute
        )
        return TrainingDecisions(
            features=self.model.feature_set_name,
            held_out_errors=self.model.errors_by_feature_set,
            scale=max(self.scale[1:]),
            smoothing=self.model.smoothing_sigma,
            absolute_channels=absolute_channels,
        )

    @property
    def digest(self) -> str:
        """A SHA-256 hash of all stored state. Saving and loading leave it unchanged."""
        return self.record.compute_digest()

    def replace_fields(self, **changes: Any) -> Self:
        """Return a validated copy in which the named fields of `record` have new values."""
        return type(self)(self.record.replace_fields(**changes))

    def with_legend(self, names: Mapping[int, str], colours: Mapping[int, str]) -> Self:
        """Return a copy with these class `names` and "#rrggbb" `colours`. Ids that are not in `ids` are ignored."""
        return self.replace_fields(names=self._select_classes(names), colours=self._select_classes(colours))

    def with_filters(self, label: int | str, filters: ObjectFilters | None = None, **settings: Any) -> Self:
        """Return a copy with changed object filters for one class.

        Parameters
        ----------
        label : int or str
            The id or name of the class.
        filters : ObjectFilters, optional
            Replaces the filters that the class has. By default they are kept.
        **settings
            Any of `min_size`, `max_size`, `drop_border`, `fill_holes` and `split`, applied on top.
        """
        class_id = self.get_class_id(label)
        base_filters = filters or self.filters.get(class_id, ObjectFilters())
        return self.replace_fields(filters=self.filters | {class_id: base_filters.merge_settings(**settings)})

    def with_all_filters(self, filters: Mapping[int, ObjectFilters]) -> Self:
        """Return a copy with exactly these `filters`. Ids that are not in `ids` are ignored."""
        return self.replace_fields(filters=self._select_classes(filters))

    def with_analysis(self, analysis: Analysis | None) -> Self:
        """Return a copy that stores `analysis`, which `run_analysis` and batches then run. None removes it."""
        if analysis is not None:
            analysis.validate_classes(self.ids)
        return self.replace_fields(analysis=analysis)

    def with_tracking(self, tracking: TrackingSettings | None) -> Self:
        """Return a copy that stores `tracking`, with which batches then track movies. None removes it."""
        if (
            tracking
            and tracking.objects is not None
            and not (self.analysis and tracking.objects in self.analysis.names)
        ):
            tracking = tracking.replace_fields(objects=self.get_class_id(tracking.objects))
        return self.replace_fields(tracking=tracking)

    def serialise(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return the JSON description and the arrays of the .wop file, under their stored keys."""
        return self.record.serialise()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .wop file. An existing file at `path` is replaced atomically."""
        write_container(path, *self.serialise())

    def _select_classes(self, values_by_id: Mapping[int, Any]) -> dict[int, Any]:
        return {class_id: values_by_id[class_id] for class_id in self.ids if class_id in values_by_id}
