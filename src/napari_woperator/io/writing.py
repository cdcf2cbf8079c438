"""Writing labels and probabilities atomically, so that an output path never holds a partial result."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..compute import ClassTable, Image, InputError
from ..compute.data import iter_blocks, rearrange_axes
from ..compute.dataset import validate_label_ids
from ..compute.runtime import ProgressCallback, create_subrange_callback, is_large
from ..compute.serialisation import write_atomically
from .discovery import PathLike
from .formats.raw_image import create_placeholder_array
from .formats.tiff.writer import get_tile_grid_shape, iter_tiles, read_tiff_provenance_hash, write_tiff
from .temporary_directory import create_temporary_directory

FillFunction = Callable[[Any, ProgressCallback], object]
"""``fill(out, progress)`` assigns every pixel of the array `out`, and calls `progress` with the completed fraction."""

_FILL_PROGRESS_FRACTION = 0.9
_MAX_COLOURED_ID_COUNT = 256
"""Labels with more distinct ids are objects, not classes, and get no colour table by default."""


@dataclass(frozen=True)
class ResultFile:
    """An output to write: OME-Zarr if `path` ends in .zarr, and otherwise TIFF."""

    path: Path
    layout: Image
    """Supplies the shape, dtype, axes and calibration. Its pixels are not read."""
    class_table: ClassTable
    """The classes along C if `layout` has that axis, and otherwise those of the labels."""
    provenance_hash: str = ""
    """Identifies the inputs and settings that produced the result; see `read_provenance_hash`."""

    def write(
        self,
        fill: FillFunction,
        progress: ProgressCallback = lambda _: None,
        *,
        on_disk: bool = False,
        before_publish: Callable[[], object] = lambda: None,
    ) -> None:
        """Compute the result with `fill`, and replace `path` with it once it is complete.

        Parameters
        ----------
        fill : callable
            Called once, as ``fill(out, progress)``. `out` has the axes, shape and dtype of `layout`.
        progress : callable, optional
            Called with the completed fraction. It may raise to cancel.
        on_disk : bool, optional
            Back `out` with a zarr store even if the result is small, so that other processes can write to it.
        before_publish : callable, optional
            Called just before the result is moved to `path`. It may raise to discard the result.
        """
        if np.dtype(self.layout.data.dtype) == np.uint64 and not self._is_zarr:
            raise InputError(
                f"{self.path.name}: TIFF holds label ids up to {2**32 - 1}; write larger ones as OME-Zarr."
            )
        if self._is_zarr or on_disk or is_large(self._stored_shape, self.layout.data.dtype):
            self._write_through_store(fill, progress, before_publish)
            return
        image = self._fill_array(np.empty(self._stored_shape, self.layout.data.dtype), fill, progress)
        with write_atomically(self.path) as temporary_path:
            write_tiff(temporary_path, image, self._tiff_colours, self.provenance_hash)
            before_publish()

    @property
    def _is_zarr(self) -> bool:
        return self.path.suffix.lower() == ".zarr"

    @property
    def _stored_axes(self) -> str:
        axis_order = "TCZYX" if self._is_zarr else "TZCYX"
        return "".join(letter for letter in axis_order if letter in self.layout.axes)

    @property
    def _stored_shape(self) -> tuple[int, ...]:
        return tuple(map(self.layout.size, self._stored_axes))

    @property
    def _tiff_colours(self) -> Mapping[int, str]:
        return {} if "C" in self._stored_axes else self.class_table.colours

    def _fill_array(self, array: Any, fill: FillFunction, progress: ProgressCallback) -> Image:
        """Have `fill` assign `array`, which has the stored axis order, and return it as an image."""
        view = _TransposedView(array, self._stored_axes, self.layout.axes)
        fill(view, create_subrange_callback(progress, 0, _FILL_PROGRESS_FRACTION))
        return replace(self.layout, data=array, axes=self._stored_axes)

    def _write_through_store(
        self, fill: FillFunction, progress: ProgressCallback, before_publish: Callable[[], object]
    ) -> None:
        """Fill a temporary zarr store, and publish it either as it is or converted to TIFF.

        A compressed TIFF can only be written in order, whereas `fill` may assign tiles in any order.
        """
        from .formats.ome_zarr.writer import create_level, finalise_store  # zarr takes half a second to import

        report_final_progress = create_subrange_callback(progress, _FILL_PROGRESS_FRACTION, 1)
        shape = self._stored_shape
        dtype = np.dtype(self.layout.data.dtype.str)  # zarr rejects `ulonglong`, the other name of uint64
        with create_temporary_directory(self.path) as directory:
            store_path = directory.path / "new"
            tiff_path = directory.path / "new.tif"
            image = self._fill_array(create_level(store_path, shape, dtype), fill, progress)
            if self._is_zarr:
                finalise_store(store_path, image, self.class_table, self.provenance_hash, report_final_progress)
            else:
                tiles = _iter_tiles_with_progress(image, report_final_progress) if is_large(shape, dtype) else None
                with write_atomically(tiff_path) as temporary_path:
                    write_tiff(temporary_path, image, self._tiff_colours, self.provenance_hash, tiles)
            directory.require_intact()
            before_publish()
            if self._is_zarr:
                replace_directory(store_path, self.path, directory.path / "old")
            else:
                tiff_path.replace(self.path)


def write_labels(
    path: PathLike, labels: Image, *, colours: Mapping[int, str] | None = None, names: Mapping[int, str] | None = None
) -> None:
    """Write labels with a colour table and their calibration, in the smallest unsigned dtype that holds them.

    Parameters
    ----------
    path : path-like
        TIFF if it ends in .tif or .tiff, and OME-Zarr if it ends in .zarr. Ids of 2**32 or more need OME-Zarr.
    labels : Image
        Non-negative integers, with no C or S axis; see `Image.labelled`. They need not fit in memory.
    colours : mapping of int to str, optional
        "#rrggbb" by id. Other ids get default colours. Without it, more than 256 ids get no colours.
    names : mapping of int to str, optional
        Class names by id. Only OME-Zarr stores them.
    """
    path = Path(path)
    if path.suffix.lower() not in (".tif", ".tiff", ".zarr"):
        raise InputError(f"The name of a label file must end in .tif or .ome.zarr, got {path.name}.")
    if labels.axes != labels.label_axes:
        raise InputError(f"Labels must have no C or S axis, got axes {labels.axes}.")
    regions = list(iter_blocks(labels.label_shape))
    ids_by_region = [np.unique(np.asarray(labels.data[region])) for region in regions]
    ids = validate_label_ids(np.unique(np.concatenate(ids_by_region)))

    def copy_labels(out: Any, _: ProgressCallback) -> None:
        for region in regions:
            out[region] = np.asarray(labels.data[region], out.dtype)

    layout = replace(labels, data=create_placeholder_array(labels.label_shape, np.min_scalar_type(ids[-1])))
    has_classes = bool(colours) or len(ids) <= _MAX_COLOURED_ID_COUNT
    class_table = ClassTable.from_ids(ids, names, colours) if has_classes else ClassTable()
    ResultFile(path, layout, class_table).write(copy_labels)


def read_provenance_hash(path: Path) -> str:
    """Return the `provenance_hash` with which a `ResultFile` wrote `path`, or an empty string for any other path."""
    try:
        if not path.is_dir():
            return read_tiff_provenance_hash(path)
        from .formats.ome_zarr.writer import read_zarr_provenance_hash  # zarr takes half a second to import

        return read_zarr_provenance_hash(path)
    except Exception:  # a file that cannot be read, for any reason, is not a finished output
        return ""


class _TransposedView:
    """A writable view with the axis order `view_axes` of an `array` with the axis order `stored_axes`."""

    def __init__(self, array: Any, stored_axes: str, view_axes: str) -> None:
        self.shape = tuple(array.shape[stored_axes.index(letter)] for letter in view_axes)
        self.dtype = array.dtype
        self._array = array
        self._stored_axes = stored_axes
        self._view_axes = view_axes

    def __getitem__(self, region: tuple[slice, ...]) -> np.ndarray:
        values = np.asarray(self._array[self._to_stored_region(region)])
        return rearrange_axes(values, self._stored_axes, self._view_axes)

    def __setitem__(self, region: tuple[slice, ...], values: np.ndarray) -> None:
        self._array[self._to_stored_region(region)] = rearrange_axes(values, self._view_axes, self._stored_axes)

    def _to_stored_region(self, region: tuple[slice, ...]) -> tuple[slice, ...]:
        slices = dict(zip(self._view_axes, region, strict=False))
        return tuple(slices.get(letter, slice(None)) for letter in self._stored_axes)


def replace_directory(source: Path, target: Path, backup: Path) -> None:
    """Move `source` to `target`. A rename cannot replace a directory, so an existing one first moves to `backup`."""
    if target.exists():
        target.rename(backup)
    try:
        source.rename(target)
    finally:
        if backup.exists() and not target.exists():
            backup.rename(target)


def _iter_tiles_with_progress(image: Image, progress: ProgressCallback) -> Iterator[np.ndarray]:
    tile_count = math.prod(get_tile_grid_shape(image.data.shape))
    for index, tile in enumerate(iter_tiles(image.data)):
        progress(index / tile_count)
        yield tile
