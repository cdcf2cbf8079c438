"""Controls for adding images, and for opening, saving and packing the project."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QFileDialog

from napari_woperator import io
from napari_woperator.io.formats.registry import find_enclosing_store
from napari_woperator.viewer import files
from napari_woperator.viewer.snapshot import ProjectSnapshot

from ..common.layout import Column, Row, create_text_label, set_visible
from ..common.panel import Panel
from .notices import IMAGE_FILE_FILTER, NoticeList
from .scene_selector import SceneSelector

_PROJECT_FILE_FILTER = f"Projects (*{io.PROJECT_SUFFIX})"
_SMALL_BUTTON_WIDTH = 56
_SAVE_AS_BUTTON_WIDTH = 72


class ProjectBar(Column):
    """The project's buttons and save status, above the scene selector and the notices."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._session = panel.session
        self._project_path: Path | None = None
        create_button = panel.actions.create_button
        self.add_images_button = create_button(
            "Add images…",
            "Open files with their axes, channels and pixel size. For a zarr store, choose any file in it.",
            self._add_images,
        )
        self.open_button = create_button(
            "Open project…", "Replace the current project with a saved one.", self._open_project
        )
        self.save_button = create_button("Save project…", "Save the strokes, classes and settings.", self._save_project)
        self.save_as_button = create_button(
            "Save as…", "Save the project under another name.", self._save_project_as, width=_SAVE_AS_BUTTON_WIDTH
        )
        self.summary_label = create_text_label()
        self.new_button = create_button(
            "New",
            "Close this project. Unsaved strokes can be restored.",
            partial(files.new_project, self._session),
            width=_SMALL_BUTTON_WIDTH,
        )
        self.pack_button = create_button(
            "Pack…",
            "Make a zip file of the project, its images and the operator, for a colleague.",
            self._pack_project,
            width=_SMALL_BUTTON_WIDTH,
        )
        self.scene_selector = SceneSelector(panel.actions)
        self.notices = NoticeList(panel)
        super().__init__(
            Row(self.add_images_button, self.open_button, self.save_button),
            Row(self.summary_label, self.save_as_button, self.new_button, self.pack_button),
            self.scene_selector,
            self.notices,
        )

    def show_project(self, project: ProjectSnapshot) -> None:
        """Display the save status and the notices of `project`."""
        self._project_path = project.path
        name = project.path.name if project.path else ""
        if project.is_unsaved:
            self.summary_label.value = f"● Unsaved: {name}" if name else "● Unsaved strokes"
        else:
            self.summary_label.value = f"{name} is saved" if name else "No project yet"
        has_project = project.is_unsaved or bool(name)
        self.save_button.text = "Save project" if name else "Save project…"
        set_visible(self.save_as_button, bool(name))
        self.pack_button.enabled = has_project
        self.notices.show_project(project)

    def _add_images(self) -> None:
        paths, _ = QFileDialog.getOpenFileNames(self.native, "Add images", "", IMAGE_FILE_FILTER)
        if paths:
            self.scene_selector.open_paths([find_enclosing_store(Path(path)) for path in paths])

    def _open_project(self) -> None:
        self._panel.show_open_dialog("Open project", _PROJECT_FILE_FILTER, partial(files.open_project, self._session))

    def _save_project(self) -> None:
        if self._project_path is None:
            self._save_project_as()
        else:
            files.save_project(self._session, self._project_path)

    def _save_project_as(self) -> None:
        save = partial(files.save_project, self._session)
        self._panel.show_save_dialog("Save project", self._suggest_path(io.PROJECT_SUFFIX), _PROJECT_FILE_FILTER, save)

    def _pack_project(self) -> None:
        pack = partial(files.pack_project, self._session)
        self._panel.show_save_dialog("Pack project", self._suggest_path(".zip"), "Zip files (*.zip)", pack)

    def _suggest_path(self, suffix: str) -> str:
        if self._project_path is None:
            return f"strokes{suffix}"
        return str(self._project_path.with_suffix(suffix))
