"""Estimation of the size of the finest detail in an image from its power spectrum."""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

PATCH_SIZES = (128, 384)
"""The side lengths of the patches whose spectra are computed. The second is used if the detail is too coarse."""
MAX_PATCH_COUNT = 12
SIGNAL_THRESHOLDS = ((1, 0.02), (3, 0.05))
"""Two tests for signal at a frequency: (minimum signal-to-noise ratio, minimum fraction of the peak gradient power)."""
SHARP_EDGE_RATIO = 0.4
"""If the edge power beyond the cutoff exceeds this fraction of that below it, edges are sharp and masked by noise."""
NOISE_FRACTIONS = (0.03, 0.2)
NOISE_CORRECTIONS = (1, 2.5)
"""The detail size is divided by a factor that is interpolated in `NOISE_CORRECTIONS`, by the position in
`NOISE_FRACTIONS` of the noise at the cutoff relative to the peak gradient power."""


def estimate_detail_size(planes: Sequence[np.ndarray]) -> float | None:
    """Return half the shortest wavelength that contains signal, in pixels; None if the 2D `planes` are pure noise."""
    for patch_size in PATCH_SIZES:
        patch_size = min(patch_size, *(min(plane.shape) for plane in planes))
        detail_size = _measure_detail_size(_select_patches(planes, patch_size))
        if detail_size is None or detail_size < patch_size / 16:
            break
    return detail_size


def _select_patches(planes: Sequence[np.ndarray], size: int) -> np.ndarray:
    """Return the finite patches with the highest contrast, with shape (n, size, size).

    The selection ignores the positions of the labels, so that adding a stroke does not change the scale.
    """
    stride = size // 2
    grids = [sliding_window_view(plane, (size, size))[::stride, ::stride] for plane in planes]
    patches = [patch for grid in grids for row in grid for patch in row]
    centre = slice(size // 4, 3 * size // 4, 2)
    centre_values = np.array([patch[centre, centre] for patch in patches], float).reshape(len(patches), -1)
    sorted_values = np.sort(np.where(np.isfinite(centre_values), centre_values, 0))  # faster than `np.quantile`
    tail_count = sorted_values.shape[1] // 20
    low, high = sorted_values[:, tail_count], sorted_values[:, -1 - tail_count]
    order = np.argsort(low - high, kind="stable")
    finite_patches = (patches[index] for index in order if np.isfinite(patches[index]).all())
    selected = list(itertools.islice(finite_patches, MAX_PATCH_COUNT)) or [np.zeros((size, size))]
    return np.array(selected, np.result_type(np.float32, *(plane.dtype for plane in planes)))


def _measure_detail_size(patches: np.ndarray) -> float | None:
    """Return `estimate_detail_size` for `patches` of shape (n, size, size)."""
    size = patches.shape[1]
    radial_power = _compute_radial_power(patches)
    noise_power = radial_power[size // 2 :].mean()
    signal_power = radial_power[: size // 2 + 1] - noise_power
    gradient_power = signal_power * np.arange(len(signal_power)) ** 2

    max_frequencies = []
    for min_ratio, min_fraction in SIGNAL_THRESHOLDS:
        is_above_noise = signal_power > min_ratio * noise_power
        is_strong = gradient_power > max(min_fraction * gradient_power.max(), 0)
        frequencies = np.flatnonzero(is_above_noise & is_strong)
        if not len(frequencies):
            return None
        max_frequencies.append(frequencies[-1])
    lenient_frequency, strict_frequency = max_frequencies
    cutoff = float(np.sqrt(lenient_frequency * strict_frequency))

    # The power of sharp edges falls as the inverse cube of the frequency, and continues to do so below the noise floor.
    power_below_cutoff = _fit_edge_power(signal_power, cutoff / 2, cutoff)
    power_above_cutoff = _fit_edge_power(signal_power, 1.25 * cutoff, 2.5 * cutoff)
    if power_above_cutoff > SHARP_EDGE_RATIO * power_below_cutoff:
        return 1.0
    # If the spectrum is still strong where it meets the noise, there is finer detail that averaging would reveal.
    noise_fraction = noise_power * lenient_frequency**2 / gradient_power.max()
    return size / 2 / cutoff / float(np.interp(noise_fraction, NOISE_FRACTIONS, NOISE_CORRECTIONS))


def _compute_radial_power(patches: np.ndarray) -> NDArray[np.floating]:
    """Return the radially averaged power spectrum of Hann-windowed `patches`, indexed by cycles per patch."""
    size = patches.shape[1]
    window = np.outer(np.hanning(size), np.hanning(size)).astype(np.float32)
    centred = patches - (patches * window).sum(axis=(1, 2), keepdims=True) / window.sum()
    spectra = scipy.fft.rfft2((centred / (np.abs(centred).max() or 1)).astype(np.float32) * window)
    power = (spectra.real**2 + spectra.imag**2).sum(axis=0)
    radii = np.rint(size * np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size))).astype(int).ravel()
    return np.bincount(radii, power.ravel()) / np.bincount(radii)


def _fit_edge_power(signal_power: np.ndarray, min_frequency: float, max_frequency: float) -> float:
    """Fit `signal_power = a / frequency**3` by least squares, weighting each ring by its length, and return `a`."""
    frequencies = np.arange(int(min_frequency) + 1, min(int(max_frequency) + 1, len(signal_power)))
    if not len(frequencies):
        return 0.0
    return float(signal_power[frequencies] @ frequencies**-2.0 / np.sum(frequencies**-5.0))
