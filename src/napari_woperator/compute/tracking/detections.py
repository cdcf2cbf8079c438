"""The per-object values that linking uses, taken from a table of `measure_objects`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from ..data.image import Image
from ..errors import InputError
from ..objects.measurement import MeasurementUnits

_CHUNK_ROW_COUNT = 20_000
_MAX_INTENSITY_FEATURE_COUNT = 3


@dataclass(frozen=True, eq=False)
class Detections:
    """One row for each object, sorted by frame and then by id. Lengths are in the unit of the table."""

    frames: np.ndarray
    object_ids: np.ndarray
    positions: np.ndarray  # (row, ndim): (z,) y, x
    diameters: np.ndarray
    features: np.ndarray  # (row, feature): the logarithms of size, elongation and intensities
    frame_times: np.ndarray  # (frame,): in median frame intervals
    spacing: np.ndarray  # (ndim,): the pixel size
    field_size: np.ndarray  # (ndim,): the position of the last pixel

    @classmethod
    def from_table(cls, table: Mapping[str, np.ndarray], image: Image) -> "Detections":
        """Read the rows of `table`, in any order. Only the shape and calibration of `image` are used."""
        spacing = np.array(MeasurementUnits.from_image(image).spacing)
        axes = "zyx"[-len(spacing) :]
        missing = [name for name in ("frame", "object", "diameter", "length", "width", *axes) if name not in table]
        if missing:
            raise InputError(f"The table of objects lacks the columns {', '.join(missing)}.")
        order = np.lexsort((table["object"], table["frame"]))
        frames = np.asarray(table["frame"], np.int64)[order]
        object_ids = np.asarray(table["object"], np.int64)[order]
        frame_count = image.size("T")
        if len(frames) and not 0 <= frames[0] <= frames[-1] < frame_count:
            raise InputError(f"The table has frames {frames[0]} to {frames[-1]}, but the image has {frame_count}.")
        if np.any((np.diff(frames) == 0) & (np.diff(object_ids) == 0)):
            raise InputError("The table has several rows with the same frame and object id.")
        positions = np.column_stack([table[axis] for axis in axes])[order].astype(float)
        diameters = np.asarray(table["diameter"], float)[order]
        if not (np.isfinite(positions).all() and np.all(diameters > 0)):
            raise InputError("The table's positions must be finite, and its diameters positive.")
        elongations = (np.asarray(table["length"]) + spacing[-1]) / (np.asarray(table["width"]) + spacing[-1])
        features = np.column_stack(
            [len(axes) * np.log(diameters), np.log(elongations)[order], _compute_intensity_features(table)[order]]
        )
        times = np.array(image.frame_times or range(frame_count), float)
        if frame_count > 1:
            times /= np.median(np.diff(times))
        field_size = (np.array(image.spatial_shape[-len(axes) :]) - 1) * spacing
        return cls(frames, object_ids, positions, diameters, features, times, spacing, field_size)

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def ndim(self) -> int:
        return len(self.spacing)

    @property
    def frame_count(self) -> int:
        return len(self.frame_times)

    def get_frame_rows(self, frame: int) -> slice:
        return slice(*np.searchsorted(self.frames, [frame, frame + 1]).tolist())

    def get_intervals(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the time from each row in `sources` to that in `targets`, in median frame intervals."""
        return self.frame_times[self.frames[targets]] - self.frame_times[self.frames[sources]]

    def iterate_chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the rows of some consecutive frames, and the rows of the frames that are one later."""
        start = 0
        while start < len(self):
            first_frame = self.frames[start]
            last_frame = self.frames[min(start + _CHUNK_ROW_COUNT, len(self)) - 1]
            stop, next_start, next_stop = np.searchsorted(
                self.frames, [last_frame + 1, first_frame + 1, last_frame + 2]
            )
            yield np.arange(start, stop), np.arange(next_start, next_stop)
            start = stop


def find_neighbours(
    query_frames: np.ndarray, query_positions: np.ndarray, frames: np.ndarray, positions: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pair each query with its `count` nearest `positions` in the same frame. Return the indices of both."""
    if not len(query_frames) or not len(frames):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    # The frame is one more coordinate, scaled so that no distance within a frame reaches the next.
    radius = 2 * (np.ptp(np.vstack([query_positions, positions])) + 1)
    tree = scipy.spatial.KDTree(np.column_stack([frames * 2 * radius, positions]))
    queries = np.column_stack([query_frames * 2 * radius, query_positions])
    neighbours = tree.query(queries, range(1, count + 1), distance_upper_bound=radius)[1]
    is_valid = neighbours < len(frames)
    return np.nonzero(is_valid)[0], neighbours[is_valid]


def _compute_intensity_features(table: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return (row, feature) log intensities above the dimmest objects, so that gain and offset have no effect."""
    features = []
    for name in table:
        if name.startswith("mean_intensity") and np.isfinite(table[name]).any():
            values = np.asarray(table[name], float)
            is_finite = np.isfinite(values)
            low, median, high = np.percentile(values[is_finite], [1, 50, 99])
            if high > low:
                excess = np.maximum(np.where(is_finite, values, median) - low, 0)
                features.append(np.log(excess / (high - low) + 0.1))
    matrix = np.reshape(features, (len(features), len(table["frame"]))).T
    if len(features) <= _MAX_INTENSITY_FEATURE_COUNT:
        return matrix
    principal_axes = np.linalg.eigh(np.cov(matrix.T))[1]
    return matrix @ principal_axes[:, -_MAX_INTENSITY_FEATURE_COUNT:]
