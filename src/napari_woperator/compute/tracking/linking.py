"""The tracking pipeline."""

from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Integral

import numpy as np

from ..data.image import Array, Image, ImageLike, as_array
from ..errors import InputError
from ..objects.measurement import measure_objects
from ..runtime.blas import single_threaded_blas
from ..runtime.progress import ProgressCallback
from .assignment import estimate_probabilities, select_events
from .corrections import LinkConstraints, TrackCorrection, TrackPoint
from .detections import Detections
from .drift import register_frames
from .events import EventKind, Events
from .hypotheses import generate_hypotheses
from .model import EventModel
from .segmentation_errors import resolve_events
from .settings import DEFAULT_MAX_GAP
from .tracks import Tracks

_ITERATION_COUNT = 3
_MEASURING_PROGRESS_FRACTION = 0.6
_UNSCORED_CONFIDENCE = 0.5
"""For a link that bridges a merge. It is the better of two assignments, and was no hypothesis of its own."""


def track_objects(
    objects: Array,
    image: ImageLike,
    *,
    max_gap: int = DEFAULT_MAX_GAP,
    divisions: bool = True,
    corrections: Sequence[TrackCorrection] = (),
    threads: int | None = None,
    progress: ProgressCallback | None = None,
) -> Tracks:
    """Link the objects of a movie into tracks. All scales and rates are estimated from the movie itself.

    Parameters
    ----------
    objects : array
        Object ids over the image's label axes, from any tool: NumPy, zarr or dask. They need be unique only within
        a frame. The array is read tile by tile.
    image : Image or array
        The movie, with its pixel size and frame times. A plain array has the axes TYX or TZYX.
    max_gap : int, optional
        For how many consecutive frames an object may go undetected and keep its track.
    divisions : bool, optional
        Whether objects can divide.
    corrections : sequence of TrackCorrection, optional
        Links and divisions to force or to forbid.
    threads : int, optional
        How many threads measure the objects.
    progress : callable, optional
        Called with the completed fraction. It may raise to cancel.
    """
    objects = as_array(objects)
    if not isinstance(image, Image):
        data = as_array(image)
        if len(data.shape) not in (3, 4):
            raise InputError(f"A movie without named axes must be TYX or TZYX, got shape {data.shape}.")
        image = Image(data, "TYX" if len(data.shape) == 3 else "TZYX")
    _validate_arguments(image, max_gap)
    report = progress or (lambda _: None)
    fraction = _MEASURING_PROGRESS_FRACTION
    table = measure_objects(objects, image, threads=threads, progress=lambda done: report(fraction * done))
    detections = Detections.from_table(table, image)
    del table  # several times the size of the detections
    constraints = LinkConstraints(corrections, detections, partial(_read_object_id, objects, image))
    return _link_detections(
        detections, constraints, max_gap, divisions, lambda done: report(fraction + (1 - fraction) * done)
    )


def link_objects(
    table: Mapping[str, np.ndarray],
    image: Image,
    *,
    max_gap: int = DEFAULT_MAX_GAP,
    divisions: bool = True,
    corrections: Sequence[TrackCorrection] = (),
    objects: Array | None = None,
    progress: ProgressCallback | None = None,
) -> Tracks:
    """Link the rows of a `table` of `measure_objects`, as `track_objects` does. No pixel of `image` is read.

    `objects` is read only at the points of `corrections`. Without it, a point addresses the nearest object.
    """
    _validate_arguments(image, max_gap)
    detections = Detections.from_table(table, image)
    constraints = LinkConstraints(corrections, detections, partial(_read_object_id, objects, image))
    return _link_detections(detections, constraints, max_gap, divisions, progress or (lambda _: None))


def _validate_arguments(image: Image, max_gap: int) -> None:
    if "T" not in image.axes:
        raise InputError(f"Tracking needs a movie, but the image has axes {image.axes}, without T.")
    if not isinstance(max_gap, Integral) or max_gap < 0:
        raise InputError(f"max_gap must be a non-negative number of frames, got {max_gap!r}.")


def _read_object_id(objects: Array | None, image: Image, point: TrackPoint) -> int:
    if objects is None:
        return 0
    frame, *coordinates = point
    z, y, x = (slice(index, index + 1) for index in (0, *coordinates)[-3:])
    return int(Image(objects, image.label_axes).read(frame, (z, y, x)).item())


@single_threaded_blas
def _link_detections(
    detections: Detections, constraints: LinkConstraints, max_gap: int, divisions: bool, progress: ProgressCallback
) -> Tracks:
    drift, sources, targets = register_frames(detections, partial(progress, 0))
    confidences = np.empty(0)
    if len(detections):
        events = Events.from_rows(EventKind.MOVE, sources, targets)
        for iteration in range(_ITERATION_COUNT):
            model = EventModel(detections, drift, events, is_initial=iteration == 0)
            check_cancelled = partial(progress, iteration / _ITERATION_COUNT)
            hypotheses = generate_hypotheses(model, events, max_gap, divisions, check_cancelled)
            hypotheses = constraints.filter_events(hypotheses)
            probabilities = estimate_probabilities(hypotheses)
            selected = hypotheses.select(select_events(hypotheses, probabilities))
            events = Events.concatenate([selected, constraints.create_forced_events()])
        sources, targets = resolve_events(events, model)
        # Resolving segmentation errors adds and removes links without regard to the constraints.
        is_allowed = constraints.allows(sources, targets)
        sources = sources[is_allowed]
        targets = targets[is_allowed]
        confidences = _compute_confidences(hypotheses, probabilities, sources, targets, len(detections))
    sources = np.concatenate([sources, constraints.forced_sources])
    targets = np.concatenate([targets, constraints.forced_targets])
    confidences = np.concatenate([confidences, np.ones(len(constraints.forced_sources))])
    order = np.lexsort((targets, sources))
    progress(1)
    return Tracks(
        detections.frames,
        detections.object_ids,
        detections.positions / detections.spacing,
        sources[order],
        targets[order],
        confidences[order],
        drift / detections.spacing,
        tuple(constraints.unresolved),
    )


def _compute_confidences(
    hypotheses: Events, probabilities: np.ndarray, sources: np.ndarray, targets: np.ndarray, row_count: int
) -> np.ndarray:
    """Return for each link the total probability of the hypotheses that contain it."""
    selected_sources = np.full(row_count, -1, np.int32)
    selected_sources[targets] = sources
    event_indices, candidate_sources, candidate_targets = hypotheses.list_links()
    is_selected = selected_sources[candidate_targets] == candidate_sources
    totals = np.bincount(candidate_targets[is_selected], probabilities[event_indices[is_selected]], row_count)[targets]
    return np.where(totals > 0, np.minimum(totals, 1), _UNSCORED_CONFIDENCE)
