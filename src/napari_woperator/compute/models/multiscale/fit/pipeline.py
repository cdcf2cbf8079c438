"""The steps of training a `MultiscaleModel`, in order."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ....dataset.training_samples import TrainingSamples
from ....features.feature_sets import FeatureSet
from ....features.points import FEATURE_MAP, THRESHOLD
from ....features.registry import IS_DERIVATIVE, IS_STAGE_OUTPUT
from ....runtime.rng import RandomState, create_rng
from ....settings import Multiscale
from ..model import MultiscaleModel
from ..novelty.fit import fit_feature_density
from ..postprocessing import SIGMAS
from ..stage import Stage
from .boosting import BoostedWindows, BoostingSchedule, allocate_values, boost_windows
from .calibration_sample import CalibrationSample
from .class_prior import estimate_class_prior, is_strong_prior
from .empty_field import create_empty_field
from .feature_cache import FeatureCache
from .feature_costs import compute_feature_costs
from .feature_sampling import (
    IS_COARSE,
    IS_FINE_TEXTURE,
    Candidates,
    add_noise,
    draw_image_candidates,
    draw_stage_output_candidates,
)
from .feature_selection import HIGH_ERROR, FeatureSelection, select_features
from .hyperparameters import MAX_VALUE_COUNT, Hyperparameters, draw_sample_indices
from .label_noise import move_inwards, relabel_overshoot
from .pixel_samples import PixelSamples
from .pseudo_labels import compute_sample_weights, draw_pseudo_labels
from .smoothing import choose_smoothing, is_light_smoothing_safe

LEVEL_NOISE_FACTOR = 0.8
"""The maximum `fine_noise_factor` with `FeatureSet.LEVEL`, whose few features cannot overfit much."""
MIN_PSEUDO_WEIGHT = 0.1
"""No pseudo-labels are drawn at or below this weight."""
MIN_PRIOR_FACTOR = 0.2
"""Below `HIGH_ERROR` without context, a prior for strokes would mostly move edges, and is scaled down. This much of it
remains, because a brush that is wider than a rare structure overstates its width."""
MAX_ERROR_WITHOUT_TEXTURE = 2 * HIGH_ERROR
"""Beside wide context, fine texture features are used only if the held-out error of `FeatureSet.LEVEL` exceeds this."""
LEVEL_WINDOW_FRACTION = 0.25
"""The fraction of the windows that use `FeatureSet.LEVEL` alone, if `FeatureSelection.starts_with_level`."""
STAGE_OUTPUT_FRACTION = 0.22
"""The probability that the second stage tries a candidate on the output of the first."""
MAX_CASCADE_CLASS_COUNT = 4
"""With more classes the first stage is unused: its cost grows with each class, and it no longer improves accuracy."""


def fit_multiscale(samples: TrainingSamples, method: Multiscale) -> MultiscaleModel:
    """Train a cascade of two stages.

    Parameters
    ----------
    samples : TrainingSamples
        The labelled pixels and their images, with the random seed and the progress callback.
    method : Multiscale
        The user's settings.

    Returns
    -------
    MultiscaleModel
        Equal arguments give an equal model, with any number of threads.
    """
    rng = create_rng(samples.seed)
    parameters = Hyperparameters.from_samples(samples, method)
    image_candidates = draw_image_candidates(samples, parameters.is_dense, rng)
    output_candidates = draw_stage_output_candidates(samples, parameters.is_dense, rng)
    all_points = np.concatenate([image_candidates.points, output_candidates.points])
    sample_count = min(parameters.sample_count, MAX_VALUE_COUNT // len(all_points))
    sample_indices = draw_sample_indices(samples, sample_count, parameters.is_balanced, rng)
    with FeatureCache(samples.select_samples(sample_indices), image_candidates.points, all_points, rng) as cache:
        labelled, order = cache.create_labelled_pixels(rng)
        selection = FeatureSelection(FeatureSet.ORIENTED, {})
        pixels = labelled
        if not parameters.is_exact:
            interior = move_inwards(labelled, samples, sample_indices[order])
            selection = select_features(cache, image_candidates, interior, parameters.is_dense, rng)
            if parameters.uses_strokes:
                labelled = relabel_overshoot(cache, image_candidates.select_finest(), labelled, interior)
                pixels = _add_inferred_samples(cache, image_candidates, labelled, interior, parameters, selection, rng)

        trainer = _CascadeTrainer(cache, pixels, image_candidates, output_candidates, parameters, selection, rng)
        first_windows = trainer.fit_first_stage()
        second_windows = trainer.fit_second_stage()
        first_stage = trainer.create_stage(first_windows)
        second_stage = trainer.create_stage(second_windows)
        bias, sigma = _choose_bias_and_sigma(cache, second_stage, labelled, parameters, method, selection)
        points = np.concatenate([first_stage.points, second_stage.points])
        gains = np.concatenate([first_windows.gains, second_windows.gains])
        uses_first_stage = IS_STAGE_OUTPUT[second_stage.points[..., FEATURE_MAP]].any()
        density = fit_feature_density(
            cache, labelled, points, gains, 0 if uses_first_stage else len(first_stage.points)
        )
    return MultiscaleModel(
        points=points,
        tables=np.concatenate([first_stage.tables, second_stage.tables]),
        is_observed=np.concatenate([first_windows.is_observed, second_windows.is_observed]),
        gains=gains,
        first_stage_size=np.array(len(first_stage.tables), np.int32),
        bias=bias,
        smoothing_index=np.array(np.abs(np.subtract(SIGMAS, sigma)).argmin(), np.int32),
        rgb=np.array(samples.is_rgb),
        z_scale=np.array(1 / samples.relative_spacing[0]),
        feature_set=np.array([selection.feature_set], np.int32),
        held_out_errors=np.array([selection.errors.get(member, -1) for member in FeatureSet], np.float32),
        **density.get_arrays(),
    )


def _add_inferred_samples(
    cache: FeatureCache,
    candidates: Candidates,
    labelled: PixelSamples,
    interior: PixelSamples,
    parameters: Hyperparameters,
    selection: FeatureSelection,
    rng: RandomState,
) -> PixelSamples:
    """Return the `labelled` pixels of strokes, with an empty field and pseudo-labels where `selection` needs them."""
    pixels = labelled
    if selection.feature_set != FeatureSet.LEVEL and not selection.is_texture:
        pixels += create_empty_field(cache, candidates, interior, rng)
    if _get_pseudo_weight(parameters, selection) > MIN_PSEUDO_WEIGHT:
        centred = _restrict_candidates(candidates, selection).select_centred()
        pixels += draw_pseudo_labels(cache, centred, labelled, selection.texture_need, rng)
    return pixels


def _get_pseudo_weight(parameters: Hyperparameters, selection: FeatureSelection) -> float:
    """Where simple features nearly suffice, the strokes are more reliable than a linear discriminant."""
    if selection.feature_set < FeatureSet.CONTEXT or selection.starts_with_level:
        return 0
    return parameters.pseudo_weight * (1 - selection.texture_need)


def _restrict_candidates(candidates: Candidates, selection: FeatureSelection) -> Candidates:
    """Return the `candidates` in the selected set.

    Beside wide context, fine texture features slow prediction, and add little unless intensities fail.
    """
    is_included = candidates.feature_sets <= selection.feature_set
    needs_texture = selection.is_texture or selection.level_error > MAX_ERROR_WITHOUT_TEXTURE
    if selection.feature_set >= FeatureSet.CONTEXT and not needs_texture:
        is_included &= ~IS_FINE_TEXTURE[candidates.map_indices]
    return candidates[is_included]


class _CascadeTrainer:
    """Boosts both stages on one value matrix, whose rows are `image_candidates` and then `output_candidates`."""

    def __init__(
        self,
        cache: FeatureCache,
        pixels: PixelSamples,
        image_candidates: Candidates,
        output_candidates: Candidates,
        parameters: Hyperparameters,
        selection: FeatureSelection,
        rng: RandomState,
    ) -> None:
        image_candidates = _restrict_candidates(image_candidates, selection)
        is_level = selection.feature_set == FeatureSet.LEVEL
        self._cache = cache
        self._pixels = pixels
        self._image_candidates = image_candidates
        self._output_candidates = output_candidates
        self._parameters = parameters
        self._selection = selection
        self._rng = rng
        self._uses_first_stage = not is_level and cache.samples.class_count <= MAX_CASCADE_CLASS_COUNT
        self._fine_noise_factor = min(parameters.fine_noise_factor, LEVEL_NOISE_FACTOR if is_level else 1)
        self._points = np.concatenate([image_candidates.points, output_candidates.points])
        # `LEVEL` and exact rules have few feature maps, and need those at full resolution to locate edges.
        self._costs = None if is_level or parameters.is_exact else compute_feature_costs(self._points)
        self._values = allocate_values(len(self._points), len(pixels))
        self._read_values(image_candidates, self._values[: len(image_candidates)])

    def fit_first_stage(self) -> BoostedWindows:
        """Fit to the labelled pixels alone, on fine features. An unused stage has one window, which files require.

        On textures it uses only derivatives: the second stage trusts its output, and a texture's intensity may vary.
        """
        candidates = self._image_candidates
        is_included = ~IS_COARSE & IS_DERIVATIVE if self._selection.is_texture else ~IS_COARSE
        candidate_weights = candidates.compute_probabilities(self._selection.feature_set)
        candidate_weights *= is_included[candidates.map_indices]
        schedule = self._parameters.first_schedule
        if not self._uses_first_stage:
            schedule = replace(schedule, window_count=1)
        trials = schedule.draw_trials(candidate_weights, self._rng)
        windows = self._boost_windows(trials, schedule, pseudo_weight=0, progress_stop=0.3)
        if self._uses_first_stage:
            self._cache.set_first_stage(self.create_stage(windows))
            self._read_values(self._output_candidates, self._values[len(candidates) :])
        return windows

    def fit_second_stage(self) -> BoostedWindows:
        """Fit to all pixels, on the features of the image and on the output of the first stage."""
        selection = self._selection
        feature_set = selection.feature_set
        output_fraction = STAGE_OUTPUT_FRACTION if self._uses_first_stage else 0
        candidate_weights = self._image_candidates.compute_probabilities(feature_set) * (1 - output_fraction)
        if output_fraction:
            output_weights = self._output_candidates.compute_probabilities(feature_set) * output_fraction
            candidate_weights = np.append(candidate_weights, output_weights)
        schedule = self._parameters.second_schedule
        trials = schedule.draw_trials(candidate_weights, self._rng)
        if selection.starts_with_level:
            level_weights = self._image_candidates.compute_probabilities(FeatureSet.LEVEL)
            level_trials = schedule.draw_trials(level_weights, self._rng)
            level_count = round(LEVEL_WINDOW_FRACTION * schedule.window_count)
            trials[:level_count] = level_trials[:level_count]
        return self._boost_windows(trials, schedule, _get_pseudo_weight(self._parameters, selection), progress_stop=0.9)

    def create_stage(self, windows: BoostedWindows) -> Stage:
        """Return `windows` with their candidate indices resolved to window points."""
        points = self._points[windows.candidate_indices]
        points[..., THRESHOLD] = windows.thresholds
        return Stage(points, windows.tables)

    def _read_values(self, candidates: Candidates, out: NDArray[np.int8]) -> None:
        self._cache.read_values(candidates, self._pixels, out)
        if not self._parameters.is_exact:
            add_noise(out, candidates, self._pixels, self._rng, self._fine_noise_factor)

    def _boost_windows(
        self,
        trial_candidates: NDArray[np.int64],
        schedule: BoostingSchedule,
        pseudo_weight: float,
        progress_stop: float,
    ) -> BoostedWindows:
        samples = self._cache.samples
        progress = samples.with_progress_range(self._cache.progress_fraction, progress_stop).progress
        self._cache.progress_fraction = progress_stop
        return boost_windows(
            self._values,
            trial_candidates,
            self._pixels.targets,
            compute_sample_weights(self._pixels, pseudo_weight),
            self._pixels.groups,
            samples.class_count,
            schedule,
            self._rng,
            progress,
            self._costs,
        )


def _choose_bias_and_sigma(
    cache: FeatureCache,
    second_stage: Stage,
    labelled: PixelSamples,
    parameters: Hyperparameters,
    method: Multiscale,
    selection: FeatureSelection,
) -> tuple[NDArray[np.int16], float]:
    """Return the (class - 1,) bias of the logits, and the sigma of the smoothing in pixels."""
    zero_bias = np.zeros(cache.samples.class_count - 1, np.int16)
    if parameters.is_exact:
        return zero_bias, 0 if method.smoothing == "auto" else method.smoothing
    sample = CalibrationSample.from_stage(cache, second_stage, labelled)
    prior = zero_bias
    if parameters.is_balanced:
        factor = 1.0
        if parameters.uses_strokes:
            factor = np.clip(selection.local_error / HIGH_ERROR, MIN_PRIOR_FACTOR, 1)
        prior = np.rint(factor * estimate_class_prior(sample, parameters.prior_weight)).astype(np.int16)
    sigma = method.smoothing
    if sigma == "auto":
        sigma = choose_smoothing(sample, prior, cache.samples.relative_spacing[0], selection, parameters.is_dense)
        if sigma == 1 and not is_light_smoothing_safe(
            cache, second_stage, prior, labelled, parameters.is_dense, selection.error
        ):
            sigma = 0
    # Wide smoothing favours the common classes by itself, which replaces all but a strong prior.
    return prior if sigma < 4 or is_strong_prior(prior, parameters.prior_weight) else zero_bias, sigma
