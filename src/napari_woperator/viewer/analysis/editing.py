"""Adding, changing, renaming and removing the named object sets of a project."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count
from typing import Any

from napari_woperator.compute import Analysis, InputError, ObjectSet

from ..model.project import ProjectModel


@dataclass(frozen=True, eq=False)
class AnalysisEditor:
    """The commands that change the analysis of the project. Available as `Session.analysis_editor`."""

    project: ProjectModel

    def add_set(self, class_id: int, name: str | None = None) -> str:
        """Append a set of the objects of `class_id`, with the filters of that class, and return its name."""
        if name is None:
            used_names = {object_set.name.casefold() for object_set in self._list_sets()}
            candidates = (f"set {index}" for index in count(1))
            name = next(candidate for candidate in candidates if candidate not in used_names)
        object_set = ObjectSet(
            name=name, classes=[class_id], filters=self.project.object_settings.get_filters(class_id)
        )
        self._replace_sets([*self._list_sets(), object_set])
        return name

    def update_set(self, name: str, **fields: Any) -> None:
        """Replace `fields` of the `ObjectSet` called `name`."""
        analysis = self._require_analysis(name)
        self.project.update_object_settings(analysis=analysis.with_set(analysis.get_set(name).replace_fields(**fields)))

    def update_filters(self, name: str, **settings: Any) -> None:
        """Replace `settings` in the filters of the set `name`."""
        self.update_set(name, filters=self._require_analysis(name).get_set(name).filters.merge_settings(**settings))

    def rename_set(self, name: str, new_name: str) -> None:
        """Rename the set `name`, also where it is a source or a parent. It retains its kinds and tracking."""
        object_sets = [
            object_set.replace_fields(
                **{field: new_name for field in ("name", "source", "parent") if getattr(object_set, field) == name}
            )
            for object_set in self._require_analysis(name).object_sets
        ]
        if new_name != name:
            self._replace_sets(object_sets)
            self._move_references(name, new_name)

    def remove_set(self, name: str) -> None:
        """Remove the set `name` with its layers and clicks. Its children are left without a parent."""
        remaining_sets = []
        for object_set in self._require_analysis(name).object_sets:
            if object_set.source == name:
                raise InputError(f"“{name}” is the source of “{object_set.name}”: change or remove that set first.")
            if object_set.name != name:
                remaining_sets.append(
                    object_set.replace_fields(parent=None) if object_set.parent == name else object_set
                )
        self._replace_sets(remaining_sets)
        self._move_references(name, None)

    def _replace_sets(self, object_sets: list[ObjectSet]) -> None:
        fields = dict(self.project.object_settings.analysis or {}) | {"object_sets": object_sets}
        self.project.update_object_settings(analysis=Analysis(**fields) if object_sets else None)

    def _move_references(self, name: str, new_name: str | None) -> None:
        """Move the kinds and the tracking of the set `name` to `new_name`, or discard them. Discard its results."""
        kinds = dict(self.project.object_settings.kinds)
        moved_kinds = kinds.pop(name, None)
        if new_name is not None and moved_kinds is not None:
            kinds[new_name] = moved_kinds
        tracking = self.project.object_settings.tracking
        if tracking is not None and tracking.objects == name:
            tracking = None if new_name is None else tracking.replace_fields(objects=new_name)
        self.project.update_object_settings(kinds=kinds, tracking=tracking)
        self.project.results.remove_results(name=name)

    def _list_sets(self) -> tuple[ObjectSet, ...]:
        analysis = self.project.object_settings.analysis
        return analysis.object_sets if analysis else ()

    def _require_analysis(self, name: str) -> Analysis:
        analysis = self.project.object_settings.analysis
        if analysis is None or name not in analysis.names:
            raise InputError(f"The project has no object set “{name}”.")
        return analysis
