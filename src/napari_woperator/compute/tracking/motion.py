"""How the objects of a movie move and change between frames, fitted to the present estimate of their moves."""

import numpy as np
from scipy.special import expit

from .detections import Detections
from .distributions import StudentT, fit_logistic_regression, subsample_rows
from .drift import MIN_OBJECT_COUNT
from .events import NO_ROW, Events

CONTEXT_LENGTH = 3
"""How many links before and after an object count as evidence of its motion, and that it is not spurious."""
_MIN_FEATURE_SCALE = 0.01
_MIN_STEP_IN_DIAMETERS = 0.02
_DEFORMATION_IN_DIAMETERS = 0.2
"""The typical displacement of a centroid when the object changes its shape abruptly, or divides."""
_ABRUPT_PRIOR_WEIGHTS = np.array([-3.0, 1.5, 1.5])


class TrackContext:
    """What the moves on one side of each object, earlier or later, say about it. Arrays have one entry for each row."""

    def __init__(self, rows: np.ndarray, neighbours: np.ndarray, velocities: np.ndarray, row_count: int) -> None:
        self.neighbours = np.full(row_count, NO_ROW, np.int32)
        self.neighbours[rows] = neighbours
        self.velocities = np.zeros((row_count, velocities.shape[1]), np.float32)
        self.velocities[rows] = velocities
        self.link_counts = np.zeros(row_count, np.int8)
        self.total_speeds = np.zeros(row_count, np.float32)
        self.terminals = np.arange(row_count, dtype=np.int32)  # the furthest row within CONTEXT_LENGTH links
        speeds = np.linalg.norm(self.velocities, axis=1)
        for _ in range(CONTEXT_LENGTH):
            is_linked = self.neighbours[self.terminals] != NO_ROW
            self.link_counts += is_linked
            self.total_speeds += speeds[self.terminals]
            self.terminals = np.where(is_linked, self.neighbours[self.terminals], self.terminals)


