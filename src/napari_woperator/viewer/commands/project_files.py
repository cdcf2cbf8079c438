"""Saving, opening and restoring projects, and resolving their missing images."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from napari.layers import Image

from napari_woperator import io
from napari_woperator.compute import InputError, SparseLabels
from napari_woperator.compute.runtime import ProgressCallback
from napari_woperator.io.formats.registry import find_enclosing_store
from napari_woperator.io.project.recovery import RecoveryDirectory, UnsavedProject
from napari_woperator.io.validation.validation_set import ValidationSet

from ..controllers.autosave import Autosave
from ..controllers.command_queue import CommandQueue
from ..controllers.navigation import Navigation
from ..controllers.painting import Brush
from ..controllers.project_lifecycle import ProjectLifecycle
from ..controllers.training_set import TrainingSet
from ..layers.factory import create_image_layers
from ..layers.image_registry import ImageRegistry
from ..layers.styles import apply_styles
from ..model.annotations import Annotation, TrainingImage
from ..model.project import ProjectModel
from ..model.requests import SaveRequest
from ..scheduling.task_runner import Callback, TaskKind, TaskRunner
from ..views.annotation_layers import AnnotationLayers
from .saving import FileWriter, PathLike, add_file_name_to_errors

_OPEN_TITLE = "Opening the project"


@dataclass(frozen=True)
class _LoadedEntry:
    """A project entry with its layers and strokes. It has neither if its image is missing."""

    entry: io.ProjectEntry
    layers: list[Image]
    strokes: SparseLabels | None


@dataclass(frozen=True, eq=False)
class ProjectFiles:
    """The commands on project files. Available as `Session.project_files`."""

    tasks: TaskRunner
    queue: CommandQueue
    writer: FileWriter
    images: ImageRegistry
    project: ProjectModel
    annotation_layers: AnnotationLayers
    training_set: TrainingSet
    navigation: Navigation
    brush: Brush
    autosave: Autosave
    lifecycle: ProjectLifecycle

    def save_project(self, path: PathLike) -> None:
        """Write the project file `path`."""
        self._write_project(path, io.save_project, partial(self._mark_saved, path))

    def pack_project(self, path: PathLike) -> None:
        """Write the project, its images and any current operator to the zip file `path`."""

        def start_packing() -> None:
            project = self.project
            has_operator = project.operator is not None and not project.is_outdated
            operator = project.require_operator_with_analysis() if has_operator else None
            self._write_project(path, partial(io.pack_project, operator=operator))

        self.queue.run_when_current(TaskKind.SAVE, "Packing the project", start_packing, Path(path))

    def open_project(self, path: PathLike) -> None:
        """Replace the project with the one in `path`."""
        self._load_project(path, lambda: self._mark_saved(path, self.project.save_request))

    def close_project(self) -> None:
        """Replace the project with an empty one."""
        close = self.lifecycle.close_project
        self.queue.run_after_read(TaskKind.OPEN_PROJECT, "", close, blocking_kinds=[TaskKind.SAVE])

    def restore_project(self, unsaved_project: UnsavedProject) -> None:
        """Replace the project with the recovery copy `unsaved_project`."""
        self.autosave.refresh_recoverable_projects()
        directory = RecoveryDirectory.acquire(unsaved_project)
        self._load_project(directory.path, partial(self.autosave.adopt_directory, directory))

    def discard_project(self, unsaved_project: UnsavedProject) -> None:
        """Delete the recovery copy `unsaved_project`."""
        self.autosave.refresh_recoverable_projects()
        RecoveryDirectory.acquire(unsaved_project).discard()

    def locate_image(self, entry: io.ProjectEntry, path: PathLike) -> None:
        """Read the missing image of `entry` from `path`, and search its directory for the other missing images."""
        missing_entries = self.project.missing_entries

        def search_images() -> list[io.ProjectEntry]:
            image_path = find_enclosing_store(Path(path))
            entries = [io.locate_image(other, image_path) if other is entry else other for other in missing_entries]
            return io.find_images(entries, image_path.parent)

        self._resolve_entries(missing_entries, search_images)

    def adopt_image(self, entry: io.ProjectEntry) -> None:
        """Use the strokes of `entry` on its image, although that has changed since they were painted."""
        self._resolve_entries([entry], lambda: [io.adopt_image(entry)])

    def reopen_image(self, training_image: TrainingImage) -> None:
        """Return a closed image and its strokes to the viewer, and go to it."""
        self.training_set.reopen_image(training_image)
        self.brush.go_to(training_image.image.layers)

    def remove_strokes(self, owner: TrainingImage | io.ProjectEntry) -> None:
        """Remove the strokes of a closed image or a missing entry from the project."""
        if isinstance(owner, TrainingImage):
            self.training_set.remove_image(owner)
        else:
            self.project.remove_missing_entry(owner)

    def _mark_saved(self, path: PathLike, request: SaveRequest) -> None:
        self.project.mark_saved(Path(path), request)
        self.annotation_layers.unbind_deleted_layers()

    def _write_project(
        self,
        path: PathLike,
        write: Callable[[PathLike, io.Project], list[str]],
        on_written: Callable[[SaveRequest], None] | None = None,
    ) -> None:
        """Call `write`, which returns a description of each image that it could not store."""

        def finish_write(request: SaveRequest, omitted_images: list[str]) -> str:
            if on_written is not None:
                on_written(request)
            return self._format_warnings(omitted_images)

        def start_write() -> None:
            with add_file_name_to_errors(path):
                request = self.project.save_request
                if request.is_empty:
                    raise InputError("There is nothing to save yet: choose an image and paint on it.")
            self.writer.write_file(path, partial(write, path, request.create_project()), partial(finish_write, request))

        self.queue.run_after_read(TaskKind.SAVE, "", start_write, Path(path))

    def _format_warnings(self, omitted_images: Sequence[str]) -> str:
        warnings = []
        for training_image in self.project.open_images:
            layer = self.annotation_layers.get_layer(training_image)
            if training_image.alignment_error and layer is not None:
                warnings.append(f"“{layer.name}” does not lie on its image, which keeps the strokes that last did.")
        warnings += [f"It has the strokes, but not the image, of {description}." for description in omitted_images]
        return " ".join(warnings)

    def _load_project(self, path: PathLike, on_loaded: Callback) -> None:
        """Read `path`, close the current project, install the new one, and call `on_loaded`."""

        def read_project(_progress: ProgressCallback) -> tuple[io.Project, list[_LoadedEntry]]:
            stored = io.load_project(path)
            return stored, [_load_entry(entry) for entry in stored.entries]

        def install_project(stored: io.Project, entries: list[_LoadedEntry]) -> None:
            self.project.set_class_table(stored.class_table.drop_class(0))
            self.project.update_settings(method=stored.method, zero_is_class=stored.zero_is_class, seed=stored.seed)
            self.project.set_object_settings(stored.object_settings)
            self.project.set_validation_set(stored.validation_set or ValidationSet())
            self.project.set_batch_validation_sets(stored.batch_validation_sets)
            self._add_entries(entries)
            on_loaded()

        def replace_project(contents: tuple[io.Project, list[_LoadedEntry]]) -> None:
            close = partial(self.lifecycle.close_project, partial(install_project, *contents))
            self.queue.run_after_read(TaskKind.OPEN_PROJECT, _OPEN_TITLE, close, blocking_kinds=[TaskKind.SAVE])

        start_reading = partial(self.tasks.start, TaskKind.OPEN_PROJECT, _OPEN_TITLE, read_project, replace_project)
        self.tasks.defer_action(TaskKind.OPEN_PROJECT, _OPEN_TITLE, start_reading, blocking_kinds=[TaskKind.SAVE])

    def _resolve_entries(
        self, missing_entries: Sequence[io.ProjectEntry], resolve: Callable[[], list[io.ProjectEntry]]
    ) -> None:
        """Replace `missing_entries` with the corresponding entries that `resolve` returns in a worker."""

        def load_entries(_progress: ProgressCallback) -> list[_LoadedEntry]:
            return [_load_entry(entry) for entry in resolve()]

        def replace_entries(loaded_entries: list[_LoadedEntry]) -> None:
            replacements = []
            for entry, loaded_entry in zip(missing_entries, loaded_entries, strict=True):
                if entry in self.project.missing_entries:  # The user may have removed it meanwhile.
                    self.project.remove_missing_entry(entry)
                    replacements.append(loaded_entry)
            self._add_entries(replacements)

        self.tasks.start(TaskKind.FIND_IMAGE, "Checking the image", load_entries, replace_entries)

    def _add_entries(self, loaded_entries: Sequence[_LoadedEntry]) -> None:
        """Add `loaded_entries` to the project, and go to the first that has an image."""
        layer_groups = [loaded.layers for loaded in loaded_entries if loaded.layers]
        self.navigation.add_images(layer_groups)
        for loaded in loaded_entries:
            if loaded.strokes is None:
                self.project.add_missing_entry(loaded.entry)
            else:
                image = self.images.get_image(tuple(loaded.layers))
                training_image = self.training_set.add_image(Annotation(image, loaded.strokes, loaded.entry.objects))
                self.project.set_track_corrections(training_image, loaded.entry.track_corrections)
        if layer_groups:
            self.brush.go_to(layer_groups[0])


def _load_entry(entry: io.ProjectEntry) -> _LoadedEntry:
    if entry.image is None:
        return _LoadedEntry(entry, [], None)
    layers = create_image_layers(entry.image, entry.name, entry.source)
    apply_styles(layers, entry.styles)
    return _LoadedEntry(entry, layers, SparseLabels.of(entry.strokes))
