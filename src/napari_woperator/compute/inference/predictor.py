"""Tile-by-tile application of a model. Threads and dask graphs both call `Predictor.predict_tile`."""

import itertools
import math
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..data.arrays import WritableArray
from ..data.axes import rearrange_axes
from ..data.boxes import Box, Shape, create_box, get_box_shape, get_relative_box, split_box
from ..data.image import Image
from ..errors import InputError
from ..models.base import Model
from ..preprocessing.illumination.normalised_image import NormalisedImage
from ..preprocessing.illumination.parameters import Normalisation
from ..preprocessing.pipeline import create_normalised_image
from ..preprocessing.resampling import Resampling
from ..runtime.buffer_pool import allocate_array, retain_buffers
from ..runtime.cache import Cache
from ..runtime.parallel import get_thread_count, map_in_threads
from ..runtime.progress import ProgressCallback
from .diagnostics import TileDiagnostics, compute_confidences, format_warnings
from .novelty import NoveltyProbe, get_grid_positions
from .tiling import Tile, choose_tile_shape

WarningCallback = Callable[[str], object]
ConfidenceCallback = Callable[[dict[int, float]], object]

MAX_TILE_PIXELS = 6 * 2**20
"""The maximum size of a 2D tile including its halo, for one channel and two classes."""
MAX_TILE_VOXELS = 12 * 2**20
"""The same for a 3D tile, which needs more because it has a halo on six sides."""
HALOS_PER_TILE_SIDE = 20
MIN_TILE_SIDE_LIMIT = 724
"""A tile's side is limited to `HALOS_PER_TILE_SIDE` halos or to this, whichever is larger. Larger tiles would save
little work, and delay progress reports and cancellation."""
MAX_FULL_SIZE_TILES = 8
"""With more threads than this, tiles shrink, so that memory use does not grow with the number of cores."""
CACHED_TILE_GRID_SIZE = 256
"""The tiles of an image with a cache are aligned to this grid, so that similar regions reuse the same entries."""


@dataclass(frozen=True)
class Region:
    """The frames and the (Z, Y, X) box of an image for which a result is requested."""

    frames: range
    box: Box

    @classmethod
    def from_slices(cls, image: Image, slices: Sequence[slice] | slice | None) -> Self:
        """Create a region from `slices` along `image.label_axes`. As in NumPy, trailing axes may be omitted."""
        slice_tuple = (slices,) if isinstance(slices, slice) else tuple(slices or ())
        are_contiguous = all(isinstance(item, slice) and item.step in (None, 1) for item in slice_tuple)
        if len(slice_tuple) > len(image.label_axes) or not are_contiguous:
            raise InputError(f"region must be one slice, without a step, for each of {image.label_axes}; got {slices}.")
        slices_by_axis = dict(zip(image.label_axes, slice_tuple, strict=False))
        frames, *ranges = (range(image.size(axis))[slices_by_axis.get(axis, slice(None))] for axis in "TZYX")
        starts = [indices.start for indices in ranges]
        stops = [indices.start + len(indices) for indices in ranges]
        return cls(frames, create_box(starts, stops))

    def get_output_slices(self, frame: int, box: Box) -> dict[str, slice]:
        """Return the position of `box` of `frame` in the result for this region, by axis letter."""
        frame_index = self.frames.index(frame)
        slices = (slice(frame_index, frame_index + 1), *get_relative_box(box, self.box))
        return dict(zip("TZYX", slices, strict=True))


class _NormalisedBlock(NamedTuple):
    """The result of `NormalisedImage.read`, with the `nbytes` that the cache requires."""

    pixels: NDArray[np.float32]
    invalid_mask: NDArray[np.bool_] | None

    @property
    def nbytes(self) -> int:
        return self.pixels.nbytes


