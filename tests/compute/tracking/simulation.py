"""Simulated movies with known links, as tables of objects or as masks."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_woperator.compute import Image


class Simulation(NamedTuple):
    table: dict[str, np.ndarray]
    links: set[tuple[int, int, int, int]]
    image: Image  # has the movie's shape and times, and no pixels

    def render(self) -> tuple[np.ndarray, Image]:
        """Return the masks and the image."""
        objects = np.zeros(self.image.label_shape, np.uint32)
        pixels = np.zeros(objects.shape, np.float32)
        for frame in range(len(objects)):
            objects[frame], pixels[frame] = self.render_frame(frame)
        return objects, Image(pixels, self.image.axes, calibration=self.image.calibration)

    def render_frame(self, frame: int) -> tuple[np.ndarray, np.ndarray]:
        shape = self.image.label_shape[1:]
        objects = np.zeros(shape, np.uint32)
        pixels = np.zeros(shape, np.float32)
        table = self.table
        for row in range(*np.searchsorted(table["frame"], [frame, frame + 1])):
            centre = [table[axis][row] for axis in "zyx"[-len(shape) :]]
            radius = table["diameter"][row] / 2
            box = tuple(
                slice(max(int(value - radius), 0), min(int(value + radius) + 2, size))
                for value, size in zip(centre, shape, strict=True)
            )
            mask = sum((grid - value) ** 2 for grid, value in zip(np.ogrid[box], centre, strict=True)) <= radius**2
            objects[box][mask] = table["object"][row]
            pixels[box][mask] = table["mean_intensity"][row]
        return objects, pixels


def simulate_movie(
    shape=(20, 200, 200),
    cell_count=40,
    *,
    speed=1.5,
    persistence=0.0,
    division_rate=0.02,
    drift=0.0,
    frame_times=None,
    seed=0,
) -> Simulation:
    """Simulate cells about 10 pixels across that move, repel each other, divide, and cross the border.

    `speed` and `drift` are standard deviations in pixels per frame. Object ids are shuffled in every frame.
    """
    rng = np.random.default_rng(seed)
    field_size = np.array(shape[1:]) - 1
    ndim = len(field_size)
    margin = 10 + drift
    count = round(cell_count * np.prod(1 + 2 * margin / field_size))
    positions = rng.uniform(-margin, field_size + margin, (count, ndim))
    velocities = rng.normal(0, speed, positions.shape)
    diameters = rng.uniform(8, 12, count)
    intensities = rng.uniform(100, 300, count)
    ages = np.full(count, 100)
    previous_ids = np.zeros(count, int)
    intervals = np.ones(shape[0]) if frame_times is None else np.diff(frame_times, prepend=frame_times[0])
    parts = []
    links = set()
    for frame, interval in enumerate(intervals):
        mothers = np.flatnonzero((rng.random(len(ages)) < division_rate) & (ages > 8))
        diameters[mothers] /= 2 ** (1 / ndim)
        ages[mothers] = 0
        offsets = rng.normal(size=(len(mothers), ndim))
        offsets *= 5 / np.linalg.norm(offsets, axis=1, keepdims=True)
        positions = np.vstack([positions, positions[mothers] - offsets])
        positions[mothers] += offsets
        velocities, diameters, intensities, ages, previous_ids = (
            np.concatenate([values, values[mothers]])
            for values in (velocities, diameters, intensities, ages + 1, previous_ids)
        )
        diameters[ages < 10] *= 2 ** (0.1 / ndim)
        velocities = persistence * velocities + rng.normal(0, speed * np.sqrt(1 - persistence**2), positions.shape)
        positions = np.mod(positions + velocities * np.sqrt(interval) + margin, field_size + 2 * margin) - margin
        for _ in range(3 if frame else 20):
            first, second = KDTree(positions).query_pairs(11, output_type="ndarray").T
            pushes = positions[first] - positions[second]
            pushes *= (11 / np.linalg.norm(pushes, axis=1, keepdims=True) - 1) / 2
            np.add.at(positions, first, pushes)
            np.add.at(positions, second, -pushes)
        observed = positions + np.clip(rng.normal(0, drift, ndim), -drift, drift)
        is_visible = np.all((observed >= 0) & (observed <= field_size), axis=1)
        visible_count = int(is_visible.sum())
        ids = np.zeros(len(positions), int)
        ids[is_visible] = 1 + rng.permutation(visible_count)
        is_linked = is_visible & (previous_ids > 0)
        pairs = zip(previous_ids[is_linked].tolist(), ids[is_linked].tolist(), strict=True)
        links.update((frame - 1, source, frame, target) for source, target in pairs)
        previous_ids = ids
        measured = diameters[is_visible] * rng.lognormal(0, 0.03, visible_count)
        parts.append(
            {
                "frame": np.full(visible_count, frame),
                "object": ids[is_visible],
                **dict(zip("zyx"[-ndim:], observed[is_visible].T, strict=True)),
                "diameter": measured,
                "length": measured * rng.lognormal(0.1, 0.04, visible_count),
                "width": measured,
                "mean_intensity": intensities[is_visible] * rng.lognormal(0, 0.05, visible_count),
            }
        )
    image = Image(np.broadcast_to(np.uint8(0), shape), "TYX" if ndim == 2 else "TZYX")
    table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return Simulation(table, links, image if frame_times is None else image.with_frame_times(frame_times))


def compute_link_error(links: np.ndarray, expected: set[tuple[int, int, int, int]]) -> float:
    """Return the wrong and missed links as a fraction of the `expected` ones."""
    return len(set(map(tuple, links.tolist())) ^ expected) / len(expected)


def draw_discs(frames, shape=(60, 120)) -> tuple[np.ndarray, Image]:
    """Return masks and an image for a list of (y, x, radius) discs in each frame. Ids count from 1 in list order."""
    objects = np.zeros((len(frames), *shape), np.uint16)
    grid_y, grid_x = np.indices(shape)
    for frame, discs in enumerate(frames):
        for object_id, (y, x, radius) in enumerate(discs, 1):
            objects[frame][np.hypot(grid_y - y, grid_x - x) <= radius] = object_id
    return objects, Image((objects > 0).astype(np.uint8) * 200, "TYX")


def draw_lineage() -> tuple[np.ndarray, Image]:
    """Return 14 frames: track 1 divides after frame 3, its lower daughter after frame 9, and track 2 moves along x."""
    frames = []
    for frame in range(14):
        if frame < 4:
            family = [(40, 30, 8)]
        elif frame < 10:
            family = [(33, 30, 6), (47, 30, 6)]
        else:
            family = [(33, 30, 6), (47, 24, 4.3), (47, 36, 4.3)]
        frames.append([family[0], (30, 70 + 2 * frame, 6), *family[1:]])
    return draw_discs(frames, (80, 120))
