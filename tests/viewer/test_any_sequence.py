"""After any sequence of user actions, no labelled pixel is lost and no outdated result is displayed as current.

The test records the strokes independently, and trains a reference operator on its record.
"""

import gc
import os
import shutil
import tempfile
from functools import lru_cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import tifffile
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from napari.components import ViewerModel

from napari_woperator import compute, io
from napari_woperator.io.project.recovery import list_unsaved_projects
from napari_woperator.viewer import Session, files
from napari_woperator.viewer.model.results import ResultKind
from napari_woperator.viewer.views.result_layers import OUTDATED_SUFFIX
from tests.viewer.scenes import make_halves, make_strokes

SIZE = 48
IMAGES = [make_halves(SIZE, seed) for seed in range(3)]
METHOD = compute.Multiscale(capacity=0.1)
image_indices = st.integers(0, len(IMAGES) - 1)


def find_image_index(pixels):
    return next(index for index, image in enumerate(IMAGES) if np.array_equal(image, pixels))


@lru_cache(64)
def train_reference_operator(annotations):
    """`annotations` is a tuple of pairs of an image index and the bytes of its strokes."""
    labels = [np.frombuffer(data, np.uint8).reshape(SIZE, SIZE) for _, data in annotations]
    return compute.train([IMAGES[index] for index, _ in annotations], labels, method=METHOD)


class UserActions(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.environment = patch.dict(os.environ, WOPERATOR_RECOVERY=str(self.directory / "recovery"))
        self.environment.start()
        self.project_path = self.directory / "p.wopproj"
        self.histories = {}  # By image index, the strokes after each step that can be undone.
        self.create_session()

    def create_session(self):
        self.viewer = ViewerModel()
        self.session = Session.of(self.viewer)
        self.session.autosave.is_enabled = True
        self.session.project.update_settings(method=METHOD)

    def teardown(self):
        self.session.close()
        self.environment.stop()
        shutil.rmtree(self.directory)

    def get_open_images(self):
        return {find_image_index(image.image.layer.data): image for image in self.session.project.open_images}

    def get_expected_strokes(self):
        return {index: history[-1].tobytes() for index, history in self.histories.items() if history[-1].any()}

    def activate_image(self, index):
        """Go to an image, opening it if necessary, and return its strokes layer. The last image has no file."""
        training_image = self.get_open_images().get(index)
        if training_image is not None:
            self.session.brush.go_to(training_image.image.layers)
        elif index == len(IMAGES) - 1:
            self.session.brush.go_to([self.viewer.add_image(IMAGES[index].copy(), name="cells")])
        else:
            path = self.directory / str(index) / "cells.tif"
            path.parent.mkdir(exist_ok=True)
            tifffile.imwrite(path, IMAGES[index])
            files.open_images(self.session, [path])
            self.session.wait()
        return self.session.brush.layer

    @initialize(is_live=st.booleans())
    def paint_first_strokes(self, is_live):
        self.activate_image(0).data = make_strokes(SIZE)
        self.histories[0] = [make_strokes(SIZE)]
        self.session.set_live(is_live)
        self.session.train()

    @rule(index=image_indices, y=st.integers(0, 8), class_id=st.integers(1, 3), close_before_read=st.booleans())
    def paint_stroke(self, index, y, class_id, close_before_read):
        layer = self.activate_image(index)
        history = self.histories.setdefault(index, [np.zeros((SIZE, SIZE), np.uint8)])
        strokes = history[-1].copy()
        strokes[y, 12 * class_id : 12 * class_id + 4] = class_id
        if (strokes != history[-1]).any():
            layer.data_setitem(np.nonzero(strokes != history[-1]), class_id)
            history.append(strokes)
        if close_before_read:
            self.close_image(index, ("image", "strokes"))

    @rule(index=image_indices)
    def revert_stroke(self, index):
        if len(self.histories.get(index, ())) > 1:
            self.activate_image(index).undo()
            self.histories[index].pop()

    @rule(index=image_indices, order=st.sampled_from([("image",), ("image", "strokes"), ("strokes", "image")]))
    def close_image(self, index, order):
        training_image = self.get_open_images().get(index)
        if training_image is None:
            return
        layers = {
            "image": training_image.image.layer,
            "strokes": self.session.annotation_layers.get_layer(training_image),
        }
        for role in order:
            if layers[role] is not None:
                self.viewer.layers.remove(layers[role])

    @precondition(lambda self: len(self.viewer.layers))
    @rule(position=st.integers(0, 20), name=st.sampled_from(["cells", "cells strokes", "é"]))
    def rename_layer(self, position, name):
        self.viewer.layers[position % len(self.viewer.layers)].name = name

    @rule(is_live=st.booleans())
    def set_live(self, is_live):
        self.session.set_live(is_live)

    @rule()
    def save_project(self):
        files.save_project(self.session, self.project_path)

    @rule(interruption=st.sampled_from(["kill", "close", "new project"]))
    def resume_after_interruption(self, interruption):
        """The user restores the recovery copy if there is one, and otherwise opens the saved project."""
        if interruption == "new project":
            files.new_project(self.session)
            self.session.wait()
            self.viewer.layers.clear()
        else:
            if interruption == "close":
                self.viewer.layers.clear()
                self.session.close()
            self.create_session()
            gc.collect()  # Releases the lock of the old viewer, as the end of its process would.
        unsaved_projects = list_unsaved_projects()
        if unsaved_projects:
            self.session.project_files.restore_project(*unsaved_projects)
        else:
            files.open_project(self.session, self.project_path)
        self.histories = {index: history[-1:] for index, history in self.histories.items()}

    @invariant()
    def check_strokes_are_on_disk_and_in_layers(self):
        self.session.wait()
        expected = self.get_expected_strokes()
        (path,) = list(self.directory.glob("recovery/*/unsaved.wopproj")) or [self.project_path]
        entries = [entry for entry in io.load_project(path).entries if entry.strokes.any()]
        assert len(entries) == len(expected)
        assert {find_image_index(entry.image.data): entry.strokes.tobytes() for entry in entries} == expected
        for index, training_image in self.get_open_images().items():
            if index in expected:
                assert self.session.annotation_layers.get_layer(training_image).data.tobytes() == expected[index]

    @invariant()
    def check_unmarked_segmentations_match_the_strokes(self):
        self.session.wait()
        expected = self.get_expected_strokes()
        annotations = tuple((index, expected[index]) for index in self.get_open_images() if index in expected)
        for result in self.session.project.results.list_results(ResultKind.SEGMENTATION):
            image_layer = result.key.image_layer
            layer = self.session.result_layers.get_layer(result)
            if OUTDATED_SUFFIX not in layer.name:
                assert image_layer in self.viewer.layers
                if annotations:
                    operator = train_reference_operator(annotations)
                    np.testing.assert_array_equal(layer.data, operator.predict(image_layer.data))


TestAnySequence = UserActions.TestCase
TestAnySequence.settings = settings(max_examples=12, stateful_step_count=20)
