"""The kernels of the illumination estimate against plain NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_woperator.compute import train
from napari_woperator.compute.preprocessing.illumination import likelihood
from napari_woperator.compute.preprocessing.illumination.cell_statistics import (
    find_cells_with_zeros,
    has_zero_area,
    measure_coarse_cells,
    measure_fine_cells,
)
from napari_woperator.compute.preprocessing.illumination.cells import LEVEL, LOG_AMPLITUDE, sample_cells
from napari_woperator.compute.preprocessing.illumination.optimisation import (
    fit_surface,
    maximise_likelihood,
    solve_linear_system,
)
from napari_woperator.compute.preprocessing.illumination.proposals import IlluminationSearch
from napari_woperator.compute.preprocessing.illumination.surfaces import GAIN, compute_basis, make_uniform_surfaces
from napari_woperator.samples import draw_strokes
from tests.scenes import make_cells

SEEDS = st.integers(0, 2**16)


@pytest.fixture(scope="module")
def channel():
    image, truth = make_cells(0)
    return train(image + 800, draw_strokes(truth)).normalisation.channels[0]


@given(SEEDS)
def test_cell_statistics_match_numpy(seed):
    image = np.random.default_rng(seed).gamma(2, 30, (56, 67)).astype(np.float32)
    fine = measure_fine_cells(image[None])
    cell = image[21:25, 33:37].astype(float)
    roughness = (np.mean(np.diff(cell, 2, axis=0) ** 2) + np.mean(np.diff(cell[::2], 2, axis=1) ** 2)) / 2
    actual = [statistic[0, 5, 8] for statistic in fine]
    np.testing.assert_allclose(actual, [cell.mean(), cell.var(ddof=1), roughness], 1e-4)

    binned = image[17:33, 33:49].reshape(8, 2, 8, 2).mean(axis=(1, 3), dtype=float)
    actual = [statistic[0, 1, 2] for statistic in measure_coarse_cells(image[None], fine)]
    np.testing.assert_allclose(actual, [binned.mean(), binned.var(), fine.roughness[0, 4:8, 8:12].mean()], 1e-4)


@given(st.floats(1e-30, 1e30), st.floats(-1e4, 1e4), st.sampled_from([4, 16]))
def test_cells_do_not_depend_on_exposure(gain, offset, cell_size):
    image = make_cells(0, size=200)[0][None]
    original = sample_cells(image, False, cell_size)
    changed = sample_cells((image + offset) * gain, False, cell_size)
    np.testing.assert_allclose(changed.features, original.features, atol=2e-3)
    np.testing.assert_allclose(changed.unit, original.unit * gain, 1e-3)
    np.testing.assert_allclose(changed.origin, (original.origin + offset) * gain, atol=1e-3 * changed.unit)


def test_noise_variance_is_estimated_without_bias():
    sample = sample_cells(np.random.default_rng(0).normal(100, 7, (1, 400, 400)), False, 4)
    assert np.sqrt(sample.noise_variance) * sample.unit == pytest.approx(7, rel=0.05)
    assert sample.structure_count < 1


def make_problem(channel):
    sample = sample_cells((make_cells(1)[0] + 800)[None], False, channel.model.cell_size)
    problem = likelihood.Problem(sample.features, sample.basis, channel.model.table, sample.noise_within, 0.01)
    return problem, sample.to_cell_units(make_uniform_surfaces(channel.centre, channel.spread))


def compute_expected_score(problem, surfaces):
    offset, gain = surfaces[:, 0]
    weight, mean, level_deviation, variance, amplitude_deviation, _ = problem.components.T[..., None]
    level_deviation = np.sqrt((gain * level_deviation) ** 2 + problem.noise_between)
    level_error = (problem.features[LEVEL] - offset - gain * mean) / level_deviation
    amplitude_error = (
        problem.features[LOG_AMPLITUDE] - np.log(gain**2 * variance + problem.noise_within) / 2
    ) / amplitude_deviation
    densities = np.exp(-(level_error**2 + amplitude_error**2) / 2) / (level_deviation * amplitude_deviation)
    return np.log((weight * densities).sum(axis=0) + likelihood.OUTLIER_DENSITY).mean()


@pytest.mark.parametrize("factor", [1, 0.7, 1.2])
def test_likelihood_is_that_of_a_gaussian_mixture(channel, factor):
    problem, surfaces = make_problem(channel)
    (score,) = likelihood.score_surfaces(*problem, factor * surfaces[None])
    assert score == pytest.approx(compute_expected_score(problem, factor * surfaces), abs=0.02)


def test_maximum_likelihood_fit_is_a_local_maximum(channel):
    problem, surfaces = make_problem(channel)
    directions = np.array([make_uniform_surfaces(1, 0), make_uniform_surfaces(0, 1)])
    best = maximise_likelihood(*problem, directions, 1.2 * surfaces)
    score = compute_expected_score(problem, best)
    assert score > compute_expected_score(problem, 1.2 * surfaces) + 0.1
    for direction in (*directions, *-directions):
        assert compute_expected_score(problem, best + 0.1 * direction) < score


def test_vignette_is_recovered(channel):
    y, x = np.ogrid[-1:1:400j, -1:1:400j]
    sample = sample_cells(
        ((make_cells(1)[0] + 800) * (1 - 0.2 * y * y + 0.1 * x))[None], False, channel.model.cell_size
    )
    search = IlluminationSearch(sample, channel, channel.model, rgb=False)
    start = search.evaluate_expected(make_uniform_surfaces(channel.centre, channel.spread))
    vignette = search.refine_on_all_cells(search.fit_vignette(start))
    gain = sample.to_pixel_units(vignette.surfaces)[GAIN]
    np.testing.assert_allclose(gain / channel.spread, [1, 0, 0.1, -0.2, 0, 0], atol=0.03)


@given(SEEDS)
def test_surface_fit_matches_least_squares(seed):
    rng = np.random.default_rng(seed)
    basis = compute_basis(rng.uniform(0, 500, (2, 100)), (500, 500)).astype(np.float32)
    levels = rng.normal(size=100).astype(np.float32)
    weights = rng.uniform(0.1, 1, 100)
    expected = np.linalg.lstsq((basis * np.sqrt(weights)).T, levels * np.sqrt(weights))[0]
    np.testing.assert_allclose(fit_surface(basis, levels, weights), expected, atol=5e-3)


@given(SEEDS, st.integers(1, 12))
def test_linear_system_is_solved(seed, size):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(size, size))
    matrix = root @ root.T + np.eye(size)
    values = rng.normal(size=size)
    expected = np.linalg.solve(matrix, values)
    solve_linear_system(matrix, values)
    np.testing.assert_allclose(values, expected, atol=1e-9)


@given(SEEDS, st.integers(5, 30), st.integers(5, 30))
def test_cells_with_zeros_match_numpy(seed, height, width):
    pieces = np.random.default_rng(seed).integers(0, 20, (2, width, height)).transpose(0, 2, 1)
    rows, columns = (height - 1) // 4, (width - 1) // 4
    cells = pieces[:, 1 : 1 + 4 * rows, 1 : 1 + 4 * columns].reshape(2, rows, 4, columns, 4)
    np.testing.assert_array_equal(find_cells_with_zeros(pieces), (cells == 0).any(axis=(2, 4)))


def test_zero_area_requires_every_pixel_of_four_cells():
    pieces = np.ones((1, 30, 30), np.uint8)
    pieces[0, 5:13, 9:17] = 0
    assert has_zero_area(pieces)
    for position in np.argwhere(pieces == 0):
        changed = pieces.copy()
        changed[*position] = 1
        assert not has_zero_area(changed)
