"""Simulated objects of two classes that differ in one property, while all others vary at random."""

import numpy as np
from scipy import ndimage

DIFFERENCES = ("size", "elongation", "marker", "foci", "ring")


def simulate_object_classes(difference, seed, grid_shape=(10, 10), cell_size=32):
    """Return a three-channel image with channels last, its objects (ids 1 to n), and the class of each: 1 or 2.

    `grid_shape` is the number of objects along each axis, and has two or three entries.
    """
    rng = np.random.default_rng(seed)
    ndim = len(grid_shape)
    pixels = np.zeros((*np.multiply(grid_shape, cell_size), 3))
    objects = np.zeros(pixels.shape[:-1], np.uint16)
    classes = 1 + (rng.permutation(np.prod(grid_shape)) % 3 == 0)
    offsets = np.moveaxis(np.indices((cell_size,) * ndim), 0, -1) - cell_size / 2
    for index, position in enumerate(np.ndindex(*grid_shape)):
        change = difference if classes[index] == 2 else None
        radius = cell_size / 5 * rng.lognormal(0, 0.08) * (1.5 if change == "size" else 1)
        stretch = np.sqrt(rng.uniform(1, 1.3) * (1.8 if change == "elongation" else 1))
        rotation = np.linalg.qr(rng.normal(size=(ndim, ndim)))[0]
        distance = np.linalg.norm(offsets @ rotation * [stretch, 1 / stretch, 1][:ndim], axis=-1) / radius
        brightness = 100 * rng.lognormal(0, 0.25, 3) * [1, 4 if change == "marker" else 1, 1]
        profile = 0.7 + 0.6 * distance**2 if change == "ring" else np.ones_like(distance)
        patch = (profile * (distance < 1))[..., None] * brightness
        if change == "foci":
            patch.reshape(-1, 3)[rng.choice(np.flatnonzero(distance < 0.8), 3), 1] += 600
        box = tuple(slice(start * cell_size, (start + 1) * cell_size) for start in position)
        pixels[box] = patch
        objects[box] = (distance < 1) * (index + 1)
    blurred = ndimage.gaussian_filter(pixels, 0.8, axes=range(ndim))
    return rng.poisson(blurred + 20).astype(np.uint16), objects, classes


def click_objects(objects, classes, click_count):
    """Return labels with one pixel on each of the first `click_count` objects of each class."""
    labels = np.zeros(objects.shape, np.uint8)
    for class_id in np.unique(classes):
        for index in np.flatnonzero(classes == class_id)[:click_count]:
            labels.flat[np.argmax(objects == index + 1)] = class_id
    return labels
