"""The log odds of events, fitted to the events that the previous iteration selected in the same movie."""

import numpy as np

from .detections import Detections
from .distributions import StudentT
from .events import EventKind, Events
from .motion import MotionModel
from .rates import fit_rates

_MISSED_FRAME_COST = -np.log(0.05)
_SIZE, _ELONGATION = range(2)

# Prior scales, on top of the movie's own variation between frames. Features and separations are logarithms.
_DIVISION_CHANGE_SCALE = 0.3
_SISTER_DIFFERENCE_SCALE = 0.15
_SEPARATION_SCALE = 0.3
_FRAGMENT_SCALE = 0.05
_FRAGMENT_SHAPE_SCALE = 0.5


class EventModel:
    """Log odds of moves, gaps, divisions, splits and merges, against their tracks ending and starting.

    Parameters
    ----------
    detections : Detections
    drift : ndarray of shape (frame, ndim)
    events : Events
        The present estimate, from which all scales and rates are taken.
    is_initial : bool
        Whether `events` are only mutual nearest neighbours, which say nothing about rates.
    """

    def __init__(self, detections: Detections, drift: np.ndarray, events: Events, is_initial: bool) -> None:
        self.detections = detections
        self.motion = MotionModel(detections, drift, events.select_kinds(EventKind.MOVE))
        self.rates = fit_rates(self.motion, drift, events, is_initial)
        volume = np.prod(detections.field_size + detections.spacing)
        self._object_density = self.motion.population.compute_log_density(self.motion.features)
        self._object_density += np.log(len(detections) / detections.frame_count / volume)
        self._start_density = self.rates.start_log_odds + self._object_density
        self._fit_divisions(events.select_kinds(EventKind.DIVISION))

    def score_moves(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        density = self.motion.compute_log_density(sources, targets)
        return density - self.rates.end_log_odds[sources] - self._start_density[targets]

    def score_gaps(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """At the border, an exit and an entry explain the same, so a gap needs both objects inside the field."""
        missed_counts = self.detections.frames[targets] - self.detections.frames[sources] - 1
        inside = (1 - self.rates.exit_proximities[sources]) * (1 - self.rates.entry_proximities[targets])
        prior = self.rates.gap_log_odds - missed_counts * _MISSED_FRAME_COST + np.log(inside + 1e-6)
        return prior + self.motion.compute_log_density(sources, targets) - self._start_density[targets]

    def score_divisions(self, mothers: np.ndarray, daughters: np.ndarray, sisters: np.ndarray) -> np.ndarray:
        offsets, separations, changes, differences = self._describe_divisions(mothers, daughters, sisters)
        return (
            self._division_offset.compute_log_density(offsets, self.motion.get_time_scales(mothers, daughters))
            + self._division_separation.compute_log_density(separations)
            - self._compute_log_jacobian(np.exp(separations[:, 0]) * self.motion.diameter)
            + self._division_change.compute_log_density(changes)
            + self._sister_difference.compute_log_density(differences)
            + self.rates.division_log_odds[mothers]
            - self.rates.end_log_odds[mothers]
            - self._start_density[daughters]
            - self._start_density[sisters]
        )

    def score_splits(self, sources: np.ndarray, targets: np.ndarray, partners: np.ndarray) -> np.ndarray:
        return (
            self._compute_fragment_density(sources, targets, partners)
            - self.rates.end_log_odds[sources]
            - self._start_density[targets]
            - self._start_density[partners]
        )

    def score_merges(self, sources: np.ndarray, targets: np.ndarray, partners: np.ndarray) -> np.ndarray:
        """A merge is scored as a split in reverse time."""
        return (
            self._compute_fragment_density(targets, sources, partners)
            - self.rates.start_log_odds[targets]
            - (self.rates.end_log_odds[sources] + self._object_density[sources])
            - (self.rates.end_log_odds[partners] + self._object_density[partners])
        )

    def _compute_log_jacobian(self, distances: np.ndarray) -> np.ndarray:
        """Return what converts the density of a log distance to that of a vector between an unordered pair."""
        ndim = self.detections.ndim
        return np.log((ndim - 1) * np.pi) + ndim * np.log(distances)

    def _describe_divisions(
        self, mothers: np.ndarray, daughters: np.ndarray, sisters: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the daughters' mean step, log distance in diameters, mean feature change and feature difference."""
        motion = self.motion
        offsets = (motion.get_steps(mothers, daughters) + motion.get_steps(mothers, sisters)) / 2
        distances = np.linalg.norm(motion.get_steps(daughters, sisters), axis=1, keepdims=True)
        changes = (motion.features[daughters] + motion.features[sisters]) / 2 - motion.features[mothers]
        differences = motion.features[daughters] - motion.features[sisters]
        return offsets, np.log(distances / motion.diameter + 0.01), changes, differences

    def _fit_divisions(self, divisions: Events) -> None:
        """The prior is two similar daughters of half the size, a diameter apart and centred on their mother."""
        motion = self.motion
        offsets, separations, changes, differences = self._describe_divisions(
            divisions.sources, divisions.targets, divisions.partners
        )
        offsets /= motion.get_time_scales(divisions.sources, divisions.targets)[:, None]
        self._division_offset = motion.abrupt_step.fit_posterior(np.vstack([offsets, -offsets]))
        prior = StudentT.from_scales(np.array([_SEPARATION_SCALE]), np.log(np.hypot(1, motion.speed / motion.diameter)))
        self._division_separation = prior.fit_posterior(separations)
        prior = StudentT.from_scales(np.hypot(motion.change.scales, _DIVISION_CHANGE_SCALE))
        prior.mean[_SIZE] = -np.log(2)
        self._division_change = prior.fit_posterior(changes)
        prior = StudentT.from_scales(np.hypot(motion.change.scales, _SISTER_DIFFERENCE_SCALE))
        self._sister_difference = prior.fit_posterior(np.vstack([differences, -differences]))

    def _compute_fragment_density(self, unions: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """Return the log density that two touching fragments have the centroid, size and intensity of `unions`."""
        motion = self.motion
        features = motion.features
        log_sizes = np.logaddexp(features[firsts, _SIZE], features[seconds, _SIZE])
        fractions = np.exp(features[firsts, _SIZE] - log_sizes)[:, None]
        offsets = fractions * motion.get_steps(unions, firsts) + (1 - fractions) * motion.get_steps(unions, seconds)
        offset_distribution = motion.step.widen(np.full(self.detections.ndim, _FRAGMENT_SCALE * motion.diameter))
        changes = fractions * features[firsts] + (1 - fractions) * features[seconds] - features[unions]
        changes[:, _SIZE] = log_sizes - features[unions, _SIZE]
        change_scales = np.hypot(motion.change.scales, _FRAGMENT_SCALE)
        change_scales[_ELONGATION] = _FRAGMENT_SHAPE_SCALE
        difference_distribution = StudentT(np.zeros(features.shape[1]), 2 * motion.population.scatter)
        difference_distribution.scatter[_SIZE, _SIZE] += _FRAGMENT_SHAPE_SCALE**2
        contact_distances = (self.detections.diameters[firsts] + self.detections.diameters[seconds]) / 2
        distances = np.linalg.norm(motion.get_steps(firsts, seconds), axis=1) + 0.01 * contact_distances
        separations = np.log(distances / contact_distances)[:, None]
        return (
            self.rates.error_log_odds
            + offset_distribution.compute_log_density(offsets, motion.get_time_scales(unions, firsts))
            + StudentT.from_scales(change_scales).compute_log_density(changes)
            + StudentT.from_scales(np.array([_SEPARATION_SCALE])).compute_log_density(separations)
            - self._compute_log_jacobian(distances)
            + difference_distribution.compute_log_density(features[firsts] - features[seconds])
        )
