"""Synthetic samples of an empty field, which crowded training images do not contain.

There, all background lies next to an object. Tables then learn that flat pixels are inside objects, because the noise
of training hides the small difference in intensity between the background and the dimmest of them.
"""

import numpy as np
from numpy.typing import NDArray

from ....features.filters import LAPLACIAN_OUTPUT
from ....features.points import SOURCE
from ....features.quantisation import INTENSITY_SCALE
from ....features.registry import FEATURE_MAPS, IS_INTENSITY, LEVELS
from ....runtime.rng import RandomState
from .feature_cache import FeatureCache
from .feature_sampling import Candidates
from .pixel_samples import PixelSamples
from .splitting import GROUP_COUNT

FIELD_SIZE = 16
"""The side length of the field, in pixels. Each pixel is a sample."""
MAX_DEVIATION_RATIO = 0.5
"""A class is a background if the deviation of its intensity is below this fraction of that of every other class."""
MAX_EXCESS_CURVATURE = 8
"""Thin objects may be uniform too. So the lower quartile of a background's absolute Laplacian exceeds that of the other
classes by at most this many quantisation steps, which is a factor of about 1.4."""

_IS_LAPLACIAN = np.array([spec.filter_output == LAPLACIAN_OUTPUT for spec, _, _ in FEATURE_MAPS]) & (LEVELS == 1)
_IS_LOCAL_MEAN = IS_INTENSITY & (LEVELS == 1)
_MIN_CODE = -128
_INTENSITY_BY_CODE = np.array([INTENSITY_SCALE.dequantise_threshold(code) for code in range(_MIN_CODE, 128)])


def create_empty_field(
    cache: FeatureCache, candidates: Candidates, interior: PixelSamples, rng: RandomState
) -> PixelSamples:
    """Return samples of a field that holds only the background class and noise, or none if there is no such class.

    Parameters
    ----------
    cache : FeatureCache
        Receives the field as a further patch.
    candidates : Candidates
        Those of all feature sets.
    interior : PixelSamples
        Labelled pixels, in the interior of their strokes.
    rng : RandomState
        The source of the noise. It is not used if there is no background class.
    """
    centred = candidates.select_centred()
    means = centred[_IS_LOCAL_MEAN[centred.map_indices]]
    intensities = _INTENSITY_BY_CODE[cache.read_values(means, interior).astype(int) - _MIN_CODE]
    laplacians = cache.read_values(centred[_IS_LAPLACIAN[centred.map_indices]], interior)
    background = _find_background_class(intensities, laplacians, interior.targets)
    if background is None:
        return interior[:0]
    channels = cache.samples.images[0].normalisation.channels
    levels = np.zeros(len(channels))
    levels[means.points[:, SOURCE]] = np.median(intensities[:, interior.targets == background], axis=1)
    deviations = np.sqrt([channel.model.noise_variance if channel.model else 0 for channel in channels])
    # Edges inflate the estimate of the noise in a crowded image, so the rows have from none to all of it.
    noise = rng.standard_normal((len(channels), 1, FIELD_SIZE, FIELD_SIZE)) * np.linspace(0, 1, FIELD_SIZE)[:, None]
    field = levels[:, None, None, None] + deviations[:, None, None, None] * noise
    count = FIELD_SIZE**2
    return PixelSamples(
        patch_indices=np.full(count, cache.add_synthetic_patch(field.astype(np.float32))),
        positions=np.indices(field.shape[1:], np.int32).reshape(3, count),
        symmetries=np.zeros(count, np.uint8),
        targets=np.full(count, background, np.uint8),
        groups=rng.randint(GROUP_COUNT, size=count, dtype=np.uint8),
        is_labelled=np.ones(count, bool),
    )


def _find_background_class(
    intensities: NDArray[np.float64], laplacians: NDArray[np.int8], targets: NDArray[np.uint8]
) -> int | None:
    """Return the class that is flat and varies far less than all others, if any. Both arrays are (source, pixel)."""
    variances = {int(target): intensities[:, targets == target].var(axis=1).sum() for target in np.unique(targets)}
    narrowest, *others = sorted(variances, key=variances.__getitem__)
    if not others or variances[narrowest] >= MAX_DEVIATION_RATIO**2 * variances[others[0]]:
        return None
    curvatures = np.abs(laplacians, dtype=np.int16).max(axis=0, initial=0)
    is_narrowest = targets == narrowest
    excess_curvature = np.quantile(curvatures[is_narrowest], 0.25) - np.quantile(curvatures[~is_narrowest], 0.25)
    return narrowest if excess_curvature <= MAX_EXCESS_CURVATURE else None
