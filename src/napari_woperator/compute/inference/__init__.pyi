from .dask_graph import get_diagnostics_array as get_diagnostics_array
from .diagnostics import compute_confidences as compute_confidences
from .diagnostics import format_warnings as format_warnings
from .object_pipeline import ObjectPipeline as ObjectPipeline
from .pixel_classifier import PixelClassifier as PixelClassifier
from .pixel_classifier import PredictionOptions as PredictionOptions
from .predictor import WarningCallback as WarningCallback
