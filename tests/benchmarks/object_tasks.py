"""The tasks of the object benchmarks, read from files or simulated, and training on a subset of their examples.

Each directory in TASKS_DIR/objects holds train/NN-{image,labels,objects,truth}.tif and test/NN-{image,truth}.tif. In
`labels`, 1 is background and 2 is an object. In `objects`, the examples, and in `truth`, each object has its own id.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_woperator.compute import train
from napari_woperator.samples import draw_strokes

from .common import list_tasks, read_task

OBJECT_CLASS = 2
EXAMPLE_COUNTS = (0, 1, 3, 10, 30, "All")
PATTERNS = ("train/*-image", "train/*-labels", "train/*-objects", "train/*-truth", "test/*-image", "test/*-truth")
MAX_OVERLAP_FRACTION = 0.06
PLACEMENT_ATTEMPT_COUNT = 130


class ObjectTask(NamedTuple):
    """Each field is a list with one array for each training or test image."""

    images: list
    strokes: list
    examples: list
    train_truths: list
    test_images: list
    test_truths: list


class SceneSpec(NamedTuple):
    """The objects of a simulated scene: ellipses, whose long axis may be bent into a parabola."""

    image_size: int
    radius: float  # the median, along the short axis
    log_radius_deviation: float
    aspect_ratio: float
    max_bend: float  # the displacement of the tips, in radii
    texture_contrast: float  # the standard deviation of the log-intensity within an object


SCENE_SPECS = {
    "small discs": SceneSpec(200, 5, 0.1, 1, 0, 0),
    "large discs": SceneSpec(700, 24, 0.15, 1, 0, 0.1),
    "mixed sizes": SceneSpec(450, 11, 0.55, 1.1, 0, 0.05),
    "ellipses": SceneSpec(380, 9, 0.15, 1.7, 0, 0.15),
    "bent rods": SceneSpec(480, 5, 0.1, 5, 2.5, 0.15),
}


def read_object_tasks(tasks_directory):
    """Return the tasks in `tasks_directory`, by name."""
    return {path.name: ObjectTask(*read_task(path, PATTERNS)) for path in list_tasks(tasks_directory, "objects")}


def simulate_object_tasks(seed):
    """Return a task for each of `SCENE_SPECS`, by name. Any of its training objects can be an example."""
    tasks = {}
    for index, (name, spec) in enumerate(SCENE_SPECS.items()):
        rng = np.random.default_rng([seed, index])
        image, truth = simulate_scene(spec, rng)
        test_image, test_truth = simulate_scene(spec, rng)
        strokes = draw_strokes((truth > 0).astype(np.uint8) + 1, 1500)
        tasks[name] = ObjectTask([image], [strokes], [truth], [truth], [test_image], [test_truth])
    return tasks


def simulate_scene(spec, rng):
    """Return a fluorescence image of randomly placed objects of unequal brightness, which may touch, and their ids."""
    truth = np.zeros((spec.image_size,) * 2, np.uint16)
    for object_id in range(1, PLACEMENT_ATTEMPT_COUNT + 1):
        mask = draw_object(spec, rng)
        y, x = rng.integers(0, spec.image_size - len(mask), 2)
        window = truth[y : y + len(mask), x : x + len(mask)]
        covered_ids, covered_counts = np.unique_counts(window[mask & (window > 0)])
        sizes = np.minimum([np.count_nonzero(truth == each) for each in covered_ids], mask.sum())
        if np.all(covered_counts <= MAX_OVERLAP_FRACTION * sizes):
            window[mask] = object_id
    texture = ndimage.gaussian_filter(rng.normal(size=truth.shape), spec.radius / 3)
    brightness = np.append(0, rng.uniform(250, 600, PLACEMENT_ATTEMPT_COUNT))
    signal = brightness[truth] * np.exp(spec.texture_contrast * texture / texture.std())
    return rng.poisson(200 + ndimage.gaussian_filter(signal, 1.2)).astype(np.uint16), truth


def draw_object(spec, rng):
    """Return the square mask of one object with a random size, orientation and bend."""
    radius = spec.radius * np.exp(spec.log_radius_deviation * np.clip(rng.normal(), -2, 2))
    half_size = int(radius * np.hypot(spec.aspect_ratio, spec.max_bend)) + 2
    y, x = np.mgrid[-half_size : half_size + 1, -half_size : half_size + 1] / radius
    angle = rng.uniform(0, 2 * np.pi)
    along = (x * np.cos(angle) + y * np.sin(angle)) / spec.aspect_ratio
    across = y * np.cos(angle) - x * np.sin(angle) - rng.uniform(0, spec.max_bend) * along**2
    return np.hypot(along, across) < 1


def sample_examples(task, count, seed):
    """Return masks with at most `count` of the examples of `task`, or with every training object if it is "All".

    A larger count includes the objects of a smaller one.
    """
    if count == "All":
        return task.train_truths
    masks = task.examples
    objects = [(index, object_id) for index, mask in enumerate(masks) for object_id in np.unique(mask[mask > 0])]
    selected = np.random.default_rng(seed).permutation(objects)[:count]
    return [mask * np.isin(mask, selected[selected[:, 0] == index, 1]) for index, mask in enumerate(masks)]


def train_with_examples(task, masks, seed):
    """Train on the strokes of `task` and on the example objects in `masks`."""
    labels = [np.where(mask > 0, OBJECT_CLASS, strokes) for mask, strokes in zip(masks, task.strokes, strict=True)]
    return train(task.images, labels, objects=masks, seed=seed)
