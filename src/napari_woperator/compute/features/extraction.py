"""Computing the feature maps of one block of an image."""

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.buffer_pool import allocate_array
from ..runtime.cache import Cache
from ..runtime.jit import kernel
from ..runtime.parallel import map_in_threads
from .filters import NO_SLOT, OUTPUT_COUNT, RUN_LENGTH, compute_local_features
from .halo import plan_image_z_blurs, plan_stage_output_z_blurs, plan_texture_z_blurs
from .layout import Layout, Slots, get_training_layout
from .packed import allocate_packed, store_feature_map, upsample_slot
from .pyramid import NO_Z_BLUR, RAW_LEVEL, get_level_shape, iter_gaussian_pyramid, upsample_yx
from .registry import (
    LOCAL_LEVELS,
    OPPONENT_MATRIX,
    PIXEL,
    RELATIVE_CONTRAST,
    STAGE_OUTPUT,
    STAGE_OUTPUT_LEVELS,
    TEXTURE_LEVELS,
    TOP_LEVEL,
    get_family_specs,
)
from .spec import Family, FeatureMap
from .textures import TextureMeasures, measure_texture

Pyramid = dict[int, NDArray[np.float32]]
"""(Z, Y, X) arrays by level."""

MAX_CACHED_CHANNEL_COUNT = 8
"""With more channels, an operator uses too few of all feature maps for caching them to pay."""
PACKED_LEVEL = 1
"""The pyramid level that has the resolution of the packed array. Coarser maps are upsampled to it."""

_SPEC_BY_OUTPUT = {spec.filter_output: spec for spec in get_family_specs(Family.LOCAL)}
_LOCAL_SPECS = [_SPEC_BY_OUTPUT[output] for output in range(OUTPUT_COUNT)]
_LOCAL_BITS = np.array([spec.quantisation.bits for spec in _LOCAL_SPECS], np.int64)
_LOCAL_KNEES = np.array([spec.quantisation.knee for spec in _LOCAL_SPECS], np.float32)


class FeatureSources(NamedTuple):
    """The properties of the input that determine which feature maps exist, and their values."""

    channel_count: int
    is_rgb: bool
    class_count: int
    z_spacing: float  # in pixels; infinite in 2D


def acquire_features(
    read_block: Callable[[], NDArray[np.float32]],
    layout: Layout,
    sources: FeatureSources,
    cache: Cache,
    thread_count: int = 1,
) -> AbstractContextManager["BlockFeatures"]:
    """Return a context manager for exclusive use of the feature maps of a block.

    Parameters
    ----------
    read_block : callable
        Returns the normalised block, (channel, Z, Y, X) float32. It is not called if the maps are cached.
    layout : Layout
        The maps that are required. The result may have more, so locate points with its own `layout`.
    sources : FeatureSources
        The properties of the block.
    cache : Cache
        The cache of the block. It receives all maps that training may use, so that it also serves the next operator.
    thread_count : int
        The number of threads that compute the maps.
    """

    def compute_features(computed_layout: Layout) -> BlockFeatures:
        return BlockFeatures(read_block(), computed_layout, sources.is_rgb, sources.z_spacing, thread_count)

    if cache and sources.channel_count <= MAX_CACHED_CHANNEL_COUNT:
        training_layout = get_training_layout(sources.channel_count, sources.is_rgb, sources.class_count)
        if training_layout.is_superset(layout):
            return cache.acquire(sources, partial(compute_features, training_layout))
    return nullcontext(compute_features(layout))


