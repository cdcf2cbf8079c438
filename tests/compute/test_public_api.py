"""Snapshots of the public names of `compute`. A change to one of these lists is a change to the API."""

import subprocess
import sys
from typing import get_args

import pytest

from napari_woperator import compute
from napari_woperator.compute.models.base import Model
from napari_woperator.compute.registry import METHOD_SPECS

PACKAGE_NAMES = """
Analysis AnalysisResult Array Cache Cancelled ClassTable EntropyCurve Evaluation Explanation FractionEstimate Image
InputError MAX_CHANNELS MAX_CLASSES MAX_ID
METHODS Method Multiscale ObjectClassifier ObjectFilters ObjectSet Operator OperatorFileError PlateLayout
Point SingleWindow SparseLabels ThresholdClassifier TooFewClassesError TrackCorrection TrackingSettings Tracks
TrainingDecisions TwoLevel ValidationSample Window WindowContribution add_track_columns estimate_accuracy
estimate_class_fractions estimate_from_sample evaluate extend_validation_sample infer_axes link_objects load
mean_conditional_entropy measure_objects measure_tracks run_analysis sample_validation_points summarise track_objects
train train_object_classifier warm_up_kernels
"""
OPERATOR_NAMES = """
analysis axes channel_count channel_names class_table classes colours create_height_map curve decisions digest explain
extract_objects filters get_class_id get_filter_unit has_pixel_size ids input_channel_names input_channel_selection
label_dtype method model names normalisation predict predict_analysis_scores predict_object_scores predict_objects
predict_proba reach replace_fields resolve_analysis save scale seed seed_model serialise spacing tracking unit
watershed_parameters where windows with_all_filters with_analysis with_filters with_legend with_tracking zero_is_class
zoom
"""


def test_package_exports_match_snapshot():
    assert sorted(compute.__all__) == PACKAGE_NAMES.split()
    for name in compute.__all__:
        assert getattr(compute, name) is not None


def test_operator_attributes_match_snapshot():
    assert [name for name in dir(compute.Operator) if not name.startswith("_")] == OPERATOR_NAMES.split()


def test_registry_lists_every_settings_class_under_its_name():
    expected = {settings_class().name: settings_class for settings_class in get_args(compute.Method)}
    assert expected == compute.METHODS


@pytest.mark.parametrize("spec", METHOD_SPECS.values(), ids=METHOD_SPECS)
def test_registry_paths_resolve(spec):
    assert issubclass(spec.load_model_class(), Model)
    assert callable(spec.load_fit_function())


def test_settings_and_registry_import_no_numerical_library():
    script = "import sys; from napari_woperator.compute import METHODS, Multiscale; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "scipy", "dask"} & set(modules)
