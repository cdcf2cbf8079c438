"""Small synthetic images with known ground truth, and the metrics that tests apply to them."""

from copy import deepcopy
from functools import lru_cache, wraps

import numpy as np
from scipy import ndimage

from napari_woperator.compute import Multiscale, SingleWindow, TwoLevel

METHODS = {
    "multiscale": Multiscale(),
    "single-window": SingleWindow(size=3, quantisation="fixed", mode_filters=(5, 3)),
    "two-level": TwoLevel(size=5, count=4, points=8),
}


def cache_scenes(make_scene):
    """Decorate the deterministic function `make_scene` with a cache. Each call returns a copy, which may be edited."""
    make_cached_scene = lru_cache(maxsize=32)(make_scene)

    @wraps(make_scene)
    def copy_scene(*args, **kwargs):
        return deepcopy(make_cached_scene(*args, **kwargs))

    return copy_scene


@cache_scenes
def make_blobs(shape, seed=0, class_count=2, sigma=6.0, noise=6.0):
    """Return a uint8 image of smooth regions whose classes differ in brightness, and its class ids from 1.

    `sigma` sets the size of the regions, and `noise` is the standard deviation of the Gaussian noise.
    """
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.standard_normal(shape), sigma)
    quantiles = [0.65] if class_count == 2 else np.arange(1, class_count) / class_count
    truth = np.digitize(field, np.quantile(field, quantiles)).astype(np.uint8) + 1
    image = ndimage.gaussian_filter(50 + 120 * (truth - 1.0) / (class_count - 1), 0.7) + rng.normal(0, noise, shape)
    return image.round().clip(0, 255).astype(np.uint8), truth


def draw_row_strokes(truth, row_step=16):
    """Return labels that equal `truth` in every `row_step`-th row, and are 0 elsewhere."""
    strokes = np.zeros_like(truth)
    rows = slice(row_step // 2, None, row_step)
    strokes[..., rows, :] = truth[..., rows, :]
    return strokes


@cache_scenes
def make_cells(seed=0, cell_count=40, size=400, signal=600, radius=11, blur_sigma=1.2):
    """Return a uint16 image of round fluorescent cells on a background of 200 with shot noise, and its class ids.

    `signal` is the brightness of the cells, or a sequence with one value for each cell class. The background has id 1.
    """
    rng = np.random.default_rng(seed)
    is_centre = np.zeros((size, size), bool)
    is_centre[tuple(rng.integers(2 * radius, size - 2 * radius, (2, cell_count)))] = True
    is_cell = ndimage.distance_transform_edt(~is_centre) < radius if cell_count else is_centre
    components, component_count = ndimage.label(is_cell)
    class_indices = np.append(0, np.arange(component_count) % np.size(signal) + 1)[components]
    fluorescence = ndimage.gaussian_filter(np.append(0.0, signal)[class_indices], blur_sigma)
    return rng.poisson(200 + fluorescence).astype(np.uint16), class_indices.astype(np.uint8) + 1


def make_balls(shape=(120, 160), seed=0, radius=9, pair_distance=1.7):
    """Return a uint8 image of bright balls that dim towards their edges, and one object id for each ball.

    Every second ball has a partner whose centre is `pair_distance` radii away along X.
    """
    rng = np.random.default_rng(seed)
    axis_count = len(shape)
    grid_axes = [np.arange(1.6 * radius, size - radius, 4.4 * radius) for size in shape]
    grid_points = np.stack(np.meshgrid(*grid_axes), axis=-1).reshape(-1, axis_count)
    centres = grid_points + rng.uniform(-2, 2, grid_points.shape)
    partners = centres[::2] + np.eye(axis_count)[-1] * pair_distance * radius
    centres = np.vstack([centres, partners[partners[:, -1] < shape[-1] - radius]])
    coordinates = np.indices(shape)
    distances = np.stack([np.linalg.norm(coordinates.T - centre, axis=-1).T for centre in centres]) / radius
    min_distances = distances.min(axis=0)
    is_inside = min_distances < 1
    image = np.where(is_inside, 200 - 70 * min_distances**2, 40) + rng.normal(0, 5, shape)
    return image.astype(np.uint8), np.where(is_inside, distances.argmin(axis=0) + 1, 0)


def draw_ball_strokes(truth):
    """Return row strokes for the object ids `truth`: 1 on the background, and 2 on the objects."""
    return draw_row_strokes((truth > 0).astype(np.uint8) + 1)


def render_fluorescence(signal, seed=0):
    """Blur `signal`, and add a background of 200 and shot noise."""
    return np.random.default_rng(seed).poisson(200 + ndimage.gaussian_filter(signal * 1.0, 1.2)).astype(np.uint16)


def make_phases(seed, fractions, size=256):
    """Return an image of three grey levels in about these area `fractions`, as in micro-CT, and its class ids."""
    rng = np.random.default_rng(seed)
    first_field, second_field = ndimage.gaussian_filter(rng.normal(size=(2, size, size)), (0, 10, 10))
    dark_fraction, middle_fraction, bright_fraction = fractions
    relative_middle_fraction = middle_fraction / (middle_fraction + bright_fraction or 1)
    truth = np.where(second_field < np.quantile(second_field, relative_middle_fraction), 2, 3).astype(np.uint8)
    truth[first_field <= np.quantile(first_field, dark_fraction)] = 1
    return rng.normal(ndimage.gaussian_filter(np.array([0, 40.0, 115, 200])[truth], 1), 7), truth


def make_thin_lines(seed):
    """Return a noisy image of curves that are two pixels wide, and its class ids: 2 on the curves."""
    is_region = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((256, 256)), 9) > 0
    truth = (is_region & ~ndimage.binary_erosion(is_region, iterations=2, border_value=1)).astype(np.uint8) + 1
    return np.random.default_rng(seed).normal(truth * 1.0, 0.4), truth


