"""Which object sets a batch finds: those of the operator's analysis, or the one class of `BatchOptions.objects`."""

from ...compute import Analysis, ObjectFilters, ObjectSet, Operator
from .options import BatchOptions

CLASS_SET_NAME = "objects"
"""The name of the only set of `create_class_analysis`. Its files and tables have no set name."""


def get_stored_analysis(operator: Operator, options: BatchOptions) -> Analysis | None:
    """Return the analysis of `operator`, unless `options.objects` replaces it."""
    return operator.analysis if options.objects is None else None


def list_set_names(operator: Operator, options: BatchOptions) -> tuple[str, ...]:
    """Return the names of the sets of `get_stored_analysis`."""
    analysis = get_stored_analysis(operator, options)
    return analysis.names if analysis else ()


def create_class_analysis(operator: Operator, class_id: int) -> Analysis:
    """Return the analysis whose only set equals `operator.predict_objects(image, class_id)`."""
    filters = operator.filters.get(class_id, ObjectFilters())
    return Analysis(object_sets=(ObjectSet(name=CLASS_SET_NAME, classes=(class_id,), filters=filters),))
