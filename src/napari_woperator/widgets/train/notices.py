"""Notices about strokes that need a decision: unsaved in an earlier viewer, or on a missing or closed image."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from magicgui.widgets import PushButton
from qtpy.QtWidgets import QMessageBox

from napari_woperator import io
from napari_woperator.io.formats.registry import FORMATS
from napari_woperator.viewer.snapshot import ProjectSnapshot

from ..common.controls import Dropdown
from ..common.layout import Column, Row, create_text_label, set_visible
from ..common.panel import Panel

if TYPE_CHECKING:
    from napari_woperator.io.project.recovery import UnsavedProject
    from napari_woperator.viewer.model.annotations import TrainingImage

_IMAGE_PATTERNS = [f"*{suffix}" for image_format in FORMATS for suffix in image_format.suffixes]
IMAGE_FILE_FILTER = f"Images ({' '.join(_IMAGE_PATTERNS)} zarr.json .zattrs);;All files (*)"

_MAX_NOTICE_COUNT = 3
"""Maximum number of notices about missing images, and about closed ones. Further ones appear as these are resolved."""
_MAX_IMAGE_NAME_COUNT = 2
_REMOVE_QUESTION = "Remove these strokes from the project?"


class Notice(Column):
    """A message above a row of buttons, which the attribute `buttons` indexes by their text."""

    def __init__(self, message: str, *buttons: PushButton) -> None:
        self.message_label = create_text_label(message)
        self.buttons = {button.text: button for button in buttons}
        super().__init__(self.message_label, Row(*buttons))


class NoticeList(Column):
    """A container of the current notices. It is hidden while it is empty."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._session = panel.session
        self._actions = panel.actions
        self._content_key: object = None
        super().__init__()

    def show_project(self, project: ProjectSnapshot) -> None:
        """Rebuild the notices if their subjects in `project` have changed."""
        content_key = (project.recoverable, project.missing_entries, project.closed_images)
        if content_key == self._content_key:
            return
        self._content_key = content_key
        self.clear()
        if project.recoverable:
            self.append(self._create_recovery_notice(project.recoverable))
        self.extend(map(self._create_missing_image_notice, project.missing_entries[:_MAX_NOTICE_COUNT]))
        self.extend(map(self._create_closed_image_notice, project.closed_images[::-1][:_MAX_NOTICE_COUNT]))
        set_visible(self, len(self) > 0)

    def _create_recovery_notice(self, recoverable: Sequence[UnsavedProject]) -> Notice:
        """Return one notice for all of `recoverable`. If there are several, a dropdown selects among them."""
        dropdown = Dropdown("The unsaved projects, newest first.")
        dropdown.set_items([(_describe_unsaved_project(unsaved), unsaved) for unsaved in recoverable], recoverable[0])
        project_files = self._session.project_files
        notice = Notice(
            f"Unsaved strokes from {_describe_unsaved_project(recoverable[0])}.",
            self._actions.create_button(
                "Restore",
                "Replace the current project with these strokes.",
                lambda: project_files.restore_project(dropdown.selected_value),
            ),
            self._create_confirming_button(
                "Discard",
                "Delete these unsaved strokes permanently?",
                lambda: project_files.discard_project(dropdown.selected_value),
            ),
        )
        if len(recoverable) > 1:
            notice.message_label.value = f"{len(recoverable)} projects have unsaved strokes:"
            notice.insert(1, dropdown)
        return notice

    def _create_missing_image_notice(self, entry: io.ProjectEntry) -> Notice:
        create_button = self._actions.create_button
        buttons = []
        if entry.strokes is not None:
            locate = partial(self._session.project_files.locate_image, entry)
            show_dialog = partial(self._panel.show_open_dialog, "Locate the image", IMAGE_FILE_FILTER, locate)
            buttons.append(create_button("Locate…", "Select the image's new path.", show_dialog))
        if entry.is_changed:
            adopt = partial(self._session.project_files.adopt_image, entry)
            buttons.append(create_button("Use it anyway", "Put the strokes on the image as it is now.", adopt))
        remove = partial(self._session.project_files.remove_strokes, entry)
        buttons.append(self._create_confirming_button("Remove", _REMOVE_QUESTION, remove))
        return Notice(f"{entry.error_message}.", *buttons)

    def _create_closed_image_notice(self, image: TrainingImage) -> Notice:
        reopen = partial(self._session.project_files.reopen_image, image)
        remove = partial(self._session.project_files.remove_strokes, image)
        if not image.has_strokes:
            return Notice(
                f"“{image.name}” is closed. Its track corrections stay in the project.",
                self._actions.create_button("Reopen", "Reopen the movie.", reopen),
                self._create_confirming_button("Remove", "Remove these track corrections from the project?", remove),
            )
        return Notice(
            f"“{image.name}” is closed. Its strokes stay in the project, but are not trained on.",
            self._actions.create_button("Reopen", "Reopen the image, and train on it again.", reopen),
            self._create_confirming_button("Remove", _REMOVE_QUESTION, remove),
        )

    def _create_confirming_button(self, text: str, question: str, action: Callable[[], object]) -> PushButton:
        """Return a button that calls `action` only if the user answers `question` with Yes."""

        def confirm_action() -> None:
            if QMessageBox.question(self.native, text, question) == QMessageBox.StandardButton.Yes:
                action()

        return self._actions.create_button(text, question.replace("?", "."), confirm_action)


def _describe_unsaved_project(unsaved: UnsavedProject) -> str:
    names = ", ".join(f"“{name}”" for name in unsaved.image_names[:_MAX_IMAGE_NAME_COUNT])
    omitted_count = len(unsaved.image_names) - _MAX_IMAGE_NAME_COUNT
    if omitted_count > 0:
        names += f" and {omitted_count} more"
    time = f"{unsaved.modification_time:%Y-%m-%d %H:%M:%S}"
    return f"{time}, on {names}" if names else time
