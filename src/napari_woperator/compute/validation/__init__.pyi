from .estimation import estimate_from_predictions as estimate_from_predictions
from .estimation import read_predictions as read_predictions
from .intervals import format_interval as format_interval
from .pixel_access import read_labels as read_labels
