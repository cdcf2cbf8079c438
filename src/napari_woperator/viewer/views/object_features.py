"""The `features` and colours of object layers, as views of the tables in the project model."""

from __future__ import annotations

from ..layers.colormaps import apply_value_colours
from ..model.project import ProjectModel
from ..model.results import Result, ResultKind
from .result_layers import ResultLayers


class ObjectFeatures:
    """Copies each table to `layer.features`, which is never read back.

    Attributes
    ----------
    colour_column : str or None
        The column whose values colour the objects. With None, each object id has its own colour.
    """

    def __init__(self, project: ProjectModel, result_layers: ResultLayers) -> None:
        self._project = project
        self._result_layers = result_layers
        self.colour_column: str | None = None
        project.results.table_changed.connect(self._show_table)

    def set_colour_column(self, column: str | None) -> None:
        """Colour all objects by `column` of their table, or by id if it is None."""
        self.colour_column = column
        for result in self._project.results.list_results(ResultKind.OBJECTS):
            self._colour_objects(result)
        self._project.notify_changed()

    def _show_table(self, result: Result) -> None:
        assert result.table is not None
        # napari finds the row of a label by the column named "index".
        features = {"index" if name == "object" else name: values for name, values in result.table.columns.items()}
        self._result_layers.get_layer(result).features = features
        if self.colour_column:
            self._colour_objects(result)

    def _colour_objects(self, result: Result) -> None:
        values_by_id = {}
        if result.table is not None and self.colour_column in result.table.columns:
            columns = result.table.columns
            values_by_id = dict(zip(columns["object"], columns[self.colour_column], strict=True))
        apply_value_colours(self._result_layers.get_layer(result), values_by_id)
