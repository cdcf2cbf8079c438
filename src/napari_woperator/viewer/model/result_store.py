"""The results of all images, and the rule that decides whether one is outdated."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from napari.layers import Image
from psygnal import Signal

from napari_woperator.compute import ClassTable
from napari_woperator.compute.data import Box, contains_box

from ..layers.image_adapter import LayerImage
from ..layers.image_registry import ImageRegistry
from .requests import ObjectSet, OperatorOrigin, ResultRequest
from .results import CLASS_KINDS, ObjectTable, Result, ResultData, ResultKey, ResultKind


class ResultStore:
    """One result per `ResultKey`, and any number of results that belong to the user.

    A result that the user has edited is never overwritten or removed: it is transferred to the user instead.

    Parameters
    ----------
    images : ImageRegistry
    is_current_set : callable
        Returns whether an `ObjectSet` agrees with the current filters and analysis.
    """

    added = Signal(Result)
    updated = Signal(Result)
    """The result has new data."""
    removed = Signal(Result)
    transferred = Signal(Result)
    """The result now belongs to the user."""
    table_changed = Signal(Result)

    def __init__(self, images: ImageRegistry, is_current_set: Callable[[ObjectSet], bool]) -> None:
        self._images = images
        self._is_current_set = is_current_set
        self._results: list[Result] = []

    def __iter__(self) -> Iterator[Result]:
        """Iterate over all results, including dismissed ones, from the least recently computed."""
        return iter(self._results.copy())

    def list_results(self, *kinds: ResultKind, image_layer: Image | None = None) -> list[Result]:
        """Return the results that are not dismissed: all, or those of `kinds`, or those of `image_layer`."""
        return [
            result
            for result in self._results
            if not result.is_dismissed
            and (not kinds or result.kind in kinds)
            and (image_layer is None or result.key.image_layer is image_layer)
        ]

    def find_result(self, key: ResultKey) -> Result | None:
        """Return the result of `key`, or None if there is none or it is dismissed."""
        result = self._find_latest(key)
        return result if result is not None and not result.is_dismissed else None

    def is_computed(self, kind: ResultKind, request: ResultRequest, box: Box, name: str | None = None) -> bool:
        """Return whether a result of `request` covers `box`, even if it is dismissed. `name` is of an object set."""
        result = self._find_latest(ResultKey(request.image.layer, kind, name))
        return result is not None and result.request == request and contains_box(result.computed_box, box)

    def is_outdated(self, result: Result, expected_origin: OperatorOrigin) -> bool:
        """Return whether any input of `result` has changed. Current results come from `expected_origin`."""
        if result.is_user_owned:
            return False
        object_set = result.data.object_set
        if object_set is not None and not self._is_current_set(object_set):
            return True
        source = result.data.source
        if source is not None and source.result in self._results:
            if source.result.content_key != source.content_key or self.is_outdated(source.result, expected_origin):
                return True
        elif not result.is_archived and result.request.origin != expected_origin:
            return True
        image = result.request.image
        return self.get_current_image(result) != image or self._images.find_image(image.layers) is None

    def get_current_image(self, result: Result) -> LayerImage:
        """Return the image of `result` as it is now, or as it was if it has been closed or has another shape."""
        original_image = result.request.image
        image = self._images.find_image(original_image.layers)
        if image is None or image.grid.shape != original_image.grid.shape:
            return original_image
        return image

    def store_result(self, data: ResultData) -> Result | None:
        """Add or update the result of `data.key`. Return None if its image has been closed or given other data."""
        image = data.request.image
        if self._images.find_image(image.layers) is None or image.has_replaced_data():
            return None
        result = self._find_latest(data.key)
        if result is not None:
            result.invalidate_content_key()
            if not (result.is_edited or result.is_dismissed):
                result.set_data(data)
                self._results.remove(result)
                self._results.append(result)
                self.updated.emit(result)
                return result
            self._remove_result(result)
        result = Result(data)
        self._results.append(result)
        self.added.emit(result)
        return result

    def store_table(self, result: Result, table: ObjectTable) -> None:
        """Set the measurements of the object set `result`."""
        result.table = table
        self.table_changed.emit(result)

    def remove_results(
        self, kind: ResultKind | None = None, image_layer: Image | None = None, name: str | None = None
    ) -> None:
        """Remove the results that match all arguments that are not None. Edited ones are transferred to the user."""
        for result in self:
            key = result.key
            is_match = kind in (None, key.kind) and image_layer in (None, key.image_layer) and name in (None, key.name)
            if is_match and not result.is_user_owned:
                self._remove_result(result)

    def discard_dismissed(self, only_of_closed_images: bool = False) -> None:
        """Remove the results whose layers the user has deleted, so that they can be computed again."""
        for result in self:
            if result.is_dismissed and not (
                only_of_closed_images and result.key.image_layer in self._images.open_layers
            ):
                self._discard_result(result)

    def transfer_outdated_edits(self, expected_origin: OperatorOrigin, pending_layer: Image | None) -> None:
        """Transfer edited, outdated results to the user, except those of the image `pending_layer`."""
        for result in self.list_results():
            if result.key.image_layer is pending_layer:
                continue
            if result.has_labels and self.is_outdated(result, expected_origin) and result.is_edited:
                self._transfer_result(result)

    def archive_current(self, expected_origin: OperatorOrigin) -> None:
        """Make the current results independent of the strokes, because another project begins."""
        for result in self._results:
            if not self.is_outdated(result, expected_origin):
                result.is_archived = True

    def list_active_segmentations(self) -> list[Result]:
        """Return the segmentations and previews that follow the class names and colours of the current operator."""
        return [
            result for result in self.list_results(*CLASS_KINDS) if not (result.is_user_owned or result.is_archived)
        ]

    def set_class_table(self, class_table: ClassTable) -> None:
        """Give the active segmentations the names and colours of `class_table`."""
        for result in self.list_active_segmentations():
            result.class_table = class_table

    def invalidate_content_keys(self) -> None:
        """Check all labels for edits again when they are next compared."""
        for result in self._results:
            result.invalidate_content_key()

    def _find_latest(self, key: ResultKey) -> Result | None:
        return next((result for result in self._results if result.key == key and not result.is_user_owned), None)

    def _remove_result(self, result: Result) -> None:
        result.invalidate_content_key()
        if result.is_edited and not result.is_dismissed:
            self._transfer_result(result)
        else:
            self._discard_result(result)

    def _transfer_result(self, result: Result) -> None:
        result.is_user_owned = True
        self.transferred.emit(result)

    def _discard_result(self, result: Result) -> None:
        # Closing the layer of one result re-enters `discard_dismissed`, which may have removed this one already.
        if result in self._results:
            self._results.remove(result)
            self.removed.emit(result)
