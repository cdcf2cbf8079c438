"""Simulated two-channel images of cells, with strokes and the true value of each cell, for the object analyses."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .compute import Image
from .samples import Sample, draw_strokes, find_nearest_points

_PIXEL_SIZE_UM = 0.5
_GRID_SHAPE = (5, 6)
"""The number of cells along Y and X."""
_CELL_PITCH = 58
"""The mean distance between neighbouring cells, in pixels. The radii below are in pixels too."""
_CELL_RADIUS = 29
_FOCUS_RADIUS = 2.3
_FOCUS_ORBIT_RADIUS = 7.5
_MAX_FOCUS_COUNT = 5
_BLUR_SIGMA = 0.6
_BACKGROUND_LEVEL = 10
"""In photons per pixel, like all intensities."""


@dataclass(frozen=True, eq=False)
class CellSample:
    """A simulated image with its ground truth.

    Attributes
    ----------
    name : str
    image : Image
        Axes CYX. The first channel is a DNA stain.
    strokes : (Y, X) ndarray of uint8
        Simulated annotations, with 0 for unlabelled pixels.
    names : dict of int to str
        The name of each class id.
    nuclei : (Y, X) ndarray of int
        The true object ids, from 1.
    true_values : (nucleus,) ndarray
        The quantity that the sample is for, in the order of the ids.
    """

    name: str
    image: Image
    strokes: NDArray[np.uint8]
    names: dict[int, str]
    nuclei: NDArray[np.intp]
    true_values: np.ndarray

    def to_rgb_sample(self) -> Sample:
        """Return the image as an 8-bit composite with the viewer's colours: DNA in magenta, the signal in green."""
        dna, signal = (255 * (channel / channel.max()) for channel in np.asarray(self.image.data))
        return Sample(self.name, np.dstack([dna, signal, dna]).astype(np.uint8), "YXS", self.strokes, None, self.names)


def create_translocation_sample(seed: int = 0) -> CellSample:
    """Return touching cells with a reporter. `true_values` is its nucleus-to-cytoplasm intensity ratio."""
    rng = np.random.default_rng(seed)
    centres, nuclei, cells = _draw_cells(rng)
    ratios = np.exp(rng.uniform(np.log(0.5), np.log(2.5), len(centres)))
    cytoplasm_levels = rng.uniform(110, 170, len(centres))
    reporter = np.where(
        nuclei, _fill_objects(nuclei, ratios * cytoplasm_levels), _fill_objects(cells, cytoplasm_levels)
    )
    image = _simulate_image(rng, nuclei, reporter, "reporter")
    strokes = draw_strokes((1 + (cells > 0) + (nuclei > 0)).astype(np.uint8), 2500, seed)
    return CellSample("translocation", image, strokes, {1: "background", 2: "cytoplasm", 3: "nucleus"}, nuclei, ratios)


def create_foci_sample(seed: int = 0) -> CellSample:
    """Return nuclei with DNA damage foci. `true_values` is the number of foci in each nucleus."""
    rng = np.random.default_rng(seed)
    centres, nuclei, _ = _draw_cells(rng)
    focus_counts = rng.integers(0, _MAX_FOCUS_COUNT + 1, len(centres))
    is_focus = np.zeros(nuclei.shape, bool)
    for centre, focus_count in zip(centres, focus_counts, strict=True):
        box, offsets = _compute_cell_offsets(centre)
        turns = rng.random() + rng.permutation(_MAX_FOCUS_COUNT)[:focus_count] / _MAX_FOCUS_COUNT
        for focus_offset in _FOCUS_ORBIT_RADIUS * np.exp(2j * np.pi * turns):
            is_focus[box] |= np.abs(offsets - focus_offset) < _FOCUS_RADIUS
    image = _simulate_image(rng, nuclei, np.select([is_focus, nuclei > 0], [260, 40], _BACKGROUND_LEVEL), "damage")
    strokes = draw_strokes((1 + (nuclei > 0) + is_focus).astype(np.uint8), 500, seed)
    strokes = np.maximum(strokes, draw_strokes((1 + (nuclei > 0)).astype(np.uint8) * ~is_focus, 2500, seed))
    return CellSample("foci", image, strokes, {1: "background", 2: "nucleus", 3: "focus"}, nuclei, focus_counts)


