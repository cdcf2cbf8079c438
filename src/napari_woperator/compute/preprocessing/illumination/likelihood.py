"""The likelihood of cells under an intensity model and an illumination, and its derivatives.

Everything is in the units of the cells. Densities include the Jacobian of the gain, so that those of different
illuminations can be compared.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...runtime.jit import approximate_exp_negative, jitable, kernel, register_signature
from .cells import LEVEL, LOG_AMPLITUDE, LOG_ROUGHNESS
from .surfaces import GAIN, MIN_RELATIVE_GAIN, OFFSET, TERM_COUNT

F = np.float32
OUTLIER_DENSITY = F(1e-3)
"""The density of a cell that fits no component. It keeps debris from influencing the fit."""
WEIGHT, MEAN, LEVEL_DEVIATION, VARIANCE, AMPLITUDE_DEVIATION, ROUGHNESS = range(6)
"""The columns of `IntensityModel.table`."""
WEIGHT_ITERATION_COUNT = 6


class Problem(NamedTuple):
    """The arguments that all kernels share."""

    features: NDArray[np.float32]  # `Cells.features`
    basis: NDArray[np.float32]  # `Cells.basis`
    components: NDArray[np.float64]  # `IntensityModel.table`
    noise_within: float  # is added to each component's variance within a cell
    noise_between: float  # is added to the variance of each component's level


class Derivatives(NamedTuple):
    """The gradient of the log-likelihood at each cell, and the expected information if its component were known."""

    by_offset: NDArray[np.float32]
    by_gain: NDArray[np.float32]
    offset_offset: NDArray[np.float32]
    offset_gain: NDArray[np.float32]
    gain_gain: NDArray[np.float32]


PROBLEM = "f4[:, ::1], f4[:, ::1], f8[:, ::1], f8, f8"
"""The numba types of the fields of `Problem`."""


@jitable
def compute_densities(
    problem: Problem, surfaces: NDArray[np.float64], out: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.float32]]:
    """Fill `out` (component, cell) with each component's density.

    Return, for each cell, its level less the offset, the gain, and the logarithm of the gain over that at the centre.
    """
    cell_count = problem.features.shape[1]
    central_gain = surfaces[GAIN, 0]
    signal = np.zeros(cell_count, F)
    gain = np.zeros(cell_count, F)
    log_shading = np.empty(cell_count, F)
    for term in range(TERM_COUNT):
        offset_coefficient = F(surfaces[OFFSET, term])
        gain_coefficient = F(surfaces[GAIN, term] / central_gain)
        basis = problem.basis[term]
        for i in range(cell_count):
            signal[i] += offset_coefficient * basis[i]
            gain[i] += gain_coefficient * basis[i]
    for i in range(cell_count):
        shading = max(gain[i], F(MIN_RELATIVE_GAIN))
        ratio = (shading - F(1)) / (shading + F(1))
        log_shading[i] = F(2) * ratio * (F(1) + ratio * ratio * F(1 / 3))  # a series, which vectorises
        signal[i] = problem.features[LEVEL, i] - signal[i]
        gain[i] = shading * F(central_gain)

    log_amplitude = problem.features[LOG_AMPLITUDE]
    noise_between = F(problem.noise_between)
    for k in range(len(out)):
        mean, level_variance, expected_amplitude, signal_fraction, precision = _read_component(problem, k, central_gain)
        density = out[k]
        for i in range(cell_count):
            level_precision = F(1) / np.sqrt(gain[i] * gain[i] * level_variance + noise_between)
            level_error = (signal[i] - gain[i] * mean) * level_precision
            amplitude_error = (log_amplitude[i] - expected_amplitude - signal_fraction * log_shading[i]) * precision
            distance = F(0.5) * (level_error * level_error + amplitude_error * amplitude_error)
            density[i] = approximate_exp_negative(distance) * level_precision * precision if distance < F(16) else F(0)
    return signal, gain, log_shading


@jitable
def _read_component(problem: Problem, k: int, gain: float) -> tuple[np.float32, ...]:
    """Return the mean and variance of a component's normalised level, its log amplitude under `gain`, the fraction of
    its variance that is not noise, and the inverse deviation of its log amplitude."""
    component = problem.components[k]
    signal_variance = gain * gain * component[VARIANCE]
    variance = signal_variance + problem.noise_within
    return (
        F(component[MEAN]),
        F(component[LEVEL_DEVIATION] * component[LEVEL_DEVIATION]),
        F(0.5 * np.log(variance)),
        F(signal_variance / variance),
        F(1 / component[AMPLITUDE_DEVIATION]),
    )


@jitable
def mix_densities(densities: NDArray[np.float32], weights: NDArray[np.float64], out: NDArray[np.float32]) -> None:
    """Fill `out` (cell,) with the density of the mixture."""
    out.fill(OUTLIER_DENSITY)
    for k in range(len(densities)):
        weight = F(weights[k])
        density = densities[k]
        for i in range(len(out)):
            out[i] += weight * density[i]


@jitable
def compute_mean_log(values: NDArray[np.float32]) -> float:
    """Takes one logarithm for each product of 16 values, which float64 can hold."""
    total = 0.0
    for start in range(0, len(values), 16):
        product = 1.0
        for value in values[start : start + 16]:
            product *= value
        total += np.log(product)
    return total / len(values)


@jitable
def compute_derivatives(
    problem: Problem, surfaces: NDArray[np.float64], densities: NDArray[np.float32]
) -> tuple[float, Derivatives]:
    """Return the mean log-likelihood under the training weights, and its derivatives. `densities` is scratch."""
    signal, gain, log_shading = compute_densities(problem, surfaces, densities)
    weights = problem.components[:, WEIGHT].copy()
    mixture = np.empty(len(signal), F)
    mix_densities(densities, weights, mixture)
    # LLVM does not vectorise a loop that updates several rows of one array.
    by_offset = np.zeros(len(signal), F)
    by_gain = np.zeros(len(signal), F)
    offset_offset = np.zeros(len(signal), F)
    offset_gain = np.zeros(len(signal), F)
    gain_gain = np.zeros(len(signal), F)
    log_amplitude = problem.features[LOG_AMPLITUDE]
    noise_between = F(problem.noise_between)
    inverse_gain = np.empty(len(signal), F)
    for i in range(len(signal)):
        inverse_gain[i] = F(1) / gain[i]
    for k in range(len(densities)):
        mean, level_variance, expected_amplitude, signal_fraction, precision = _read_component(
            problem, k, surfaces[GAIN, 0]
        )
        weight = F(weights[k])
        sensitivity = signal_fraction * precision * precision
        density = densities[k]
        for i in range(len(signal)):
            responsibility = weight * density[i] / mixture[i]
            spread = gain[i] * gain[i] * level_variance
            level_precision = F(1) / (spread + noise_between)
            error = signal[i] - gain[i] * mean
            amplitude_error = log_amplitude[i] - expected_amplitude - signal_fraction * log_shading[i]
            by_spread = spread * level_precision * (error * error * level_precision - F(1))
            by_offset[i] += responsibility * error * level_precision
            by_gain[i] += responsibility * (
                mean * error * level_precision + (by_spread + sensitivity * amplitude_error) * inverse_gain[i]
            )
            density[i] = responsibility * level_precision
            gain_gain[i] += responsibility * sensitivity * signal_fraction * inverse_gain[i] * inverse_gain[i]
        for i in range(len(signal)):
            offset_offset[i] += density[i]
            offset_gain[i] += density[i] * mean
            gain_gain[i] += density[i] * mean * mean
    return compute_mean_log(mixture), Derivatives(by_offset, by_gain, offset_offset, offset_gain, gain_gain)


@register_signature(f"{PROBLEM}, f8[:, :, ::1]")
@kernel
def score_surfaces(
    features: NDArray[np.float32],
    basis: NDArray[np.float32],
    components: NDArray[np.float64],
    noise_within: float,
    noise_between: float,
    candidates: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return the mean log-likelihood of each of the (n, 2, 6) `candidates` under the training weights."""
    problem = Problem(features, basis, components, noise_within, noise_between)
    densities = np.empty((len(components), features.shape[1]), F)
    mixture = np.empty(features.shape[1], F)
    weights = components[:, WEIGHT].copy()
    scores = np.empty(len(candidates))
    for index in range(len(candidates)):
        compute_densities(problem, candidates[index], densities)
        mix_densities(densities, weights, mixture)
        scores[index] = compute_mean_log(mixture)
    return scores