def make_transfected_cells(seed, occupancy, ratio):
    """Return discs on a fraction `occupancy` of a grid, whose brightness varies by up to `ratio`, and the class ids."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((320, 320))
    brightness = 3000 * ratio ** rng.uniform(-1, 0, (10, 10)) * (rng.random((10, 10)) < occupancy)
    signal = brightness[y // 32, x // 32] * (np.hypot(y % 32 - 16, x % 32 - 16) < 11)
    return render_fluorescence(ndimage.gaussian_filter(signal, 1.2), seed), (signal > 0).astype(np.uint8) + 1


def make_cracks(seed):
    """Return three dark lines on a mottled surface, and the class ids."""
    rng = np.random.default_rng(seed)
    truth = np.ones((320, 320), np.uint8)
    for row in (60, 170, 250):
        truth[row : row + 4, 40:280] = 2
    mottling = ndimage.gaussian_filter(rng.normal(size=truth.shape), 3)
    surface = 150 + 20 * mottling / mottling.std()
    return rng.normal(ndimage.gaussian_filter(surface * np.where(truth == 2, 0.4, 1), 0.8), 3), truth


def make_wound(seed, width):
    """Return a rough monolayer with a smooth gap of the same mean intensity, and its class ids: 2 in the gap."""
    rng = np.random.default_rng(seed)
    is_gap = np.broadcast_to(np.abs(np.arange(320) - 160) < width / 2, (320, 320))
    texture = ndimage.gaussian_filter(rng.normal(size=is_gap.shape), 1.2)
    return rng.normal(120 + 25 * texture / texture.std() * ~is_gap, 3), is_gap.astype(np.uint8) + 1


def make_textures(seed, is_rough, smooth_deviation, sigma=2.5):
    """Return one texture, whose deviation is 22 where `is_rough` and else `smooth_deviation`, and the class ids."""
    rng = np.random.default_rng(seed)
    texture = ndimage.gaussian_filter(rng.normal(size=is_rough.shape), sigma)
    image = rng.normal(120 + np.where(is_rough, 22, smooth_deviation) * texture / texture.std(), 2)
    return image, is_rough.astype(np.uint8) + 1


def compute_iou(predicted, truth):
    """Return the intersection over union of class 2."""
    return np.sum((predicted == 2) & (truth == 2)) / np.sum((predicted == 2) | (truth == 2))


def count_matches(predicted, truth):
    """Return the number of objects in `truth` that have an IoU above 0.7 with an object in `predicted`."""
    intersections = np.zeros((truth.max() + 1, int(predicted.max()) + 1))
    np.add.at(intersections, (truth, predicted), 1)
    unions = intersections.sum(axis=0) + intersections.sum(axis=1)[:, None] - intersections
    return np.count_nonzero((intersections / (unions + 1e-9))[1:, 1:] > 0.7)


def make_nucleated_cells(seed=0):
    """Return an image and its classes: 1 background, 2 cytoplasm, 3 nucleus and 4 focus.

    Four cells in a row touch each other, and have 0, 1, 2 and 3 foci. The first nucleus crosses the left border.
    """
    rows, columns = np.indices((80, 190))
    truth = np.ones(rows.shape, np.uint8)
    centres = [8, 54, 100, 146]
    for class_id, radius in [(2, 26), (3, 14)]:
        for centre in centres:
            truth[np.hypot(rows - 40, columns - centre) <= radius] = class_id
    for focus_count, centre in enumerate(centres):
        for row_offset, column_offset in [(0, 6), (-6, -4), (6, -4)][:focus_count]:
            truth[np.hypot(rows - 40 - row_offset, columns - centre - column_offset) <= 3] = 4
    levels = np.array([0, 20, 100, 300, 600])
    return np.random.default_rng(seed).normal(levels[truth], 4).astype(np.float32), truth


def draw_bars(truth, seed, count, length=60, width=7):
    """Return `count` horizontal strokes for each class of `truth`, at random positions where they fit."""
    rng = np.random.default_rng(seed)
    strokes = np.zeros_like(truth)
    for label in np.unique(truth):
        fits = ndimage.minimum_filter(truth == label, (width, length), mode="constant")
        for y, x in rng.choice(np.argwhere(fits), count):
            strokes[y - width // 2 : y + width // 2 + 1, x - length // 2 : x + length // 2] = label
    return strokes
