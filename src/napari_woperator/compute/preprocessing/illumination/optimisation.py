"""Kernels that fit surfaces: by maximum likelihood under an intensity model, and by robust least squares."""

import numpy as np
from numpy.typing import NDArray

from ...runtime.jit import jitable, kernel, register_signature
from .likelihood import PROBLEM, Derivatives, Problem, compute_derivatives
from .surfaces import GAIN, OFFSET, TERM_COUNT

F = np.float32
MAX_EVALUATION_COUNT = 14
SCORE_TOLERANCE = 1e-4
"""The search ends when a step would raise the mean log-likelihood by less."""
SHADING_RIDGE = 0.03
"""Nats per squared relative slope or curvature of the gain, which the cells of an empty area do not constrain."""


@register_signature(f"{PROBLEM}, f8[:, :, ::1], f8[:, ::1]")
@kernel
def maximise_likelihood(
    features: NDArray[np.float32],
    basis: NDArray[np.float32],
    components: NDArray[np.float64],
    noise_within: float,
    noise_between: float,
    directions: NDArray[np.float64],
    start: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return the local maximum of `start` plus a combination of the (n, 2, 6) `directions`, found by BFGS."""
    problem = Problem(features, basis, components, noise_within, noise_between)
    count = len(directions)
    cell_count = features.shape[1]
    effects = np.zeros((count, 2, cell_count), F)  # of each direction on the offset and the gain at each cell
    for j in range(count):
        for row in range(2):
            for term in range(TERM_COUNT):
                coefficient = F(directions[j, row, term])
                for i in range(cell_count if coefficient else 0):
                    effects[j, row, i] += coefficient * basis[term, i]
    densities = np.empty((len(components), cell_count), F)
    gradient = np.zeros(count)
    trial_gradient = np.empty(count)
    step = np.zeros(count)
    information = np.empty((count, count))
    best = start.copy()
    best_score = -np.inf
    trial = start.copy()
    for evaluation in range(MAX_EVALUATION_COUNT):
        score, derivatives = compute_derivatives(problem, trial, densities)
        score -= _project_gradient(derivatives, effects, directions, trial, trial_gradient)
        if evaluation == 0:
            _project_information(derivatives, effects, start[GAIN, 0], information)
        else:
            _update_information(information, step, gradient, trial_gradient)
        if score > best_score:
            best_score = score
            best = trial.copy()
            gradient = trial_gradient.copy()
            step = gradient.copy()
            solve_linear_system(information.copy(), step)
        else:
            for j in range(count):
                step[j] /= 3
        improvement = 0.0
        gain_change = 0.0
        for j in range(count):
            improvement += step[j] * gradient[j] / 2
            gain_change += step[j] * directions[j, GAIN, 0]
        if not improvement > SCORE_TOLERANCE:
            break
        damping = max(1.0, 3 * abs(gain_change) / best[GAIN, 0])  # the gain changes by at most a third
        trial = best.copy()
        for j in range(count):
            step[j] /= damping
            for row in range(2):
                for term in range(TERM_COUNT):
                    trial[row, term] += step[j] * directions[j, row, term]
    return best


@jitable
def _project_gradient(
    derivatives: Derivatives,
    effects: NDArray[np.float32],
    directions: NDArray[np.float64],
    surfaces: NDArray[np.float64],
    out: NDArray[np.float64],
) -> float:
    """Fill `out` with the gradient of the penalised score along each direction, and return the penalty."""
    by_offset, by_gain, _, _, _ = derivatives
    ridge = SHADING_RIDGE / (surfaces[GAIN, 0] * surfaces[GAIN, 0])
    for j in range(len(out)):
        total = 0.0
        for i in range(len(by_offset)):
            total += by_offset[i] * effects[j, OFFSET, i] + by_gain[i] * effects[j, GAIN, i]
        out[j] = total / len(by_offset)
        for term in range(1, TERM_COUNT):
            out[j] -= ridge * surfaces[GAIN, term] * directions[j, GAIN, term]
    penalty = 0.0
    for term in range(1, TERM_COUNT):
        penalty += ridge * surfaces[GAIN, term] * surfaces[GAIN, term] / 2
    return penalty


@jitable
def _project_information(
    derivatives: Derivatives, effects: NDArray[np.float32], gain: float, out: NDArray[np.float64]
) -> None:
    _, _, offset_offset, offset_gain, gain_gain = derivatives
    cell_count = len(gain_gain)
    for j in range(len(out)):
        for m in range(j + 1):
            total = 0.0
            for i in range(cell_count):
                by_offset = offset_offset[i] * effects[m, OFFSET, i] + offset_gain[i] * effects[m, GAIN, i]
                by_gain = offset_gain[i] * effects[m, OFFSET, i] + gain_gain[i] * effects[m, GAIN, i]
                total += effects[j, OFFSET, i] * by_offset + effects[j, GAIN, i] * by_gain
            out[j, m] = total / cell_count
            out[m, j] = total / cell_count
        out[j, j] = out[j, j] * 1.0001 + SHADING_RIDGE / (gain * gain)  # keeps it positive definite


@jitable
def _update_information(
    information: NDArray[np.float64], step: NDArray[np.float64], before: NDArray[np.float64], after: NDArray[np.float64]
) -> None:
    """The BFGS update from the gradients `before` and `after` a step, with Powell's damping."""
    count = len(step)
    predicted = np.zeros(count)
    observed = np.empty(count)
    predicted_curvature = 0.0
    observed_curvature = 0.0
    for j in range(count):
        for m in range(count):
            predicted[j] += information[j, m] * step[m]
        observed[j] = before[j] - after[j]
        predicted_curvature += predicted[j] * step[j]
        observed_curvature += observed[j] * step[j]
    if observed_curvature < 0.2 * predicted_curvature:
        fraction = 0.8 * predicted_curvature / (predicted_curvature - observed_curvature)
        for j in range(count):
            observed[j] = fraction * observed[j] + (1 - fraction) * predicted[j]
        observed_curvature = 0.2 * predicted_curvature
    for j in range(count):
        for m in range(count):
            information[j, m] += observed[j] * observed[m] / observed_curvature
            information[j, m] -= predicted[j] * predicted[m] / predicted_curvature


@register_signature("f4[:, ::1], f4[::1], f8[::1]")
@kernel
def fit_surface(
    basis: NDArray[np.float32], levels: NDArray[np.float32], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the 6 coefficients of the weighted least-squares surface through the first `len(weights)` cells."""
    normal = np.zeros((TERM_COUNT, TERM_COUNT))
    coefficients = np.zeros(TERM_COUNT)
    for i in range(len(weights)):
        for j in range(TERM_COUNT):
            coefficients[j] += weights[i] * basis[j, i] * levels[i]
            for k in range(TERM_COUNT):
                normal[j, k] += weights[i] * basis[j, i] * basis[k, i]
    for j in range(1, TERM_COUNT):
        normal[j, j] += 1e-4 * normal[0, 0]
    solve_linear_system(normal, coefficients)
    return coefficients


@jitable
def solve_linear_system(matrix: NDArray[np.float64], values: NDArray[np.float64]) -> None:
    """Solve a positive definite system in place. Unlike LAPACK's, the result is the same on every processor."""
    for i in range(len(values)):
        for j in range(len(values)):
            if j != i:
                factor = matrix[j, i] / matrix[i, i]
                values[j] -= factor * values[i]
                for k in range(len(values)):
                    matrix[j, k] -= factor * matrix[i, k]
    for i in range(len(values)):
        values[i] /= matrix[i, i]
