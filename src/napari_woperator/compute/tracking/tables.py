"""Measurements of tracks: in micrometres and seconds where the image is calibrated, else in pixels and frames."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..data.image import Image
from ..objects.measurement import Columns, MeasurementUnits
from .tracks import Tracks


class _Trajectories(NamedTuple):
    """Each array has one entry for each object."""

    positions: np.ndarray
    times: np.ndarray
    step_lengths: np.ndarray  # from the previous object of the track, or 0
    speeds: np.ndarray  # NaN for the first object of a track
    length_unit: str
    time_unit: str


def add_track_columns(
    table: Mapping[str, np.ndarray], tracks: Tracks, image: Image, *, subtract_drift: bool = False
) -> Columns:
    """Return a table of objects with the columns track, parent_track, speed, speed_unit and link_confidence.

    Parameters
    ----------
    table : dict of str to ndarray
        Rows of `measure_objects`, in any order. An object that `tracks` lacks gets the track 0.
    tracks : Tracks
    image : Image
        Supplies the pixel size and the frame times.
    subtract_drift : bool, optional
        Measure speeds relative to the displacement that all objects share.
    """
    trajectories = _compute_trajectories(tracks, image, subtract_drift)
    confidences = np.full(len(tracks.frames), np.nan)
    confidences[tracks.target_rows] = tracks.confidences
    rows = tracks.find_rows(table["frame"], table["object"])  # -1 selects the appended defaults
    track_ids = np.append(tracks.track_ids, 0)[rows]
    return {
        **table,
        "track": track_ids,
        "parent_track": tracks.parent_ids[track_ids],
        "speed": np.append(trajectories.speeds, np.nan)[rows],
        "speed_unit": np.full(len(rows), f"{trajectories.length_unit}/{trajectories.time_unit}"),
        "link_confidence": np.append(confidences, np.nan)[rows],
    }


def measure_tracks(tracks: Tracks, image: Image, *, subtract_drift: bool = False) -> Columns:
    """Return a table with one row for each track, in order of its id.

    `cycle_time` runs from a track's first frame to its daughters' first frame. It is NaN unless the track both starts
    and ends with a division. The parameters are those of `add_track_columns`.
    """
    trajectories = _compute_trajectories(tracks, image, subtract_drift)
    track_ids = np.arange(1, tracks.track_count + 1)
    order = np.argsort(tracks.track_ids, kind="stable")
    bounds = np.searchsorted(tracks.track_ids[order], np.arange(1, tracks.track_count + 2))
    first_rows = order[bounds[:-1]]
    last_rows = order[bounds[1:] - 1]
    parent_ids = tracks.parent_ids[1:]
    start_times = trajectories.times[first_rows]
    durations = trajectories.times[last_rows] - start_times
    path_lengths = np.bincount(tracks.track_ids, trajectories.step_lengths)[1:].astype(float)
    division_times = np.full(tracks.track_count + 1, np.nan)
    np.fmin.at(division_times, parent_ids, start_times)
    generations = np.zeros(tracks.track_count + 1, np.int64)
    for track_id in np.flatnonzero(tracks.parent_ids):  # a mother has a lower id than her daughters
        generations[track_id] = generations[tracks.parent_ids[track_id]] + 1
    return {
        "track": track_ids,
        "parent_track": parent_ids,
        "generation": generations[1:],
        "first_frame": tracks.frames[first_rows],
        "last_frame": tracks.frames[last_rows],
        "object_count": np.diff(bounds),
        "divides": np.isfinite(division_times[1:]),
        "duration": durations,
        "path_length": path_lengths,
        "displacement": np.linalg.norm(trajectories.positions[last_rows] - trajectories.positions[first_rows], axis=1),
        "mean_speed": path_lengths / np.where(durations > 0, durations, np.nan),
        "cycle_time": np.where(parent_ids > 0, division_times[1:] - start_times, np.nan),
        "length_unit": np.full(len(track_ids), trajectories.length_unit),
        "time_unit": np.full(len(track_ids), trajectories.time_unit),
    }


def _compute_trajectories(tracks: Tracks, image: Image, subtract_drift: bool) -> _Trajectories:
    units = MeasurementUnits.from_image(image)
    positions = tracks.positions - tracks.drift[tracks.frames] if subtract_drift else tracks.positions
    positions = positions * units.spacing
    times = np.array(image.frame_times or range(image.size("T")), float)[tracks.frames]
    sources = tracks.source_rows[~tracks.is_division]
    targets = tracks.target_rows[~tracks.is_division]
    step_lengths = np.zeros(len(times))
    step_lengths[targets] = np.linalg.norm(positions[targets] - positions[sources], axis=1)
    speeds = np.full(len(times), np.nan)
    speeds[targets] = step_lengths[targets] / (times[targets] - times[sources])
    length_unit = "px" if units.name == "px" else "µm"
    return _Trajectories(positions, times, step_lengths, speeds, length_unit, "s" if image.frame_times else "frame")