@register_signature(f"{PROBLEM}, f8[:, ::1]")
@kernel
def score_composition(
    features: NDArray[np.float32],
    basis: NDArray[np.float32],
    components: NDArray[np.float64],
    noise_within: float,
    noise_between: float,
    surfaces: NDArray[np.float64],
) -> tuple[float, float, NDArray[np.float32], NDArray[np.float32]]:
    """Fit the component weights to the cells by expectation-maximisation.

    Returns
    -------
    free_score : float
        The mean log-likelihood under the fitted weights.
    tied_score : float
        The same under the mean of the fitted and the training weights.
    inlier_probability, excess_roughness : (cell,) float32
        The latter is the log-ratio of a cell's normalised roughness to that of its components, times the former.
    """
    problem = Problem(features, basis, components, noise_within, noise_between)
    component_count = len(components)
    cell_count = features.shape[1]
    densities = np.empty((component_count, cell_count), F)
    _, _, log_shading = compute_densities(problem, surfaces, densities)
    by_cell = np.ascontiguousarray(densities.T)  # so that the sums over cells vectorise too
    mixture = np.empty(cell_count, F)
    weights = np.full(component_count, 1 / component_count)
    sums = np.empty(component_count, F)
    for _ in range(WEIGHT_ITERATION_COUNT):
        mix_densities(densities, weights, mixture)
        sums.fill(0)
        for i in range(cell_count):
            inverse = F(1) / mixture[i]
            for k in range(component_count):
                sums[k] += by_cell[i, k] * inverse
        total = 0.0
        for k in range(component_count):
            weights[k] = weights[k] * sums[k] + 1e-6
            total += weights[k]
        for k in range(component_count):
            weights[k] /= total

    factors = np.empty(component_count)
    for k in range(component_count):
        factors[k] = (weights[k] + components[k, WEIGHT]) / 2
    mix_densities(densities, factors, mixture)
    tied_score = compute_mean_log(mixture)
    mix_densities(densities, weights, mixture)

    for k in range(component_count):
        factors[k] = weights[k] * 0.5 * np.log(components[k, ROUGHNESS] * surfaces[GAIN, 0] * surfaces[GAIN, 0])
    expected_roughness = np.empty(cell_count, F)
    mix_densities(densities, factors, expected_roughness)
    inlier_probability = np.empty(cell_count, F)
    excess_roughness = np.empty(cell_count, F)
    for i in range(cell_count):
        inlier_probability[i] = F(1) - OUTLIER_DENSITY / mixture[i]
        expected = (expected_roughness[i] - OUTLIER_DENSITY) / mixture[i]
        excess_roughness[i] = inlier_probability[i] * (features[LOG_ROUGHNESS, i] - log_shading[i]) - expected
    return compute_mean_log(mixture), tied_score, inlier_probability, excess_roughness
