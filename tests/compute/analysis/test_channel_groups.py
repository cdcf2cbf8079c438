"""Measuring and classifying objects in several groups of channels."""

import numpy as np
import pytest

from napari_woperator.compute import Image, InputError, ObjectSet, measure_objects, train_object_classifier
from napari_woperator.compute.analysis import classify_set
from napari_woperator.compute.analysis.tables import measure_channel_groups
from napari_woperator.compute.runtime.progress import ignore_progress

OBJECTS = np.kron([[1, 0, 2, 0, 3, 0, 4]], np.ones((4, 4), int)).astype(np.uint32)
KIND_IDS = np.array([0, 1, 2, 1, 2])[OBJECTS]
PIXELS = np.stack([np.ones(OBJECTS.shape), KIND_IDS]).astype(np.float32)


@pytest.mark.parametrize("channel_names", [("DAPI", "GFP"), None])
def test_classifier_reads_the_group_that_has_its_channels(channel_names):
    image = Image(PIXELS, "CYX", channel_names=channel_names)
    groups = [image.with_channels([0]), image.with_channels([1])]
    classifier = train_object_classifier(groups[1], OBJECTS, KIND_IDS)
    object_set = ObjectSet(name="cells", classes=(1,), classifier=classifier)
    columns = classify_set(object_set, measure_objects(OBJECTS, image), OBJECTS, groups, 1, ignore_progress)
    assert columns["kind_id"].tolist() == [1, 2, 1, 2]


def test_groups_with_the_same_column_names_are_rejected():
    groups = [Image(channel, "YX") for channel in PIXELS]
    with pytest.raises(InputError, match="distinct channel_names"):
        measure_channel_groups(OBJECTS, groups, None, 1, None)