class BlockFeatures:
    """The packed feature maps of one block. Those of the first stage are undefined until `store_stage_output`.

    Parameters
    ----------
    block : (channel, Z, Y, X) ndarray of float32
        The normalised image.
    layout : Layout
        The maps to compute.
    is_rgb : bool
        Whether the sources are the opponent colours of `block`, and not its channels.
    z_spacing : float
        The slice spacing in pixels; infinite in 2D.
    thread_count : int
        The number of threads that compute the maps.

    Attributes
    ----------
    shape : tuple of int
        The (Z, Y, X) shape of the block.
    packed : (slot, Z, Y, X) ndarray of int8
        The maps, in the slots of `layout`.
    """

    def __init__(
        self, block: NDArray[np.float32], layout: Layout, is_rgb: bool, z_spacing: float, thread_count: int = 1
    ) -> None:
        self.layout = layout
        self.shape = block.shape[1:]
        self.packed = allocate_packed(layout.slot_count, get_level_shape(self.shape, PACKED_LEVEL))
        self._z_spacing = z_spacing
        self._thread_count = thread_count
        sources = _convert_to_opponents(block) if is_rgb else block
        for source, slots in layout.image_slots.items():
            self._store_image_maps(sources[source], slots)

    @property
    def nbytes(self) -> int:
        """The size that counts towards the budget of the cache."""
        return self.packed.nbytes

    def store_stage_output(self, probabilities: NDArray[np.float32]) -> None:
        """Compute the maps of the first stage's relative `probabilities`, (class - 1, Z, Y, X) at half resolution."""
        z_blurs = plan_stage_output_z_blurs(self._z_spacing)
        for source, slots in self.layout.stage_output_slots.items():
            levels = range(STAGE_OUTPUT_LEVELS.start, max(feature_map.level for feature_map in slots) + 1)
            pyramid = iter_gaussian_pyramid(probabilities[source], z_blurs[: len(levels)])
            for level, values in zip(levels, pyramid, strict=True):
                feature_map = FeatureMap(STAGE_OUTPUT, level)
                if feature_map in slots:
                    self._store_map(values, feature_map, slots[feature_map])

    def _store_image_maps(self, image: NDArray[np.float32], slots: Slots) -> None:
        """Compute the maps in `slots` for one (Z, Y, X) source."""
        pixel_map = FeatureMap(PIXEL, RAW_LEVEL)
        if pixel_map in slots:
            self._store_map(image, pixel_map, slots[pixel_map])
            if len(slots) == 1:
                return
        z_blurs = plan_image_z_blurs(self._z_spacing)
        means = dict(enumerate(iter_gaussian_pyramid(image, z_blurs)))
        mean_squares: Pyramid = {}
        if any(feature_map.spec is RELATIVE_CONTRAST for feature_map in slots):
            # Relative contrast is divided by the standard deviation of a wide neighbourhood.
            squares = np.square(means[1], out=allocate_array(means[1].shape, np.float32))
            mean_squares = dict(enumerate(iter_gaussian_pyramid(squares, [NO_Z_BLUR, *z_blurs[2:]]), start=1))
        jobs = [partial(self._store_local_maps, means, mean_squares, level, slots) for level in LOCAL_LEVELS]
        for level, values in (means | {RAW_LEVEL: image}).items():
            texture_slots = {key: slot for key, slot in slots.items() if key.source_level == level}
            if texture_slots:
                jobs.append(partial(self._store_texture_maps, values, level, texture_slots))
        map_in_threads(operator.call, jobs, self._thread_count)

    def _store_local_maps(self, means: Pyramid, mean_squares: Pyramid, level: int, slots: Slots) -> None:
        """Compute the local features in `slots` that are at `level`."""
        output_slots = np.array([slots.get(FeatureMap(spec, level), NO_SLOT) for spec in _LOCAL_SPECS])
        is_requested = output_slots != NO_SLOT
        if not is_requested.any():
            return
        surround_level = TOP_LEVEL if level else TOP_LEVEL - 1
        output_level = max(level, PACKED_LEVEL)
        level_count = surround_level - output_level
        surround = upsample_yx(means[surround_level], means[output_level].shape, level_count)
        gain = surround  # a placeholder: only relative contrast depends on `gain`
        if FeatureMap(RELATIVE_CONTRAST, level) in slots:
            variance = np.maximum(mean_squares[surround_level] - np.square(means[surround_level]), 0)
            gain = upsample_yx(0.5 / (np.sqrt(variance) + np.float32(0.01)), surround.shape, level_count)
        z_weight = 0.0
        if self._z_spacing <= 2 ** (level + 1):
            z_weight = min(2**level / self._z_spacing, 1.0)
        compute = partial(compute_local_features, means[level], surround, gain, z_weight, _LOCAL_BITS, _LOCAL_KNEES)
        if level <= PACKED_LEVEL:
            compute(self.packed, output_slots, level < PACKED_LEVEL)
            return
        coarse = allocate_packed(OUTPUT_COUNT, means[level].shape)
        compute(coarse, np.where(is_requested, np.arange(OUTPUT_COUNT), NO_SLOT), False)
        for output, slot in enumerate(output_slots.tolist()):
            if slot != NO_SLOT:
                self._store_upsampled(coarse, output, level, slot)

    def _store_texture_maps(self, values: NDArray[np.float32], source_level: int, slots: Slots) -> None:
        """Compute the texture features in `slots` from `values`, the pyramid at `source_level`."""
        first_level = TEXTURE_LEVELS.start
        level_count = max(feature_map.level for feature_map in slots) - first_level + 1
        z_blurs = plan_texture_z_blurs(self._z_spacing)[:level_count]
        cell_size = 2 ** (first_level - max(source_level, 0))
        pyramids = [list(iter_gaussian_pyramid(measure, z_blurs)) for measure in measure_texture(values, cell_size)]
        for feature_map, slot in slots.items():
            measures = TextureMeasures(*(pyramid[feature_map.level - first_level] for pyramid in pyramids))
            assert feature_map.spec.compute_texture is not None
            self._store_map(feature_map.spec.compute_texture(measures), feature_map, slot)

    def _store_map(self, values: NDArray[np.float32], feature_map: FeatureMap, slot: int) -> None:
        """Quantise `values`, which have the resolution of `feature_map.level`, into `slot`."""
        bits, knee = feature_map.spec.quantisation
        if feature_map.level <= PACKED_LEVEL:
            store_feature_map(values, bits, knee, self.packed, slot, feature_map.is_full_resolution)
        else:
            coarse = allocate_packed(1, values.shape)
            store_feature_map(values, bits, knee, coarse, 0, False)
            self._store_upsampled(coarse, 0, feature_map.level, slot)

    def _store_upsampled(self, source: NDArray[np.int8], source_slot: int, level: int, slot: int) -> None:
        """Upsample a slot of the packed array `source` from `level` to `PACKED_LEVEL`, into `slot`."""
        for finer_level in range(level - 1, PACKED_LEVEL, -1):
            shape = get_level_shape(self.shape, finer_level)
            finer = allocate_packed(1, shape)
            upsample_slot(source, source_slot, finer, 0, shape[-1])
            source = finer
            source_slot = 0
        upsample_slot(source, source_slot, self.packed, slot, get_level_shape(self.shape, PACKED_LEVEL)[-1])


def _convert_to_opponents(block: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """Return the (Z, Y, X) opponent colours of an RGB `block`."""
    opponents = [allocate_array(block.shape[1:], np.float32) for _ in OPPONENT_MATRIX]
    _mix_colours(block.reshape(3, -1), OPPONENT_MATRIX, tuple(opponent.ravel() for opponent in opponents))
    return opponents


@kernel
def _mix_colours(colours: NDArray[np.float32], matrix: NDArray[np.float32], out: tuple[np.ndarray, ...]) -> None:
    """Fill `out` with `matrix` times the (3, pixel) `colours`, which are read from memory only once."""
    for start in range(0, colours.shape[1], RUN_LENGTH):
        red = colours[0, start : start + RUN_LENGTH]
        green = colours[1, start : start + RUN_LENGTH]
        blue = colours[2, start : start + RUN_LENGTH]
        for row in range(3):
            red_weight = matrix[row, 0]
            green_weight = matrix[row, 1]
            blue_weight = matrix[row, 2]
            mixed = out[row][start:]
            for i in range(len(red)):
                mixed[i] = red_weight * red[i] + green_weight * green[i] + blue_weight * blue[i]
