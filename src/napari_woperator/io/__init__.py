"""Image files as arrays with axes and calibration, projects, and batches. Imports neither napari nor Qt."""

from .batch.outcome import Outcome
from .batch.planner import BatchOptions, plan_batch
from .batch.plate_map import read_plate_map
from .batch.runner import Outcomes, batch_script, run_batch
from .discovery import list_images
from .evaluation import evaluate_file
from .labels import LabelImage, read_labels
from .project.contents import PROJECT_SUFFIX, Project, ProjectEntry
from .project.loading import adopt_image, find_images, load_project, locate_image
from .project.saving import pack_project, save_project
from .reading import read_image, read_image_for_operator, read_images
from .source import AmbiguousAxesError, ImageSource
from .tables import write_table
from .track_export import write_ctc, write_geff
from .training_data import read_examples
from .writing import write_labels

__all__ = [
    "PROJECT_SUFFIX",
    "AmbiguousAxesError",
    "BatchOptions",
    "ImageSource",
    "LabelImage",
    "Outcome",
    "Outcomes",
    "Project",
    "ProjectEntry",
    "adopt_image",
    "batch_script",
    "evaluate_file",
    "find_images",
    "list_images",
    "load_project",
    "locate_image",
    "pack_project",
    "plan_batch",
    "read_examples",
    "read_image",
    "read_image_for_operator",
    "read_images",
    "read_labels",
    "read_plate_map",
    "run_batch",
    "save_project",
    "write_ctc",
    "write_geff",
    "write_labels",
    "write_table",
]