class MotionModel:
    """The density of an object's next position and features: a mixture of smooth and abrupt change.

    Attributes
    ----------
    positions, features : ndarray
        Those of `detections`, less the drift and the intensity changes that all objects share.
    diameter, speed : float
        The median diameter, and the median length of a step.
    step, change : StudentT
        The distributions of a smooth step and of a smooth change of features, over one median frame interval.
    abrupt_step, population : StudentT
        The distributions of an abrupt step, and of the features themselves.
    """

    def __init__(self, detections: Detections, drift: np.ndarray, moves: Events) -> None:
        self.detections = detections
        self.positions = detections.positions - drift[detections.frames]
        self.features = _remove_common_changes(detections, moves)
        self.diameter = float(np.median(detections.diameters))
        velocities = self.get_steps(moves.sources, moves.targets)
        velocities /= detections.get_intervals(moves.sources, moves.targets)[:, None]
        self.past = TrackContext(moves.targets, moves.sources, velocities, len(detections))
        self.future = TrackContext(moves.sources, moves.targets, velocities, len(detections))
        sources = subsample_rows(moves.sources)
        targets = subsample_rows(moves.targets)
        self._fit_steps(sources, targets)
        self._fit_changes(sources, targets)
        self._fit_mixture(sources, targets)

    def predict_positions(self, rows: np.ndarray) -> np.ndarray:
        """Return where `rows` are expected one median frame interval later."""
        return self.positions[rows] + 2 * self._persistence * self.past.velocities[rows]

    def compute_log_density(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        smooth, abrupt = self._compute_component_densities(sources, targets)
        log_odds = self._describe_volatility(sources, targets) @ self._abrupt_weights
        return np.logaddexp(smooth, abrupt + log_odds) - np.logaddexp(0, log_odds)

    def get_steps(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.positions[targets] - self.positions[sources]

    def get_time_scales(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the root of each interval, as for diffusion. It has a floor, as localisation noise does not shrink."""
        return np.sqrt(np.maximum(np.abs(self.detections.get_intervals(sources, targets)), 0.25))

    def _get_context_steps(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        intervals = self.detections.get_intervals(sources, targets)
        return (self.past.velocities[sources] + self.future.velocities[targets]) * intervals[:, None]

    def _get_step_scales(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the time scale times the speed of each pair's tracks relative to the movie's, shrunk towards 1."""
        total_speeds = (self.past.total_speeds[sources] + self.future.total_speeds[targets]) / self.speed
        link_counts = self.past.link_counts[sources] + self.future.link_counts[targets]
        prior_count = 2 * CONTEXT_LENGTH
        return (total_speeds + prior_count) / (link_counts + prior_count) * self.get_time_scales(sources, targets)

    def _compute_component_densities(self, sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        steps = self.get_steps(sources, targets)
        residuals = steps - self._persistence * self._get_context_steps(sources, targets)
        changes = self.features[targets] - self.features[sources]
        time_scales = self.get_time_scales(sources, targets)
        smooth = self.step.compute_log_density(residuals, self._get_step_scales(sources, targets))
        smooth += self.change.compute_log_density(changes, time_scales)
        abrupt = self.abrupt_step.compute_log_density(steps, time_scales)
        abrupt += self._abrupt_change.compute_log_density(changes)
        return smooth, abrupt

    def _describe_volatility(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [np.ones(len(sources)), self._past_volatility[sources], self._future_volatility[targets]]
        )

    def _fit_steps(self, sources: np.ndarray, targets: np.ndarray) -> None:
        steps = self.get_steps(sources, targets)
        lengths = np.linalg.norm(steps, axis=1)
        min_step = _MIN_STEP_IN_DIAMETERS * self.diameter
        self.speed = max(float(np.median(lengths)), min_step) if len(lengths) else self.diameter
        # A robust regression of each step on the sum of the steps before and after it.
        context_steps = self._get_context_steps(sources, targets)
        context_squares = np.square(context_steps).sum(axis=1)
        weights = 1 / (self.speed**2 + lengths**2 + context_squares)
        slope = weights @ (steps * context_steps).sum(axis=1) / (weights @ context_squares + 1)
        self._persistence = float(np.clip(slope, 0, 0.5))
        residuals = (steps - self._persistence * context_steps) / self._get_step_scales(sources, targets)[:, None]
        ones = np.ones(self.detections.ndim)
        self.step = StudentT.from_scales(self.speed * ones).fit_posterior(residuals).widen(min_step * ones)
        self.abrupt_step = self.step.widen(_DEFORMATION_IN_DIAMETERS * self.diameter * ones)

    def _fit_changes(self, sources: np.ndarray, targets: np.ndarray) -> None:
        changes = (self.features[targets] - self.features[sources]) / self.get_time_scales(sources, targets)[:, None]
        ones = np.ones(changes.shape[1])
        self.change = StudentT.from_scales(0.1 * ones).fit_posterior(changes).widen(_MIN_FEATURE_SCALE * ones)
        prior = StudentT.from_scales(0.3 * ones, np.median(subsample_rows(self.features), axis=0))
        self.population = prior.fit_posterior(self.features).widen(self.change.scales)
        self._abrupt_change = StudentT(0 * ones, self.population.scatter)

    def _fit_mixture(self, sources: np.ndarray, targets: np.ndarray) -> None:
        """Fit the odds of an abrupt change to whether the adjacent changes are abrupt, as they are around mitosis."""
        self._past_volatility = self._estimate_volatility(self.past)
        self._future_volatility = self._estimate_volatility(self.future)
        predictors = self._describe_volatility(sources, targets)
        smooth, abrupt = self._compute_component_densities(sources, targets)
        self._abrupt_weights = _ABRUPT_PRIOR_WEIGHTS
        for _ in range(2):
            responsibilities = expit(abrupt - smooth + predictors @ self._abrupt_weights)
            self._abrupt_weights = fit_logistic_regression(predictors, responsibilities, _ABRUPT_PRIOR_WEIGHTS)

    def _estimate_volatility(self, context: TrackContext) -> np.ndarray:
        """Return the probability that each row differs abruptly from its neighbour in `context`; 1 if it has none."""
        changes = self.features - self.features[context.neighbours]
        log_odds = self._abrupt_change.compute_log_density(changes) - self.change.compute_log_density(changes)
        return np.where(context.neighbours == NO_ROW, 1, expit(log_odds - 1)).astype(np.float32)


def _remove_common_changes(detections: Detections, moves: Events) -> np.ndarray:
    """Return the features less the intensity changes that all objects share, such as flicker and bleaching."""
    features = detections.features.copy()
    moves = moves.select(np.argsort(moves.targets))
    changes = features[moves.targets, 2:] - features[moves.sources, 2:]
    bounds = np.searchsorted(detections.frames[moves.targets], np.arange(1, detections.frame_count))
    common_changes = np.zeros((detections.frame_count, changes.shape[1]))
    for frame, frame_changes in enumerate(np.split(changes, bounds)):
        if len(frame_changes) >= MIN_OBJECT_COUNT:
            common_changes[frame] = np.median(frame_changes, axis=0)
    features[:, 2:] -= common_changes.cumsum(axis=0)[detections.frames]
    return features
