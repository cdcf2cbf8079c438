"""The settings of a project that an operator stores, but that are no input of training."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, Self

from ...compute import Analysis, ObjectFilters, Operator, TrackingSettings
from .object_kinds import ObjectKinds


@dataclass(frozen=True)
class ObjectSettings:
    """How objects are filtered, related, classified and tracked. The mappings are read-only copies.

    Attributes
    ----------
    filters : mapping of int to ObjectFilters
        By class id. Default filters are omitted.
    analysis : Analysis or None
        The named object sets, without their classifiers.
    kinds : mapping of str to ObjectKinds
        The clicks and the classifier of each object set, by its name.
    tracking : TrackingSettings or None
    """

    filters: Mapping[int, ObjectFilters] = field(default_factory=dict, hash=False)
    analysis: Analysis | None = field(default=None, hash=False)
    kinds: Mapping[str, ObjectKinds] = field(default_factory=dict, hash=False)
    tracking: TrackingSettings | None = None

    def __post_init__(self) -> None:
        filters = {class_id: value for class_id, value in sorted(self.filters.items()) if value != ObjectFilters()}
        object.__setattr__(self, "filters", MappingProxyType(filters))
        object.__setattr__(self, "kinds", MappingProxyType(dict(self.kinds)))

    @classmethod
    def from_operator(cls, operator: Operator) -> Self:
        """Return the settings that `operator` stores. They have no clicks."""
        analysis = operator.analysis
        kinds = {}
        for object_set in analysis.object_sets if analysis else ():
            if analysis is not None and object_set.classifier is not None:
                kinds[object_set.name] = ObjectKinds(
                    names=dict(object_set.kind_table.names),
                    colours=object_set.kind_colours,
                    classifier=object_set.classifier,
                )
                analysis = analysis.with_set(object_set.replace_fields(classifier=None, kind_names={}, kind_colours={}))
        return cls(operator.filters, analysis, kinds, operator.tracking)

    def apply_to_operator(self, operator: Operator) -> Operator:
        """Return `operator` with these settings, omitting those that refer to a class or set that it lacks."""
        filters = {class_id: value for class_id, value in self.filters.items() if class_id in operator.ids}
        analysis = self.analysis
        if analysis is not None and all(set(item.classes) <= set(operator.ids) for item in analysis.object_sets):
            for name in self.kinds.keys() & set(analysis.names):
                analysis = analysis.with_set(self.kinds[name].apply_to_set(analysis.get_set(name)))
        else:
            analysis = None
        tracking = self.tracking
        if tracking is not None and tracking.objects not in (*operator.ids, *(analysis.names if analysis else ())):
            tracking = tracking.replace_fields(objects=None)
        if (filters, analysis, tracking) == (operator.filters, operator.analysis, operator.tracking):
            return operator
        return operator.replace_fields(filters=filters, analysis=analysis, tracking=tracking)

    def validate_classes(self, operator: Operator) -> None:
        """Raise `InputError` if `apply_to_operator` would omit `analysis`."""
        if self.analysis is not None:
            self.analysis.validate_classes(operator.ids)

    def get_filters(self, class_id: int) -> ObjectFilters:
        """Return the filters of `class_id`."""
        return self.filters.get(class_id, ObjectFilters())

    def with_filters(self, class_id: int, filters: ObjectFilters) -> Self:
        """Return a copy in which `class_id` has `filters`."""
        return replace(self, filters={**self.filters, class_id: filters})

    def with_kinds(self, name: str, **fields: Any) -> Self:
        """Return a copy in which `fields` of the kinds of the set `name` are replaced."""
        kinds = self.kinds.get(name) or ObjectKinds()
        return replace(self, kinds={**self.kinds, name: kinds.model_copy(update=fields)})

    def with_clicks(self, previous: "ObjectSettings") -> Self:
        """Return a copy that retains the clicks of `previous`, and the names of the kinds that they refer to."""
        kinds = dict(self.kinds)
        for name, clicked_kinds in previous.kinds.items():
            if clicked_kinds.clicks:
                new_kinds = kinds.get(name, clicked_kinds)
                fields = {"names": clicked_kinds.names | new_kinds.names, "clicks": clicked_kinds.clicks}
                kinds[name] = new_kinds.model_copy(update=fields)
        return replace(self, kinds=kinds)
