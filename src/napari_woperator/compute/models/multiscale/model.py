"""The trained model of the Multiscale method."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, Shape, expand_box, get_box_shape, get_relative_box
from ...errors import InputError
from ...features.extraction import BlockFeatures, FeatureSources, acquire_features
from ...features.feature_sets import FeatureSet
from ...features.gathering import gather_values
from ...features.halo import compute_cascade_halo
from ...features.layout import Layout
from ...features.points import COLUMN_COUNT, FEATURE_MAP, MAX_OFFSETS, OFFSETS, SOURCE, THRESHOLD
from ...features.registry import FEATURE_MAPS, IS_STAGE_OUTPUT, OPPONENT_NAMES
from ...inference.explanation import EntropyCurve, Point, Window
from ...inference.novelty import NoveltyProbe
from ...inference.tiling import BLOCK_ALIGNMENT
from ...runtime.cache import NO_CACHE, Cache
from ...runtime.simd import LANES, PATTERN_BITS, TABLE_SIZE
from ...settings import MAX_SUB_WINDOWS
from ..base import Model, TableEntry, validate_array
from .lookup import LOGIT_SCALE
from .novelty.density import FeatureDensity
from .postprocessing import (
    LIGHT_SMOOTHING,
    SIGMAS,
    classify_logits,
    compute_probabilities,
    get_smoothing_halo,
    smooth_logits,
)
from .stage import Stage

_INDEX_BY_KEY = {
    (feature_map.spec.kind, feature_map.level, feature_map.source_level): index
    for index, feature_map in enumerate(FEATURE_MAPS)
}


@dataclass(frozen=True, eq=False)
class MultiscaleModel(Model):
    """A cascade of two stages of sub-windows, each with a look-up table.

    The tables of the second stage sum to the logits. Those of the first stage provide further feature maps for it.
    Windows are in the order in which training selected them.

    Attributes
    ----------
    points : (window, 4 or 8, COLUMN_COUNT) ndarray of int32
        The tests, with the columns of `features.points`.
    tables : (window, class - 1, pattern) ndarray of int8
        The log-odds of each class against the first, in units of ``1 / LOGIT_SCALE`` nats.
    is_observed : (window, pattern) ndarray of bool
        Whether each pattern occurred in training.
    gains : (window, point) ndarray of float32
        The entropy that each point removed, in bits.
    first_stage_size : () ndarray of int32
        The number of windows in the first stage.
    bias : (class - 1,) ndarray of int16
        The class prior, in the units of `tables`.
    smoothing_index : () ndarray of int32
        An index into `postprocessing.SIGMAS`.
    rgb : () ndarray of bool
        Whether the sources of the feature maps are opponent colours.
    z_scale : () ndarray of float64
        The pixel size divided by the slice spacing; 0 in 2D.
    feature_set : (1,) ndarray of int32
        The `FeatureSet` that training selected. Empty for format versions 1 to 3.
    held_out_errors : (feature set,) ndarray of float32
        The error of each `FeatureSet`, or -1 if it was not evaluated. Empty for format versions 1 to 3.
    density_* : ndarray
        The fields of the `FeatureDensity` of the training images. Empty for format versions 1 to 3.
    """

    points: NDArray[np.int32]
    tables: NDArray[np.int8]
    is_observed: NDArray[np.bool_]
    gains: NDArray[np.float32]
    first_stage_size: NDArray[np.int32]
    bias: NDArray[np.int16]
    smoothing_index: NDArray[np.int32]
    rgb: NDArray[np.bool_]
    z_scale: NDArray[np.float64]
    feature_set: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    held_out_errors: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    density_point_indices: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    density_whitening: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    density_centroids: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    density_squared_radii: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    density_anchor_positions: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    density_anchor_values: NDArray[np.int8] = field(default_factory=lambda: np.empty(0, np.int8))

    colour_names = OPPONENT_NAMES
    uses_feature_maps = True

    def serialise(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return the description and the arrays, in which points index the description's list of feature maps."""
        points = self.points.copy()
        used_indices, stored_indices = np.unique_inverse(points[..., FEATURE_MAP])
        points[..., FEATURE_MAP] = stored_indices
        records = [
            {"kind": spec.kind, "level": level, "source_level": source_level}
            for spec, level, source_level in (FEATURE_MAPS[index] for index in used_indices)
        ]
        return {"feature_maps": records}, self.get_arrays() | {"points": points}

    @classmethod
    def deserialise(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        map_indices = [_find_feature_map_index(**record) for record in description["feature_maps"]]
        points = arrays["points"].copy()
        validate_array("points", points, np.int32, (None, None, COLUMN_COUNT))
        validate_array("points", points[..., FEATURE_MAP], np.int32, (None, None), 0, len(map_indices) - 1)
        points[..., FEATURE_MAP] = np.take(map_indices, points[..., FEATURE_MAP])
        return cls(**arrays | {"points": points})

    def validate(self, class_count: int, channel_count: int) -> None:
        min_point = [0, 0, *-MAX_OFFSETS, -128]
        max_point = [max(channel_count, class_count), len(FEATURE_MAPS) - 1, *MAX_OFFSETS, 127]
        validate_array("points", self.points, np.int32, (None, None, COLUMN_COUNT), min_point, max_point)
        window_count, point_count, _ = self.points.shape
        if window_count > MAX_SUB_WINDOWS:
            raise InputError(f"the number of windows must be at most {MAX_SUB_WINDOWS}, got {window_count}")
        if point_count not in (4, 8):
            raise InputError(f"a window must have 4 or 8 points, got {point_count}")
        # The messages name the arrays by their stored keys.
        validate_array("tables", self.tables, np.int8, (window_count, class_count - 1, 2**point_count))
        validate_array("seen", self.is_observed, np.bool_, (window_count, 2**point_count))
        validate_array("gains", self.gains, np.float32, (window_count, point_count), 0, 64)
        validate_array("first", self.first_stage_size, np.int32, (), 1, window_count - 1)
        validate_array("bias", self.bias, np.int16, (class_count - 1,))
        validate_array("smoothing", self.smoothing_index, np.int32, (), 0, len(SIGMAS) - 1)
        validate_array("rgb", self.rgb, np.bool_, (), max_value=channel_count == 3)
        validate_array("z_scale", self.z_scale, np.float64, (), 0, 1e6)
        validate_array("feature_set", self.feature_set, np.int32, (min(self.feature_set.size, 1),), 0, max(FeatureSet))
        error_count = len(FeatureSet) if self.feature_set.size else 0
        validate_array("held_out_errors", self.held_out_errors, np.float32, (error_count,), -1, 2)
        is_stage_output = IS_STAGE_OUTPUT[self.points[..., FEATURE_MAP]]
        if is_stage_output[: self.first_stage_size].any():
            raise InputError("a point of the first stage refers to the output of that stage")
        if (self.points[..., SOURCE] >= np.where(is_stage_output, class_count - 1, channel_count)).any():
            raise InputError(f"a point refers to a source beyond the {channel_count} channels or {class_count} classes")
        if self.has_feature_density:
            self._density.validate(~is_stage_output.ravel())

    @property
    def has_feature_density(self) -> bool:
        return self.density_point_indices.size > 0

    @property
    def feature_set_name(self) -> str | None:
        return FeatureSet(self.feature_set[0]).name.lower() if self.feature_set.size else None

    @property
    def errors_by_feature_set(self) -> dict[str, float]:
        errors = zip(FeatureSet, self.held_out_errors.tolist(), strict=False)
        return {feature_set.name.lower(): round(error, 4) for feature_set, error in errors if error >= 0}

    @property
    def prior_log_odds(self) -> NDArray[np.float64]:
        return np.append(0, self.bias) / LOGIT_SCALE

    @property
    def smoothing_sigma(self) -> float:
        return SIGMAS[int(self.smoothing_index)]

    @cached_property
    def halo(self) -> Shape:
        cascade_halo = compute_cascade_halo(self._first_stage.points, self._second_stage.points, self._z_spacing)
        smoothing_halo = get_smoothing_halo(int(self.smoothing_index), self._z_spacing)
        return tuple(np.add(cascade_halo, smoothing_halo).tolist())

    @cached_property
    def window_radius(self) -> Shape:
        return tuple(np.abs(self.points[..., OFFSETS]).max(axis=(0, 1)).tolist())

    @cached_property
    def windows(self) -> tuple[Window, ...]:
        return tuple(self._describe_window(index) for index in self._window_ranking)

    @property
    def entropy_curve(self) -> EntropyCurve:
        window_gains = self.gains[self.first_stage_size :].sum(axis=1)
        cumulative_gains = np.cumulative_sum(window_gains, include_initial=True)
        return EntropyCurve("windows", np.maximum(math.log2(self._class_count) - cumulative_gains, 0))

    def predict_classes(
        self, block: NDArray[np.float32], interior: Box, cache: Cache = NO_CACHE, probe: NoveltyProbe | None = None
    ) -> NDArray[np.uint8]:
        logits, box = self._compute_logits(block, interior, cache, probe)
        classes = classify_logits(logits, int(self.smoothing_index), self._z_spacing, get_box_shape(box))
        return classes[get_relative_box(interior, box)]

    def predict_probabilities(
        self, block: NDArray[np.float32], interior: Box, cache: Cache = NO_CACHE, probe: NoveltyProbe | None = None
    ) -> NDArray[np.float32]:
        logits, box = self._compute_logits(block, interior, cache, probe)
        scores = smooth_logits(logits, int(self.smoothing_index), self._z_spacing, get_box_shape(box))
        crop = get_relative_box(interior, box)
        return compute_probabilities([score[crop] for score in scores], int(self.smoothing_index))

    def compute_point_values(
        self, block: NDArray[np.float32], interior: Box, window_index: int, point_index: int, cache: Cache = NO_CACHE
    ) -> NDArray[np.int16]:
        # Evaluate a window that repeats the point, with a table that is 1 only where all tests are true.
        points = np.tile(self.points[self._window_ranking[window_index], point_index], (1, PATTERN_BITS, 1))
        tables = np.zeros((1, 1, TABLE_SIZE), np.int8)
        tables[..., -1] = 1
        with self._acquire_features(block, cache) as features:
            return Stage(points, tables).compute_logits(features, interior, half_resolution=False)[0]

    def get_table_entries(self, block: NDArray[np.float32], position: Shape) -> list[TableEntry]:
        positions = np.array(position, np.int32).reshape(3, 1)
        with self._acquire_features(block, NO_CACHE) as features:
            points = features.layout.locate_points(self.points).reshape(-1, COLUMN_COUNT)
            no_symmetries = np.zeros(len(points), np.uint8)
            values = gather_values(features.packed, points, no_symmetries, positions, no_symmetries[:1])
        bits = (values.reshape(self.gains.shape) > self.points[..., THRESHOLD]).astype(int)
        patterns = bits @ 2 ** np.arange(bits.shape[1])[::-1]
        tables = self.tables.copy()
        if not self._uses_first_stage:
            tables[: self.first_stage_size] = 0
        entries = []
        for index in self._window_ranking:
            pattern = patterns[index]
            log_odds = np.append(0, tables[index, :, pattern]) / LOGIT_SCALE
            entries.append((tuple(bits[index].tolist()), log_odds, bool(self.is_observed[index, pattern])))
        return entries

    @property
    def _class_count(self) -> int:
        return len(self.bias) + 1

    @property
    def _z_spacing(self) -> float:
        return 1 / float(self.z_scale) if self.z_scale else math.inf

    @property
    def _first_stage(self) -> Stage:
        return Stage(self.points[: self.first_stage_size], self.tables[: self.first_stage_size])

    @property
    def _second_stage(self) -> Stage:
        return Stage(self.points[self.first_stage_size :], self.tables[self.first_stage_size :])

    @cached_property
    def _density(self) -> FeatureDensity:
        return FeatureDensity.from_arrays(self.get_arrays())

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.points)

    @property
    def _uses_first_stage(self) -> bool:
        """Whether any point tests the output of the first stage."""
        return bool(self._layout.stage_output_slots)

    @cached_property
    def _window_ranking(self) -> list[int]:
        """The window indices in descending order of gain. Those of an unused first stage come last."""
        is_used = self._uses_first_stage | (np.arange(len(self.gains)) >= self.first_stage_size)
        return np.argsort(-self.gains.sum(axis=1) * is_used, kind="stable").tolist()

    def _describe_window(self, index: int) -> Window:
        gains = self.gains[index].tolist()
        rows = self.points[index].tolist()
        points = tuple(_describe_point(row, gain) for row, gain in zip(rows, gains, strict=True))
        return Window(points, sum(gains), 1 if index < self.first_stage_size else 2)

    @contextmanager
    def _acquire_features(self, block: NDArray[np.float32], cache: Cache) -> Iterator[BlockFeatures]:
        """Yield the feature maps of `block`, including the output of the first stage."""
        sources = FeatureSources(len(block), bool(self.rgb), self._class_count, self._z_spacing)
        with acquire_features(lambda: block, self._layout, sources, cache) as features:
            if self._uses_first_stage:
                self._first_stage.store_output(features)
            yield features

    def _compute_logits(
        self, block: NDArray[np.float32], interior: Box, cache: Cache, probe: NoveltyProbe | None
    ) -> tuple[NDArray[np.int16], Box]:
        """Return the logits in the box that smoothing `interior` requires, and that box."""
        smoothing_index = int(self.smoothing_index)
        half_resolution = smoothing_index > LIGHT_SMOOTHING
        alignment = BLOCK_ALIGNMENT if half_resolution else (1, 2, 2 * LANES)
        box = expand_box(interior, get_smoothing_halo(smoothing_index, self._z_spacing), block.shape[1:], alignment)
        with self._acquire_features(block, cache) as features:
            if probe is not None:
                probe.counts = self._density.count_inliers(features, self.points, probe)
            return self._second_stage.compute_logits(features, box, half_resolution, self.bias), box


def _find_feature_map_index(kind: str, level: int, source_level: int | None = None) -> int:
    """Return the index in `FEATURE_MAPS` of a feature map that a file describes."""
    key = (kind, level, source_level)
    if key not in _INDEX_BY_KEY:
        raise InputError(
            f"it uses the unknown feature {kind!r} (level {level}, source level {source_level}): update the plugin"
        )
    return _INDEX_BY_KEY[key]


def _describe_point(row: list[int], gain: float) -> Point:
    source, map_index, dz, dy, dx, quantised_threshold = row
    feature_map = FEATURE_MAPS[map_index]
    channel = None if IS_STAGE_OUTPUT[map_index] else source
    threshold = feature_map.spec.quantisation.dequantise_threshold(quantised_threshold)
    return Point(feature_map.name, channel, (dz, dy, dx), feature_map.size, threshold, gain)
