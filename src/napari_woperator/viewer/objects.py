"""Finding and measuring objects in a viewer. This is part of the scripting interface."""

from __future__ import annotations

from napari.layers import Labels

from .model.requests import DEFAULT_OBJECT_SET
from .session import Session

__all__ = ["find_objects", "go_to_object"]


def find_objects(
    session: Session, layer: Labels, label: int, *, min_size: float | None = None, split: bool | None = None
) -> None:
    """Add or update the objects layer of a segmentation, in the background.

    The `features` of that layer are a copy of the measurements. From now on, the objects of the active image are found
    again for every new operator.

    Parameters
    ----------
    session : Session
    layer : Labels
        A complete, current segmentation layer.
    label : int
        The class id of the objects.
    min_size : float, optional
        Sets the minimum size in the filters of the class: in µm² or µm³ if the operator has a pixel size, and
        otherwise in pixels.
    split : bool, optional
        Sets whether touching objects of the class are split.
    """
    settings = {name: value for name, value in {"min_size": min_size, "split": split}.items() if value is not None}
    session.object_finder.find_objects(layer, label, DEFAULT_OBJECT_SET, **settings)


def go_to_object(session: Session, layer: Labels, row: int) -> None:
    """Centre the view on the object at index `row` in the table of the objects `layer`."""
    session.object_finder.show_object(layer, row)
