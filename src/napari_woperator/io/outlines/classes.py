"""The class names and colours of exported outlines. This module imports neither shapely nor roifile."""

from collections.abc import Sequence
from typing import NamedTuple

from ...compute import ClassTable
from ...compute.data import get_default_colour

_NO_KIND_ID = 0


class OutlineClasses(NamedTuple):
    """The classes of the outlines of one object set.

    Attributes
    ----------
    class_table : ClassTable
        Contains `default_id`, and every nonzero `kind_id` of the objects.
    default_id : int
        The class of the objects that have no kind.
    """

    class_table: ClassTable
    default_id: int


def select_outline_classes(
    set_name: str, analysis_names: Sequence[str], kind_table: ClassTable, pixel_table: ClassTable, class_id: int | None
) -> OutlineClasses:
    """Classify outlines by their kind, or else by their set. Outside an analysis, a pixel class replaces the set.

    Parameters
    ----------
    set_name : str
    analysis_names : sequence of str
        The names of the sets of the analysis, whose order determines their colours. Empty without an analysis.
    kind_table : ClassTable
        The kinds of the set's objects. Empty if the set has no classifier.
    pixel_table : ClassTable
        The classes of the segmentation.
    class_id : int or None
        The id in `pixel_table` that the objects were split from, or None if they have another source.
    """
    is_in_analysis = set_name in analysis_names
    if class_id is not None and not is_in_analysis and not kind_table.ids:
        return OutlineClasses(pixel_table, class_id)
    set_index = analysis_names.index(set_name) if is_in_analysis else len(analysis_names)
    set_table = ClassTable({_NO_KIND_ID: set_name}, {_NO_KIND_ID: get_default_colour(1 + set_index)})
    return OutlineClasses(kind_table.merge_classes(set_table), _NO_KIND_ID)
