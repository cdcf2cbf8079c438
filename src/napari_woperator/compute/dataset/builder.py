"""Conversion of the arguments of `train` to normalised training samples on the working grid."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.arrays import Array
from ..data.image import Image, ImageLike
from ..data.pixel_size import PixelSize, Zoom, find_coarsest_pixel_size
from ..errors import InputError
from ..preprocessing.illumination.fit.labelled_blocks import LabelledBlock, get_shared_cache
from ..preprocessing.illumination.fit.normalisation import fit_binary_normalisation, fit_normalisation
from ..preprocessing.illumination.parameters import Normalisation
from ..preprocessing.intensity_statistics import IntensityStatistics, collect_statistics
from ..preprocessing.pipeline import choose_blended_slice_count, create_normalised_image
from ..preprocessing.resampling import Resampling
from ..preprocessing.scale_selection import choose_scale
from ..registry import METHOD_SPECS
from ..runtime.cache import NO_CACHE, Cache
from ..runtime.precompilation import precompile_kernels
from ..runtime.progress import ProgressCallback, ignore_progress
from ..settings import Method
from .positions import IMAGE_ROW
from .sampling import LabelledPixels, sample_labels
from .training_samples import TrainingSamples
from .validation import inspect_labelled_pixels, match_images_to_labels
from .working_grid import map_to_working_grid, read_labelled_blocks

MAX_CACHED_VALUE_COUNT = 2**22
"""Of all training images together. Their feature maps then take about 100 MB."""


class TrainingData(NamedTuple):
    """The validated and preprocessed input of `train`.

    Attributes
    ----------
    class_ids : (class_count,) ndarray of int
        The label id of each class index, ascending.
    samples : TrainingSamples
    reference_image : Image
        The first image with labels. It defines the operator's axes and input channels.
    pixel_size : PixelSize
        The coarsest pixel size of the images with labels.
    scale : tuple of float
        The size of a working pixel in multiples of `pixel_size`, along Z, Y and X.
    images, labels : list
        All inputs, including images without any labelled pixel.
    resamplings : dict of int to Resampling
        The resampling of each image with labels, by its index in `images`.
    """

    class_ids: NDArray[np.int64]
    samples: TrainingSamples
    reference_image: Image
    pixel_size: PixelSize
    scale: Zoom
    images: list[Image]
    labels: list[Any]
    resamplings: dict[int, Resampling]

    def create_samples(self, labels: Sequence[Array]) -> TrainingSamples:
        """Return samples for different `labels`, one for each of `images`, with the same preprocessing."""
        pixels = sample_labels(
            [self.images[index] for index in self.resamplings],
            [labels[index] for index in self.resamplings],
            zero_is_class=False,
            fraction=1.0,
            seed=self.samples.seed,
            progress=ignore_progress,
        )
        pixels = map_to_working_grid(list(self.resamplings.values()), pixels)
        return replace(
            self.samples,
            positions=pixels.positions,
            targets=pixels.targets,
            class_counts=pixels.class_counts,
            coverage=0,
        )


class _WorkingGrid(NamedTuple):
    """The training images and their labels at one `scale`."""

    scale: Zoom
    resamplings: list[Resampling]
    pixels: LabelledPixels
    blocks: list[LabelledBlock]


def build_training_data(
    image: ImageLike | Sequence[ImageLike],
    labels: Array | Sequence[Array],
    method: Method,
    axes: str | None,
    spacing: tuple[float, ...] | None,
    seed: int,
    zero_is_class: bool,
    progress: ProgressCallback | None,
    cache: Cache = NO_CACHE,
) -> TrainingData:
    """Validate the arguments of `train`, sample the labels, choose the working scale and fit the normalisation.

    Small images without a cache of their own use `cache`, so that the steps of training share their feature maps.
    """
    if not isinstance(method, Method):
        raise InputError(f"method must be Multiscale(), SingleWindow() or TwoLevel(), not {method!r}.")
    if seed < 0:
        raise InputError(f"seed must be a non-negative integer, got {seed}.")
    progress = progress or ignore_progress
    all_images, all_labels = match_images_to_labels(image, labels, axes, spacing)
    if sum(math.prod(source.data.shape) for source in all_images) <= MAX_CACHED_VALUE_COUNT:
        all_images = [
            source if source.cache else replace(source, cache=cache.get_namespace(index))
            for index, source in enumerate(all_images)
        ]
    pixels = sample_labels(all_images, all_labels, zero_is_class, method.sample_fraction, seed, progress)
    image_indices, pixels = _drop_unlabelled_images(pixels)
    first = all_images[image_indices[0]]
    images = [
        all_images[index].select_matching_channels(first.channel_names, first.channel_selection)
        for index in image_indices
    ]
    pixels, channel_count = inspect_labelled_pixels(images, pixels, progress)
    spec = METHOD_SPECS[method.name]
    if spec.precompiles_kernels:
        spec.load_fit_function()  # importing it registers the signatures of its kernels
        precompile_kernels(check_cancelled=partial(progress, 0))

    is_rgb = channel_count == 3 and images[0].is_rgb
    across_z = not method.per_slice and all(source.size("Z") > 1 for source in images)
    pixel_size = find_coarsest_pixel_size(images)
    relative_spacing = pixel_size.get_relative_spacing(across_z)

    def create_grid(scale: Zoom) -> _WorkingGrid:
        resamplings = [
            Resampling(source.spatial_shape, pixel_size.compute_zoom(source, scale, across_z)) for source in images
        ]
        working_pixels = map_to_working_grid(resamplings, pixels)
        progress(0)
        blocks = read_labelled_blocks(images, resamplings, working_pixels, channel_count)
        return _WorkingGrid(scale, resamplings, working_pixels, blocks)

    grid = create_grid((1.0, 1.0, 1.0))
    binary_statistics = _collect_binary_statistics(images, grid)
    factor = method.scale
    if factor == "auto":
        factor = 1 if binary_statistics or method.has_custom_footprint else choose_scale(grid.blocks, is_rgb)
    if factor > 1:
        scale, relative_spacing = _compute_axis_scales(factor, relative_spacing)
        grid = create_grid(scale)

    normalisation = _fit_normalisation(images, grid.blocks, binary_statistics, channel_count, is_rgb, method)
    blended_slice_count = choose_blended_slice_count(normalisation, relative_spacing[0])
    samples = TrainingSamples(
        images=[
            create_normalised_image(source, resampling, normalisation, blended_slice_count)
            for source, resampling in zip(images, grid.resamplings, strict=True)
        ],
        positions=grid.pixels.positions,
        targets=grid.pixels.targets,
        class_counts=pixels.class_counts,
        coverage=_compute_coverage(images, pixels, is_binary=bool(binary_statistics)),
        relative_spacing=relative_spacing,
        seed=seed,
        progress=progress,
    )
    resamplings = dict(zip(image_indices, grid.resamplings, strict=True))
    return TrainingData(
        pixels.class_ids, samples, images[0], pixel_size, grid.scale, all_images, all_labels, resamplings
    )


def _drop_unlabelled_images(pixels: LabelledPixels) -> tuple[list[int], LabelledPixels]:
    """Return the indices of the images that have labels, and `pixels` with those images renumbered from 0."""
    has_labels = np.bincount(pixels.positions[IMAGE_ROW]) > 0
    positions = pixels.positions.copy()
    positions[IMAGE_ROW] = (np.cumsum(has_labels) - 1)[positions[IMAGE_ROW]]
    return np.flatnonzero(has_labels).tolist(), replace(pixels, positions=positions)


def _compute_axis_scales(factor: float, relative_spacing: Zoom) -> tuple[Zoom, Zoom]:
    """Return the scale per axis, and the new relative spacing, when the finest in-plane axis is scaled by `factor`.

    A coarser axis is downsampled only as far as is needed to match that axis.
    """
    z, y, x = relative_spacing
    scale = (max(factor / z, 1.0), max(factor / y, 1.0), max(factor / x, 1.0))
    return scale, (max(z / factor, 1.0), max(y / factor, 1.0), max(x / factor, 1.0))


def _collect_binary_statistics(images: Sequence[Image], grid: _WorkingGrid) -> list[IntensityStatistics]:
    """Return the statistics of each image around its labels if all are binary there, and else an empty list."""
    all_statistics = []
    for image_index in dict.fromkeys(block.image_index for block in grid.blocks):
        if grid.resamplings[image_index].is_identity:
            blocks = [block for block in grid.blocks if block.image_index == image_index]
            sampled_rows = [block.pixels[..., ::3, :] for block in blocks]
            cache = get_shared_cache(blocks)
            statistics = cache.get_or_compute("statistics", partial(collect_statistics, sampled_rows))
        else:  # interpolation adds intermediate values, so the source pixels are used
            statistics = images[image_index].statistics
        if not statistics.is_binary:
            return []
        all_statistics.append(statistics)
    return all_statistics if any(statistics.foreground_fraction for statistics in all_statistics) else []


def _fit_normalisation(
    images: Sequence[Image],
    blocks: list[LabelledBlock],
    binary_statistics: list[IntensityStatistics],
    channel_count: int,
    is_rgb: bool,
    method: Method,
) -> Normalisation:
    is_adaptive = method.corrects_illumination
    reference = images[blocks[0].image_index]
    bit_depth = reference.statistics.bit_depth if is_rgb else None
    if binary_statistics:
        return fit_binary_normalisation(binary_statistics, channel_count, is_adaptive, bit_depth)
    if is_rgb and not is_adaptive:
        # RGB images of other dtypes are converted to the bit depth of `reference` when they are normalised.
        blocks = [block for block in blocks if images[block.image_index].data.dtype == reference.data.dtype]
    return fit_normalisation(blocks, is_adaptive, bit_depth)


def _compute_coverage(images: Sequence[Image], pixels: LabelledPixels, is_binary: bool) -> float:
    """Return the value of `TrainingSamples.coverage`."""
    total_pixel_count = sum(
        math.prod(image.label_shape) * (image.statistics.foreground_fraction if is_binary else 1) for image in images
    )
    return float(pixels.class_counts.sum() / max(total_pixel_count, 1))
