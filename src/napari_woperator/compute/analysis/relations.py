"""Parents and children: which object contains which, and the columns that a parent gets from its children."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..data.arrays import Array
from ..data.boxes import Box
from ..data.lazy_view import LazyView
from ..objects.frames import FrameArray
from ..objects.measurement import Columns
from ..runtime.parallel import map_in_threads

_TOTAL_PREFIX = "total_intensity"


def subtract_children(parents: Array, children: Array) -> LazyView:
    """Return a lazy array of `parents`, which is 0 wherever `children` has an object."""
    return LazyView(
        parents.shape, parents.dtype, lambda box: np.asarray(parents[box]) * (np.asarray(children[box]) == 0)
    )


def find_parents(
    children: FrameArray, parents: FrameArray, threads: int | None, check_cancelled: Callable[[], object]
) -> Columns:
    """Return `frame`, `object` and `parent` for each child that overlaps a parent.

    The parent is the object that covers most pixels of the child; among equals, the one with the lowest id.
    """

    def count_overlaps(tile: tuple[int, Box]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        check_cancelled()
        child_ids = children.read(*tile)
        is_child = child_ids != 0
        child_ids = child_ids[is_child].astype(np.int64)
        parent_ids = parents.read(*tile)[is_child].astype(np.int64)
        # Sorting runs of equal pixels is much faster than sorting the pixels.
        run_starts = np.flatnonzero(np.diff(child_ids, prepend=0) | np.diff(parent_ids, prepend=0))
        triples = np.column_stack([np.full(len(run_starts), tile[0]), child_ids[run_starts], parent_ids[run_starts]])
        return _sum_by_row(triples, np.diff(run_starts, append=len(child_ids)))

    tile_triples, tile_counts = zip(*map_in_threads(count_overlaps, children.list_tiles(), threads), strict=True)
    triples, counts = _sum_by_row(np.concatenate(tile_triples), np.concatenate(tile_counts))
    has_parent = triples[:, 2] != 0
    triples = triples[has_parent]
    triples = triples[np.lexsort((-counts[has_parent], triples[:, 1], triples[:, 0]))]  # stable, so ids stay ascending
    frames, object_ids, parent_ids = triples[_find_group_starts(triples[:, :2])].T
    return {"frame": frames, "object": object_ids, "parent": parent_ids}


def look_up_column(table: Columns, name: str, frames: np.ndarray, object_ids: np.ndarray, default: float) -> np.ndarray:
    """Return `table[name]` for each of the objects `object_ids` in `frames`, or `default` if it has no row."""
    return np.append(table[name], default)[_find_rows(table, frames, object_ids)]


def summarise_children(parents: Columns, children: Columns, remainders: Columns, child_name: str) -> Columns:
    """Return the columns that the children in one set add to the table of their parents.

    Parameters
    ----------
    parents : dict of str to ndarray
        The object table of the parents.
    children : dict of str to ndarray
        The object table of all children, with the column `parent`.
    remainders : dict of str to ndarray
        The object table of the result of `subtract_children`.
    child_name : str
        The name of the set of children.

    Returns
    -------
    dict of str to (parent,) ndarray
        The children's count, total size and mean intensities, those of the parent without them, and the ratio of the
        two means. A mean over no pixels is NaN.
    """
    parent_count = len(parents["object"])
    parent_rows = _find_rows(parents, children["frame"], children["parent"])
    has_parent = parent_rows >= 0

    def sum_children(name: str) -> np.ndarray:
        return np.bincount(parent_rows[has_parent], children[name][has_parent], parent_count).astype(float)

    remainder_rows = _find_rows(remainders, parents["frame"], parents["object"])

    def get_remainders(name: str) -> np.ndarray:
        return np.append(remainders[name], 0)[remainder_rows]

    size_column = "volume" if "volume" in parents else "area"
    columns = {
        f"{child_name}_count": np.bincount(parent_rows[has_parent], minlength=parent_count),
        f"{child_name}_{size_column}": sum_children(size_column),
        f"without_{child_name}_{size_column}": get_remainders(size_column),
    }
    for total_column in (name for name in remainders if name.startswith(_TOTAL_PREFIX)):
        suffix = total_column.removeprefix(_TOTAL_PREFIX)
        child_means = divide_or_nan(sum_children(total_column), sum_children("pixels"))
        remainder_means = divide_or_nan(get_remainders(total_column), get_remainders("pixels"))
        columns[f"{child_name}_mean_intensity{suffix}"] = child_means
        columns[f"without_{child_name}_mean_intensity{suffix}"] = remainder_means
        columns[f"{child_name}_intensity_ratio{suffix}"] = divide_or_nan(child_means, remainder_means)
    return columns


def divide_or_nan(numerators: np.ndarray, denominators: np.ndarray) -> NDArray[np.float64]:
    """Return the quotients, with NaN where a denominator is 0."""
    with np.errstate(invalid="ignore"):
        return np.divide(numerators, denominators, out=np.full(len(numerators), np.nan), where=denominators != 0)


def _find_rows(table: Columns, frames: np.ndarray, object_ids: np.ndarray) -> NDArray[np.intp]:
    """Return the row of each object in `table`, which is ordered by frame and id, or -1 if it has none."""
    # Ranks replace the ids, which may be too large to share 64 bits with the frame index.
    distinct_ids = np.union1d(table["object"], object_ids)
    table_keys = table["frame"] * len(distinct_ids) + np.searchsorted(distinct_ids, table["object"])
    keys = frames * len(distinct_ids) + np.searchsorted(distinct_ids, object_ids)
    rows = np.searchsorted(table_keys, keys)
    return np.where(np.append(table_keys, -1)[rows] == keys, rows, -1)


def _find_group_starts(sorted_rows: NDArray[np.int64]) -> NDArray[np.intp]:
    return np.flatnonzero(np.diff(sorted_rows, axis=0, prepend=-1).any(axis=1))


def _sum_by_row(rows: NDArray[np.int64], counts: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the distinct `rows` in lexicographic order, and the sum of `counts` for each."""
    order = np.lexsort(rows.T[::-1])
    starts = _find_group_starts(rows[order])
    return rows[order[starts]], np.add.reduceat(counts[order], starts)