@dataclass(frozen=True, eq=False)
class Predictor:
    """Computes labels or probabilities for one tile at a time. It holds no pixels, so it is cheap to send to a worker.

    A `box` is in image pixels. The model runs on the working pixels around it.

    Attributes
    ----------
    model : Model
    normalisation : Normalisation
    blended_slice_count : int
        The number of slices on each side over which illumination is averaged.
    resampling : Resampling
        The mapping between image pixels and working pixels.
    class_ids : (class_count,) ndarray of unsigned int
    label_axes : str
        The axes of the image without C and S.
    returns_probabilities : bool
        If true, the result has a last axis of length `values_per_pixel`; else it is one class id per pixel.
    """

    model: Model
    normalisation: Normalisation
    blended_slice_count: int
    resampling: Resampling
    class_ids: NDArray[np.unsignedinteger]
    label_axes: str
    returns_probabilities: bool

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the result."""
        return np.dtype(np.float32) if self.returns_probabilities else self.class_ids.dtype

    @property
    def values_per_pixel(self) -> int:
        """The length of the last axis of the result, if `returns_probabilities`."""
        return len(self.class_ids)

    @property
    def halo(self) -> Shape:
        """The margin that a tile needs along Z, Y and X, in working pixels."""
        return self.model.halo

    @property
    def axes(self) -> str:
        """The axes of the result, in which K is the class axis."""
        return self.label_axes + "K" if self.returns_probabilities else self.label_axes

    def get_output_shape(self, region: Region) -> Shape:
        """Return the shape of the result for `region`."""
        sizes = (len(region.frames), *get_box_shape(region.box), self.values_per_pixel)
        sizes_by_axis = dict(zip("TZYXK", sizes, strict=True))
        return tuple(sizes_by_axis[axis] for axis in self.axes)

    def choose_tile_shape(self, region: Region, thread_count: int = 1) -> Shape:
        """Return a (Z, Y, X) tile shape, in image pixels, that bounds memory use and occupies all threads."""
        z_halo, y_halo, _ = self.halo
        max_working_pixels = (
            (MAX_TILE_VOXELS if z_halo else MAX_TILE_PIXELS)
            / self._estimate_relative_memory()
            / max(1, thread_count / MAX_FULL_SIZE_TILES)
        )
        max_side = max(HALOS_PER_TILE_SIDE * y_halo, MIN_TILE_SIDE_LIMIT)
        max_working_pixels = min(max_working_pixels, max_side**2 * (1 + z_halo))
        zoom = self.resampling.zoom
        image_halo = tuple(math.ceil(margin * factor) for margin, factor in zip(self.halo, zoom, strict=True))
        threads_per_frame = math.ceil(thread_count / len(region.frames))
        max_pixel_count = int(max_working_pixels * math.prod(zoom))
        return choose_tile_shape(get_box_shape(region.box), image_halo, max_pixel_count, threads_per_frame)

    def _estimate_relative_memory(self) -> float:
        """Return the memory per working pixel, relative to labels for one channel and two classes (about 24 bytes)."""
        class_count = len(self.class_ids)
        memory = (len(self.normalisation.channels) + 2) / 3 + (class_count - 2) / 12
        if self.returns_probabilities or not self.resampling.is_identity:
            memory += class_count / 6
        output_pixels_per_working_pixel = math.prod(self.resampling.zoom)
        if output_pixels_per_working_pixel > 1:
            bytes_per_output_pixel = 4 * class_count if self.returns_probabilities else 1
            memory += output_pixels_per_working_pixel * bytes_per_output_pixel / 24
        return memory

    def list_tiles(self, region: Region, shape: Shape) -> list[tuple[int, Box]]:
        """Return the (frame, box) pairs of at most `shape` that cover `region`."""
        return list(itertools.product(region.frames, split_box(region.box, shape)))

    def get_working_tile(self, frame: int, box: Box) -> Tile:
        """Return the tile on the working grid from which the result for `box` is computed."""
        interior = self.resampling.get_working_box(box)
        return Tile.from_interior(frame, interior, self.halo, self.resampling.working_shape)

    def normalise_image(self, image: Image) -> NormalisedImage:
        """Return a lazy view of `image` that is resampled and normalised for the model."""
        return create_normalised_image(image, self.resampling, self.normalisation, self.blended_slice_count)

    def predict_tile(
        self, frame: int, box: Box, image: NormalisedImage, read_source: Callable[[], np.ndarray]
    ) -> tuple[np.ndarray, TileDiagnostics]:
        """Compute the result for one tile.

        Parameters
        ----------
        frame : int
        box : Box
            Along Z, Y and X, in image pixels.
        image : NormalisedImage
        read_source : callable
            Returns `box` of the original image, with shape (C, Z, Y, X). It is called only to locate non-finite pixels
            in a resampled image.

        Returns
        -------
        result : ndarray
            With the axes `axes`. It is 0 at non-finite pixels.
        diagnostics : TileDiagnostics
        """
        tile = self.get_working_tile(frame, box)
        if image.get_box_cache(frame, tile.outer):
            tile = tile.align_to_grid(CACHED_TILE_GRID_SIZE, image.shape)
        cache = image.get_box_cache(frame, tile.outer)
        block, invalid_mask = cache.get_or_compute("pixels", lambda: _NormalisedBlock(*image.read(frame, tile.outer)))
        interior = get_relative_box(tile.interior, tile.outer)
        probe = None
        if self.model.has_feature_density:
            positions = self.resampling.to_working_positions(get_grid_positions(self.resampling.source_shape, box))
            probe = NoveltyProbe(positions.astype(np.intp), tile.interior, tile.outer)
        result = self.predict_block(block, interior, box, cache, probe)
        invalid_count = 0
        if invalid_mask is not None:
            if self.resampling.is_identity:
                is_invalid = invalid_mask[interior]
            else:
                is_invalid = ~np.isfinite(read_source()).all(axis=0)
            result[is_invalid] = 0
            invalid_count = int(np.count_nonzero(is_invalid))
        blocks = image.get_block_illuminations(frame, tile.interior)
        diagnostics = TileDiagnostics(frame, invalid_count, blocks, probe.counts if probe else None)
        return rearrange_axes(result, "ZYXK"[: result.ndim], self.axes), diagnostics

    def predict_block(
        self, block: np.ndarray, interior: Box, box: Box, cache: Cache, probe: NoveltyProbe | None
    ) -> np.ndarray:
        """Return the (Z, Y, X) or (Z, Y, X, K) result for `box`, whose working pixels are `interior` of `block`."""
        if not self.resampling.is_identity:
            probabilities = self.model.predict_probabilities(block, interior, cache, probe)
            result = self.resampling.interpolate_probabilities(probabilities, box, not self.returns_probabilities)
        elif self.returns_probabilities:
            result = self.model.predict_probabilities(block, interior, cache, probe)
        else:
            result = self.model.predict_classes(block, interior, cache, probe)
        return result if self.returns_probabilities else _convert_to_class_ids(result, self.class_ids)


@dataclass(frozen=True, eq=False)
class PointPredictor(Predictor):
    """Computes the mask of the pixels at which `model.windows[window_index].points[point_index]` has `value`."""

    window_index: int
    point_index: int
    value: int

    @property
    def values_per_pixel(self) -> int:
        return 1

    def predict_block(
        self, block: np.ndarray, interior: Box, box: Box, cache: Cache, probe: NoveltyProbe | None
    ) -> np.ndarray:
        values = self.model.compute_point_values(block, interior, self.window_index, self.point_index, cache)
        mask = (values == self.value).astype(np.float32)[..., None]
        if self.resampling.is_identity:
            return mask
        return self.resampling.interpolate_probabilities(mask, box, as_classes=False)


def predict_region(
    predictor: Predictor,
    image: Image,
    region: Region,
    out: WritableArray | None,
    threads: int | None,
    progress: ProgressCallback,
    report: WarningCallback,
    on_confidence: ConfidenceCallback | None = None,
) -> WritableArray:
    """Compute the result for `region` on threads, and return it in `out` or a new array. See `Operator.predict`."""
    shape = predictor.get_output_shape(region)
    output = np.empty(shape, predictor.dtype) if out is None else out
    can_cast = np.can_cast(predictor.dtype, output.dtype, "same_kind" if predictor.returns_probabilities else "safe")
    if tuple(output.shape) != shape or not can_cast:
        raise InputError(
            f"out is {output.dtype} of shape {output.shape}; the result is {predictor.dtype} of shape {shape}."
        )
    if not math.prod(shape):
        return output

    progress(0)
    normalised_image = predictor.normalise_image(image)
    tiles = predictor.list_tiles(region, predictor.choose_tile_shape(region, get_thread_count(threads)))
    # Two tiles may overlap the same chunk of a store, and writing part of a chunk rewrites all of it.
    write_lock = nullcontext() if isinstance(output, np.ndarray) else threading.Lock()
    completion_counter = itertools.count(1)
    completed_count = 0

    def process_tile(tile: tuple[int, Box]) -> TileDiagnostics:
        nonlocal completed_count
        progress(completed_count / len(tiles))
        frame, box = tile
        result, diagnostics = predictor.predict_tile(frame, box, normalised_image, partial(image.read, frame, box))
        slices = region.get_output_slices(frame, box)
        with write_lock:
            output[tuple(slices[axis] for axis in predictor.label_axes)] = result
        completed_count = next(completion_counter)
        return diagnostics

    with retain_buffers():
        diagnostics = map_in_threads(process_tile, tiles, threads)
    if on_confidence:
        on_confidence(compute_confidences(diagnostics))
    for message in format_warnings(diagnostics, image.size("T")):
        report(message)
    progress(1)
    return output


def _convert_to_class_ids(class_indices: NDArray[np.uint8], class_ids: np.ndarray) -> np.ndarray:
    # Ids are usually consecutive, and addition is vectorised whereas indexing is not.
    if class_ids[-1] - class_ids[0] == len(class_ids) - 1:
        out = allocate_array(class_indices.shape, class_ids.dtype)
        return np.add(class_indices, class_ids[0], out=out, dtype=class_ids.dtype)
    return class_ids[class_indices]
