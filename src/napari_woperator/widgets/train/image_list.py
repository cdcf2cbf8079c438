"""The table of annotated images, with the labelled pixel count of each class."""

from __future__ import annotations

from qtpy.QtCore import QModelIndex

from napari_woperator.viewer.layers.image_adapter import ImageLayers
from napari_woperator.viewer.snapshot import Snapshot

from ..common.actions import ActionFactory
from ..common.layout import Column, set_visible
from ..common.table_view import TableView

_MAX_VISIBLE_ROW_COUNT = 4


class ImageList(Column):
    """A table in which a click activates an image. It is hidden unless an image other than the active one is listed."""

    def __init__(self, actions: ActionFactory) -> None:
        super().__init__()
        self._images: list[ImageLayers] = []
        self._columns: dict[str, list[str]] = {}
        self.table = TableView(height=0)
        self.table.setToolTip("The labelled pixels of each class. Click an image to activate it.")
        self.table.clicked.connect(self._on_row_clicked)
        self._activate_image = actions.wrap_callback(actions.session.brush.go_to, self.table)
        self.native.layout().addWidget(self.table)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """List the annotated images of `snapshot`, and select the active one."""
        self._images = [layers for layers in snapshot.images if layers in snapshot.pixel_counts_by_image]
        set_visible(self, any(layers != snapshot.active_layers for layers in self._images))
        columns = self._format_columns(snapshot)
        if columns != self._columns:
            self._columns = columns
            self.table.set_columns(columns)
            self.table.fit_height(_MAX_VISIBLE_ROW_COUNT)
        if snapshot.active_layers in self._images:
            self.table.selectRow(self._images.index(snapshot.active_layers))
        else:
            self.table.clearSelection()

    def _format_columns(self, snapshot: Snapshot) -> dict[str, list[str]]:
        columns = {"Image": [layers[0].name for layers in self._images]}
        pixel_counts = [snapshot.pixel_counts_by_image[layers] for layers in self._images]
        for class_id, name in snapshot.class_table.names.items():
            header = f"{name} ({class_id})" if name in columns else name
            columns[header] = [f"{counts.get(class_id, 0):,}" for counts in pixel_counts]
        return columns

    def _on_row_clicked(self, index: QModelIndex) -> None:
        self._activate_image(self._images[index.row()])
