"""Selecting which scenes of some files to open, and whether several files form one image."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import compress
from pathlib import Path

from napari_woperator import io
from napari_woperator.io.discovery import Listing
from napari_woperator.io.grouping import has_channel_names, has_sequence_names
from napari_woperator.viewer import files
from napari_woperator.viewer.scheduling.task_runner import TaskKind

from ..common.actions import ActionFactory
from ..common.controls import CheckList, create_pattern_field
from ..common.layout import Column, Row, create_form_row, create_text_label, set_visible, wrap_qt_widget

_MAX_PRESELECTED_COUNT = 8
"""If there are more images, only the first is checked initially, because a few are sufficient for training."""


class SceneSelector(Column):
    """A checklist of the images in the files passed to `open_paths`. It is hidden until the user has to choose."""

    def __init__(self, actions: ActionFactory) -> None:
        self._session = actions.session
        self._paths: list[Path] = []
        self._sources: list[io.ImageSource] = []
        self.message_label = create_text_label()
        self.pattern_field = create_pattern_field()
        self.pattern_field.native.textEdited.connect(lambda: self._list_images(can_skip_selection=False))
        self._pattern_row = create_form_row("Group files", self.pattern_field)
        self.image_list = CheckList("Tick the images to add.", max_visible_count=_MAX_PRESELECTED_COUNT)
        self.toggle_all_button = actions.create_button("All / none", "Tick all of them, or none.", self._toggle_all)
        self.add_button = actions.create_button("Add", "Add the ticked images.", self._open_checked_images)
        self.cancel_button = actions.create_button("Cancel", "Add none of them.", partial(set_visible, self, False))
        super().__init__(
            self.message_label,
            wrap_qt_widget(self.image_list),
            self._pattern_row,
            Row(self.toggle_all_button, self.add_button, self.cancel_button),
        )
        set_visible(self, False)

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Open the images in `paths`. If a file has scenes, or the files may form a group, the user selects first."""
        self._paths = list(paths)
        self.pattern_field.value = ""
        set_visible(self._pattern_row, len(paths) > 1)
        may_form_group = has_sequence_names(self._paths) or has_channel_names(self._paths)
        self._list_images(can_skip_selection=not may_form_group)

    def _list_images(self, can_skip_selection: bool) -> None:
        pattern = self.pattern_field.value.strip()
        on_listed = partial(self._show_listing, can_skip_selection)
        self._session.image_files.list_images(TaskKind.LIST_FILES, self._paths, pattern, on_listed)

    def _show_listing(self, can_skip_selection: bool, listing: Listing | str) -> None:
        """Display `listing`, which is an error message if it is a string."""
        self._sources = [] if isinstance(listing, str) else listing.sources
        if can_skip_selection and self._sources and not any(source.scene_name for source in self._sources):
            set_visible(self, False)
            files.open_images(self._session, self._sources)
            return
        image_count = len(self._sources)
        self.message_label.value = listing if isinstance(listing, str) else _format_question(image_count)
        self.image_list.set_items(
            (_describe_source(source), index == 0 or image_count <= _MAX_PRESELECTED_COUNT)
            for index, source in enumerate(self._sources)
        )
        set_visible(self, True)

    def _toggle_all(self) -> None:
        self.image_list.set_all_checked(not all(self.image_list.get_check_states()))

    def _open_checked_images(self) -> None:
        files.open_images(self._session, list(compress(self._sources, self.image_list.get_check_states())))
        set_visible(self, False)


def _format_question(image_count: int) -> str:
    if image_count > 1:
        return f"Which of these {image_count} images?"
    return "Add this image?" if image_count else "No image matches."


def _describe_source(source: io.ImageSource) -> str:
    if source.stacked or source.problem:
        return f"{source.name}: {source.summary}"
    return source.name
