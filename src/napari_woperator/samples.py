"""Sample images with annotations. They are simulated or derived from scikit-image's bundled data, with no download."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, spatial
from skimage import data, draw

_STROKE_LENGTH = 40
_BRUSH_OFFSETS = np.array([(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)])

_MOSAIC_SIZE = 512

_COLONY_SIZE = 320
_COLONY_FRAME_COUNT = 24
_CELL_RADIUS = 9
_MIN_CELL_DISTANCE = 17.5
_DIVISION_RATE = 0.14
_CARRYING_CAPACITY = 150

_LINEAGE_SIZE = 256
_LINEAGE_FRAME_COUNT = 48
_CYCLE_FRAME_COUNTS = (14, 18)
_NEWBORN_RADIUS = 6


@dataclass(frozen=True, eq=False)
class Sample:
    """An image with sparse annotations.

    Attributes
    ----------
    name : str
        The display name.
    image : ndarray of uint8
        The pixels.
    axes : str
        The axes of `image`, such as ``"YX"``.
    strokes : ndarray of uint8
        Class ids, with 0 for unlabelled pixels. It has the shape of `image` without the RGB axis.
    truth : ndarray of uint8 or None
        The class id of every pixel, if it is known.
    names : dict of int to str
        The name of each class.
    """

    name: str
    image: NDArray[np.uint8]
    axes: str
    strokes: NDArray[np.uint8]
    truth: NDArray[np.uint8] | None
    names: dict[int, str]


def draw_strokes(
    truth: np.ndarray, pixel_count: int = 1500, seed: int = 0, start_mask: NDArray[np.bool_] | None = None
) -> np.ndarray:
    """Simulate a user's annotations: short straight strokes, 3 pixels wide, that stay inside their class.

    Parameters
    ----------
    truth : ndarray of shape (Y, X)
        Class ids. Pixels with the id 0 are never annotated.
    pixel_count : int
        The approximate number of pixels to annotate in each class.
    seed : int
        The seed of the random number generator.
    start_mask : ndarray of shape (Y, X), optional
        The pixels at which a stroke may start. By default, all.

    Returns
    -------
    ndarray
        A copy of `truth` that is 0 outside the strokes.
    """
    rng = np.random.default_rng(seed)
    strokes = np.zeros_like(truth)
    for class_id in np.unique(truth[truth > 0]):
        class_mask = truth == class_id
        starts = np.argwhere(class_mask if start_mask is None else class_mask & start_mask)
        labelled_count = 0
        for start in starts[rng.permutation(len(starts))[:pixel_count]]:
            if labelled_count >= pixel_count:
                break
            y, x = _trace_stroke(class_mask, start, angle=rng.uniform(0, 2 * np.pi))
            labelled_count += int(np.count_nonzero(strokes[y, x] == 0))
            strokes[y, x] = class_id
    return strokes


def find_nearest_points(points: NDArray[np.float64], shape: tuple[int, ...]) -> NDArray[np.intp]:
    """Return, for each pixel of a 2D image of `shape`, the index of the nearest of the (point_count, 2) `points`."""
    rows, columns = np.indices(shape, sparse=True)
    nearest_indices = np.zeros(shape, np.intp)
    min_squared_distances = np.full(shape, np.inf)
    for index, (row, column) in enumerate(points):
        squared_distances = (rows - row) ** 2 + (columns - column) ** 2
        nearest_indices[squared_distances < min_squared_distances] = index
        np.minimum(min_squared_distances, squared_distances, out=min_squared_distances)
    return nearest_indices


def textures(seed: int = 0) -> Sample:
    """Create a 512 × 512 mosaic of brick, grass and gravel with equal mean and contrast.

    Parameters
    ----------
    seed : int
        Determines the layout and the strokes. An odd seed also rotates the textures by 180°.

    Returns
    -------
    Sample
    """
    rng = np.random.default_rng(seed)
    # The regions are the Voronoi cells of a jittered 3 × 3 grid.
    sites = (np.indices((3, 3)).reshape(2, -1).T + rng.uniform(0.1, 0.9, (9, 2))) * _MOSAIC_SIZE / 3
    site_classes = rng.permutation(np.arange(9, dtype=np.uint8) % 3 + 1)
    truth = site_classes[find_nearest_points(sites, (_MOSAIC_SIZE, _MOSAIC_SIZE))]

    sources = [np.rot90(source, 2 * (seed % 2)) for source in (data.brick(), data.grass(), data.gravel())]
    image = np.choose(truth - 1, [128 + 36 * (source - source.mean()) / source.std() for source in sources])
    return Sample(
        name="textures",
        image=image.clip(0, 255).astype(np.uint8),
        axes="YX",
        strokes=draw_strokes(truth, seed=seed),
        truth=truth,
        names={1: "brick", 2: "grass", 3: "gravel"},
    )


def tissue() -> Sample:
    """Load a 512 × 512 RGB image of colonic glands, brown where DAB marks the protein FHL2, with a blue counterstain.

    Returns
    -------
    Sample
        It has no `truth`. The strokes are generated where the colour is unambiguous.
    """
    image = data.immunohistochemistry()
    red, _, blue = ndimage.gaussian_filter(image.astype(float), 2, axes=(0, 1)).transpose(2, 0, 1)
    is_stained = red - blue > 40
    is_counterstained = (blue - red > 6) & (red < 190)
    is_empty = (red > 215) & (blue > 215)
    confident_labels = np.select([is_stained, is_counterstained, is_empty], [1, 2, 3]).astype(np.uint8)
    return Sample(
        name="tissue",
        image=image,
        axes="YXS",
        strokes=draw_strokes(confident_labels, pixel_count=1000),
        truth=None,
        names={1: "stained", 2: "counterstained", 3: "empty"},
    )


def noisy_pair(seed: int = 0) -> Sample:
    """Create a 328 × 400 binary image of four horses, with 20% of its pixels inverted.

    Parameters
    ----------
    seed : int
        Determines the noise and the strokes.

    Returns
    -------
    Sample
        Its `truth` is the image without noise.
    """
    horse = ~data.horse()[::2, ::2]
    mirrored_horse = horse[:, ::-1]
    ideal = np.block([[horse, mirrored_horse], [mirrored_horse, horse]])
    noisy = ideal ^ (np.random.default_rng(seed).random(ideal.shape) < 0.2)
    truth = ideal.astype(np.uint8) + 1
    return Sample(
        name="noisy pair",
        image=noisy.astype(np.uint8) * 255,
        axes="YX",
        strokes=draw_strokes(truth, pixel_count=3000, seed=seed),
        truth=truth,
        names={1: "background", 2: "horse"},
    )


def colony(seed: int = 0) -> Sample:
    """Simulate a movie of fluorescent cells that divide and repel each other, in 24 frames of 320 × 320 pixels.

    Parameters
    ----------
    seed : int
        Determines the cells, the noise and the strokes.

    Returns
    -------
    Sample
        Only its last frame has strokes.
    """
    rng = np.random.default_rng(seed)
    coordinates = _create_coordinate_grid(_COLONY_SIZE)
    centres = rng.uniform(90, 230, (4, 2))
    frames = []
    cell_masks = []
    for _ in range(_COLONY_FRAME_COUNT):
        centres = _advance_colony(centres, rng)
        distances, _ = spatial.KDTree(centres).query(coordinates, distance_upper_bound=_CELL_RADIUS)
        relative_distances = distances / _CELL_RADIUS
        is_cell = relative_distances < 1
        cell_masks.append(is_cell)
        frames.append(rng.normal(np.where(is_cell, 190 - 90 * relative_distances**2, 35), 9))

    truth = np.array(cell_masks, np.uint8) + 1
    is_near_cell = ndimage.binary_dilation(cell_masks[-1], iterations=6)
    strokes = np.zeros_like(truth)
    strokes[-1] = draw_strokes(truth[-1], seed=seed, start_mask=is_near_cell)
    return Sample(
        name="colony",
        image=np.clip(frames, 0, 255).astype(np.uint8),
        axes="TYX",
        strokes=strokes,
        truth=truth,
        names={1: "medium", 2: "cell"},
    )


def lineage(seed: int = 0) -> Sample:
    """Simulate a movie of nuclei that migrate, grow and divide, in 48 frames of 256 × 256 pixels.

    Each nucleus divides 14 to 18 frames after its birth, and moves about 2 pixels per frame.

    Parameters
    ----------
    seed : int
        Determines the nuclei, the noise and the strokes.

    Returns
    -------
    Sample
        Only its last frame has strokes.
    """
    rng = np.random.default_rng(seed)
    coordinates = _create_coordinate_grid(_LINEAGE_SIZE)
    frames = []
    masks = []
    for centres, radii, brightness in _simulate_lineage(rng):
        indices = find_nearest_points(centres, coordinates.shape[:2])
        distances = np.hypot(coordinates[..., 0] - centres[indices, 0], coordinates[..., 1] - centres[indices, 1])
        relative_distances = distances / radii[indices]
        masks.append(relative_distances < 1)
        frames.append(rng.normal(np.where(masks[-1], brightness[indices] * (1 - 0.4 * relative_distances**2), 35), 8))

    truth = np.array(masks, np.uint8) + 1
    strokes = np.zeros_like(truth)
    strokes[-1] = draw_strokes(truth[-1], seed=seed, start_mask=ndimage.binary_dilation(masks[-1], iterations=6))
    return Sample(
        name="lineage",
        image=np.clip(frames, 0, 255).astype(np.uint8),
        axes="TYX",
        strokes=strokes,
        truth=truth,
        names={1: "medium", 2: "nucleus"},
    )


SAMPLES: dict[str, Callable[[], Sample]] = {
    "textures": textures,
    "tissue": tissue,
    "noisy-pair": noisy_pair,
    "colony": colony,
    "lineage": lineage,
}
"""The function that creates each sample, by its name in `woperator demo` and the napari manifest."""


def _trace_stroke(mask: NDArray[np.bool_], start: NDArray[np.intp], angle: float) -> NDArray[np.intp]:
    """Return the distinct (2, pixel_count) coordinates of a stroke from `start` that ends where it leaves `mask`."""
    max_coordinates = np.array(mask.shape) - 1
    end = (start + _STROKE_LENGTH * np.array([np.sin(angle), np.cos(angle)])).astype(int)
    line = np.column_stack(draw.line(*start, *np.clip(end, 0, max_coordinates)))
    line = line[np.logical_and.accumulate(mask[*line.T])]
    pixels = (line[:, None] + _BRUSH_OFFSETS).reshape(-1, 2)
    flat_indices = np.unique(np.ravel_multi_index(tuple(pixels.T), mask.shape, mode="clip"))
    coordinates = np.array(np.unravel_index(flat_indices, mask.shape))
    return coordinates[:, mask[*coordinates]]


def _create_coordinate_grid(size: int) -> NDArray[np.intp]:
    """Return the (y, x) coordinates of a square image, as an array of shape (size, size, 2)."""
    return np.moveaxis(np.indices((size, size)), 0, -1)


def _advance_colony(centres: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
    """Return the (cell_count, 2) `centres` after one frame of logistic growth, diffusion and repulsion."""
    division_probability = _DIVISION_RATE * (1 - len(centres) / _CARRYING_CAPACITY)
    is_dividing = rng.random(len(centres)) < division_probability
    centres = np.vstack([centres, centres[is_dividing]])
    return _separate_cells(centres + rng.normal(0, 1, centres.shape))


def _simulate_lineage(rng: np.random.Generator) -> Iterator[tuple[NDArray[np.float64], ...]]:
    """Yield the centres (nucleus_count, 2), the radii and the brightness of the nuclei in each frame."""
    centres = rng.uniform(0.25 * _LINEAGE_SIZE, 0.75 * _LINEAGE_SIZE, (5, 2))
    velocities = rng.normal(0, 1.5, centres.shape)
    brightness = rng.uniform(160, 230, len(centres))
    cycle_lengths = rng.integers(*_CYCLE_FRAME_COUNTS, len(centres), endpoint=True)
    ages = rng.integers(0, cycle_lengths - 2)
    for _ in range(_LINEAGE_FRAME_COUNT):
        yield centres, _NEWBORN_RADIUS * np.sqrt(1 + ages / cycle_lengths), brightness
        ages += 1
        parents = np.repeat(np.arange(len(ages)), 1 + (ages == cycle_lengths))
        ages = (ages % cycle_lengths)[parents]
        new_lengths = rng.integers(*_CYCLE_FRAME_COUNTS, len(ages), endpoint=True)
        cycle_lengths = np.where(ages == 0, new_lengths, cycle_lengths[parents])
        brightness = brightness[parents]
        velocities = 0.8 * velocities[parents] + rng.normal(0, 0.9, (len(ages), 2))
        centres = _separate_cells(centres[parents] + velocities)


def _separate_cells(centres: NDArray[np.float64]) -> NDArray[np.float64]:
    """Move `centres` apart in place, until they are about `_MIN_CELL_DISTANCE` from each other, and return them."""
    for _ in range(30):
        displacements = centres[:, None] - centres
        distances = np.linalg.norm(displacements, axis=-1, keepdims=True) + 1e-9
        overlaps = np.maximum(_MIN_CELL_DISTANCE - distances, 0)
        centres += (0.2 * displacements / distances * overlaps).sum(axis=1)
    return centres