def create_marker_sample(seed: int = 0) -> CellSample:
    """Return nuclei of which some express a marker. `true_values` is whether each nucleus is positive."""
    rng = np.random.default_rng(seed)
    centres, nuclei, _ = _draw_cells(rng)
    is_positive = rng.permutation(len(centres)) < 0.4 * len(centres)
    levels = np.where(is_positive, 150, 35) * rng.uniform(0.75, 1.25, len(centres))
    image = _simulate_image(rng, nuclei, _fill_objects(nuclei, levels), "Ki67")
    strokes = draw_strokes((1 + (nuclei > 0)).astype(np.uint8), 2500, seed)
    return CellSample("marker", image, strokes, {1: "background", 2: "nucleus"}, nuclei, is_positive)


CELL_SAMPLES: dict[str, Callable[[], CellSample]] = {
    "translocation": create_translocation_sample,
    "foci": create_foci_sample,
    "marker": create_marker_sample,
}
"""The function that creates each sample, by its name in `woperator demo` and the napari manifest."""


def _draw_cells(rng: np.random.Generator) -> tuple[NDArray[np.float64], NDArray[np.intp], NDArray[np.intp]]:
    """Return the (cell, 2) centres of a jittered grid, and label images of the elliptical nuclei and of the cells."""
    centres = (np.indices(_GRID_SHAPE).reshape(2, -1).T + 1.0) * _CELL_PITCH
    centres += rng.uniform(-7, 7, centres.shape)
    shape = tuple((count + 1) * _CELL_PITCH for count in _GRID_SHAPE)
    rotations = np.exp(2j * np.pi * rng.random(len(centres)))
    major_radii = rng.uniform(14, 17, len(centres))
    minor_radii = rng.uniform(12, 14, len(centres))
    is_nucleus = np.zeros(shape, bool)
    is_cell = np.zeros(shape, bool)
    for centre, rotation, major_radius, minor_radius in zip(centres, rotations, major_radii, minor_radii, strict=True):
        box, offsets = _compute_cell_offsets(centre)
        rotated = offsets * rotation
        is_nucleus[box] |= np.hypot(rotated.real / major_radius, rotated.imag / minor_radius) < 1
        is_cell[box] |= np.hypot(rotated.real, 1.15 * rotated.imag) < _CELL_RADIUS
    nearest_ids = find_nearest_points(centres, shape) + 1
    return centres, nearest_ids * is_nucleus, nearest_ids * is_cell


def _compute_cell_offsets(centre: NDArray[np.float64]) -> tuple[tuple[slice, ...], NDArray[np.complex128]]:
    """Return a box that contains the cell at `centre`, and the offset of its pixels from `centre` as x + iy."""
    box = tuple(slice(int(position) - _CELL_RADIUS, int(position) + _CELL_RADIUS + 2) for position in centre)
    rows, columns = np.ogrid[box]
    return box, (columns - centre[1]) + 1j * (rows - centre[0])


def _fill_objects(objects: NDArray[np.intp], levels: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return an image with `levels[id - 1]` in each of `objects`, and the background level elsewhere."""
    return np.insert(levels, 0, _BACKGROUND_LEVEL)[objects]


def _simulate_image(rng: np.random.Generator, nuclei: NDArray[np.intp], signal: np.ndarray, signal_name: str) -> Image:
    """Return a DNA stain of `nuclei` and the channel `signal`, with optical blur and shot noise."""
    chromatin = 1 + ndimage.gaussian_filter(rng.normal(0, 0.5, nuclei.shape), 1.5) * (nuclei > 0)
    dna = _fill_objects(nuclei, rng.uniform(150, 210, nuclei.max())) * chromatin
    photons = ndimage.gaussian_filter(np.stack([dna, signal]), _BLUR_SIGMA, axes=(1, 2))
    pixels = rng.poisson(photons).astype(np.uint16)
    return Image(pixels, "CYX", (_PIXEL_SIZE_UM, _PIXEL_SIZE_UM), "um", channel_names=("DNA", signal_name))
