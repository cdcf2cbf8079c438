"""The feature vector of each object: its shape, and intensities and filter responses pooled over its pixels."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...data.arrays import Array
from ...data.axes import infer_axes
from ...data.boxes import expand_box, get_relative_box
from ...data.image import Image, ImageLike, as_array
from ...runtime.parallel import get_thread_count, map_in_threads
from ...runtime.progress import ProgressCallback, create_subrange_callback
from ..frames import FrameArray
from ..measurement import Columns, measure_objects
from ..measurement.table import get_channel_suffixes
from .pooling import FILTER_SCALES, FilterBank, ObjectCentres, SumKey, list_channel_pairs, pool_tile
from .settings import FeatureSettings

_MEASUREMENT_PROGRESS_FRACTION = 0.1
_MIN_RELATIVE_DEVIATION = 1e-9
"""A smaller standard deviation, relative to the mean, is rounding error."""


@dataclass(frozen=True, eq=False)
class ObjectFeatures:
    """The features of the objects of one image, in the row order of `measure_objects`: by frame and then by id.

    Attributes
    ----------
    settings : FeatureSettings
    label_axes : str
        The axes of the array of objects.
    frames, object_ids : (object,) ndarray of int
    names : tuple of str
    values : (object, feature) ndarray of float
        NaN where a feature is undefined, and -inf where it is the logarithm of 0.
    """

    settings: FeatureSettings
    label_axes: str
    frames: NDArray[np.int64]
    object_ids: NDArray[np.int64]
    names: tuple[str, ...]
    values: NDArray[np.float64]


def extract_object_features(
    image: ImageLike,
    objects: Array,
    settings: FeatureSettings | None = None,
    *,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
) -> ObjectFeatures:
    """Compute the features of every object, tile by tile.

    Parameters
    ----------
    image : array or Image
        NumPy, zarr or dask, of any size.
    objects : array of int
        Object ids over the label axes of `image`, and 0 for the background.
    settings : FeatureSettings, optional
        Those of a classifier, or of the first training image. By default, those of `image`.
    threads : int, optional
        By default, one for each core.
    progress : callable, optional
        Receives the completed fraction, from any thread. Raise from it to cancel.

    Raises
    ------
    InputError
        If `objects` does not fit `image`, or `image` does not conform to `settings`.
    """
    objects = as_array(objects)
    if settings is None:
        if not isinstance(image, Image):
            image = Image(as_array(image), infer_axes(as_array(image).shape, objects.shape))
        settings = FeatureSettings.from_image(image)
    image = settings.conform_image(image, objects)
    measurement_progress = create_subrange_callback(progress, 0, _MEASUREMENT_PROGRESS_FRACTION)
    table = measure_objects(objects, image, threads=threads, progress=measurement_progress)

    # From here on, lengths are in the finest pixels of the training image.
    unit_length = min(settings.spacing)
    bank = FilterBank(np.array(image.spacing) / unit_length)
    centres = ObjectCentres(
        table["object"],
        np.column_stack([table[axis] for axis in "zyx"[-len(settings.spacing) :]]) / unit_length,
        np.column_stack([table[f"mean_intensity{suffix}"] for suffix in get_channel_suffixes(image)]),
    )
    pooling_progress = create_subrange_callback(progress, _MEASUREMENT_PROGRESS_FRACTION, 1)
    sums = _pool_objects(image, objects, table["frame"], centres, bank, threads, pooling_progress)
    with np.errstate(divide="ignore", invalid="ignore"):
        columns = _derive_shape_features(table, sums, bank, unit_length)
        columns |= _derive_intensity_features(table["pixels"], centres, sums, settings.channel_suffixes)
    values = np.column_stack(list(columns.values()))
    return ObjectFeatures(settings, image.label_axes, table["frame"], table["object"], tuple(columns), values)


def _pool_objects(
    image: Image,
    objects: Array,
    frames: NDArray[np.int64],
    centres: ObjectCentres,
    bank: FilterBank,
    threads: int | None,
    progress: ProgressCallback,
) -> Mapping[SumKey, NDArray[np.float64]]:
    """Return the sums of `pool_tile` over all tiles. `frames` and `centres` have a row for each object."""
    labels = FrameArray(objects, image.label_axes)
    thread_count = get_thread_count(threads)
    boxes = labels.split_frame(bank.halo, thread_count)
    tiles = [(frame, box) for frame in np.unique(frames).tolist() for box in boxes]

    def pool_one_tile(tile_index: int) -> tuple[NDArray[np.intp], dict[SumKey, NDArray[np.float64]]]:
        progress(tile_index / len(tiles))
        frame, box = tiles[tile_index]
        outer = expand_box(box, bank.halo, labels.spatial_shape)
        tile_labels = labels.read(frame, outer)
        if not tile_labels[get_relative_box(box, outer)].any():
            return np.empty(0, np.intp), {}
        start, stop = np.searchsorted(frames, [frame, frame + 1])
        frame_centres = ObjectCentres._make(field[start:stop] for field in centres)
        with np.errstate(invalid="ignore"):  # an infinite pixel makes the features of its object NaN
            rows, tile_sums = pool_tile(tile_labels, image.read(frame, outer), outer, box, frame_centres, bank)
        return rows + start, tile_sums

    sums: dict[SumKey, NDArray[np.float64]] = defaultdict(lambda: np.zeros(len(frames)))
    for rows, tile_sums in map_in_threads(pool_one_tile, range(len(tiles)), thread_count):
        for key, values in tile_sums.items():
            sums[key][rows] += values
    return sums


def _derive_shape_features(
    table: Columns, sums: Mapping[SumKey, NDArray[np.float64]], bank: FilterBank, unit_length: float
) -> Columns:
    """Return logarithms, so that a given ratio is the same step for small and for large objects."""
    ndim = len(bank.spacing)
    size = np.log(table["pixels"] * math.prod(bank.spacing))
    length = np.log1p(table["length"] / unit_length)
    width = np.log1p(table["width"] / unit_length)
    return {
        "volume" if ndim == 3 else "area": size,
        "length": length,
        "width": width,
        "elongation": length - width,
        "compactness": size - ndim * (length + width) / 2,
        "boundary_roughness": np.log(sums["boundary",]) - size * (ndim - 1) / ndim,
    }


def _derive_intensity_features(
    pixel_counts: NDArray[np.int64],
    centres: ObjectCentres,
    sums: Mapping[SumKey, NDArray[np.float64]],
    channel_suffixes: tuple[str, ...],
) -> Columns:
    """Return the features of each channel and pair of channels, transformed to roughly normal distributions."""

    def compute_mean(*key: str | int) -> NDArray[np.float64]:
        return sums[key] / pixel_counts  # type: ignore[index]

    columns: Columns = {}
    divisors = []
    for channel, suffix in enumerate(channel_suffixes):
        mean = centres.mean_intensities[:, channel]
        deviation = np.sqrt(compute_mean("moment", channel, 2))
        deviation[deviation <= _MIN_RELATIVE_DEVIATION * np.abs(mean)] = 0
        divisor = np.where(deviation > 0, deviation, np.nan)
        divisors.append(divisor)
        boundary_deviation = sums["boundary_deviation", channel] / sums["boundary",]
        features = {
            "mean_intensity": mean,
            "std_intensity": np.log(deviation),
            "skewness": np.arcsinh(compute_mean("moment", channel, 3) / divisor**3),
            "kurtosis": np.log(compute_mean("moment", channel, 4) / divisor**4),
            "radial_trend": sums["radial", channel] / sums["squared_radius",] / divisor,
            "rim_intensity": mean + boundary_deviation,
            "rim_contrast": boundary_deviation / divisor,
        }
        for scale in FILTER_SCALES:
            gradient = compute_mean("gradient", channel, scale)
            gradient_rms = np.sqrt(compute_mean("squared_gradient", channel, scale))
            band_rms = np.sqrt(compute_mean("squared_band", channel, scale))
            features |= {
                f"gradient_{scale}px": np.log(gradient),
                f"gradient_variation_{scale}px": np.log(gradient_rms / gradient),
                f"texture_{scale}px": np.log(band_rms),
                f"spottiness_{scale}px": np.arcsinh(compute_mean("cubed_band", channel, scale) / band_rms**3),
            }
        columns |= {name + suffix: values for name, values in features.items()}
    for first, second in list_channel_pairs(len(channel_suffixes)):
        correlation = compute_mean("product", first, second) / (divisors[first] * divisors[second])
        # Fisher's transformation, kept finite at ±1.
        columns[f"correlation{channel_suffixes[first]}{channel_suffixes[second]}"] = np.arctanh(0.99 * correlation)
    return columns
