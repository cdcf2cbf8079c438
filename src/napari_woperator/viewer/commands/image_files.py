"""Listing and opening image files and outline files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels

from napari_woperator import io
from napari_woperator.compute import InputError
from napari_woperator.compute.runtime import ProgressCallback
from napari_woperator.io.batch.planner import is_output_file
from napari_woperator.io.discovery import Listing

from ..controllers.navigation import Navigation
from ..controllers.painting import Brush
from ..geometry.outlines import read_outline_layers
from ..layers.factory import read_layers
from ..layers.image_registry import ImageRegistry
from ..model.project import ProjectModel
from ..scheduling.task_runner import TaskKind, TaskRunner
from .saving import PathLike

_MAX_EAGER_BYTES = 2**30
"""Once one call has loaded this many bytes, its further images are opened lazily."""


@dataclass
class _ReadOutcome:
    images: list[list[Image]] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class ImageFiles:
    """The commands that read images and outlines. Available as `Session.image_files`."""

    viewer: ViewerModel
    tasks: TaskRunner
    images: ImageRegistry
    project: ProjectModel
    navigation: Navigation
    brush: Brush

    def open_images(self, images: Sequence[PathLike | io.ImageSource]) -> None:
        """Add `images` to the viewer, and go to the first."""
        read = partial(_read_images, images)
        self.tasks.start(TaskKind.OPEN_IMAGES, "Opening", read, self._add_images, subject=tuple(images))

    def list_images(
        self, kind: TaskKind, paths: Sequence[PathLike], pattern: str, on_listed: Callable[[Listing | str], object]
    ) -> None:
        """Find the images in the files or directories `paths`, grouped by `pattern` unless it is empty.

        `on_listed` receives the listing or an error message. Errors do not go to the status message, because the user
        may still be typing.
        """

        def create_listing(progress: ProgressCallback) -> Listing | str:
            try:
                return io.list_images(
                    paths, pattern=pattern or None, is_output_file=is_output_file, check_cancelled=partial(progress, 0)
                )
            except (InputError, OSError) as error:
                return str(error)

        self.tasks.start(kind, "Listing the images", create_listing, on_listed)

    def open_outlines(self, path: PathLike) -> None:
        """Add the outlines in `path` as Labels layers, on the active or default image if there is one."""
        layers = self.project.active_layers or self.navigation.get_default_layers()
        image = self.images.get_image(layers) if layers else None
        visible_box = image.grid.get_visible_box(self.viewer) if image else None
        class_table = self.project.class_table

        def read_outlines(_progress: ProgressCallback) -> list[Labels]:
            return read_outline_layers(Path(path), image, visible_box, class_table)

        self.tasks.start(TaskKind.OPEN_IMAGES, "Opening", read_outlines, self.viewer.layers.extend, subject=path)

    def _add_images(self, outcome: _ReadOutcome) -> None:
        self.navigation.add_images(outcome.images)
        if outcome.images:
            self.brush.go_to(outcome.images[0])
        if outcome.errors:
            message = str(outcome.errors[0])
            if len(outcome.errors) > 1:
                message += f" {len(outcome.errors) - 1} more could not be opened."
            raise InputError(message)


def _read_images(images: Sequence[PathLike | io.ImageSource], progress: ProgressCallback) -> _ReadOutcome:
    sources = [image for image in images if isinstance(image, io.ImageSource)]
    paths = [image for image in images if not isinstance(image, io.ImageSource)]
    sources += io.list_images(paths, check_cancelled=partial(progress, 0)).sources
    outcome = _ReadOutcome()
    loaded_bytes = 0
    for index, source in enumerate(sources):
        progress(index / len(sources))
        try:
            layers = read_layers(source, lazy=loaded_bytes > _MAX_EAGER_BYTES)
        except (InputError, OSError) as error:
            outcome.errors.append(error)
        else:
            outcome.images.append(layers)
            loaded_bytes += sum(layer.data.nbytes for layer in layers if isinstance(layer.data, np.ndarray))
    return outcome
