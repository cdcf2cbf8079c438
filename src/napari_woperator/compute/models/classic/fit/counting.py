"""Construction of a look-up table, by counting the classes under each prefix of the training patterns."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from ....runtime.jit import kernel
from ....settings import MAX_TABLE_ENTRIES
from ..bits import popcount
from ..table import LookupTable, get_child_rank


def fit_table(
    patterns: Iterable[NDArray[np.uint8]],
    targets: NDArray[np.uint8],
    level_count: int,
    class_count: int,
    *,
    sample_indices: NDArray[np.integer] | None = None,
    shrinkage: float = 0,
    max_entry_count: int = MAX_TABLE_ENTRIES // 4,
    check_cancelled: Callable[[], object] | None = None,
) -> LookupTable:
    """Estimate the class probabilities under each observed prefix of `patterns`.

    Parameters
    ----------
    patterns : iterable of ndarray of shape (sample_count,)
        The values of each point, from 0 to ``level_count - 1``.
    targets : ndarray of shape (sample_count,)
        Class indices.
    level_count, class_count : int
        The number of values of a point, and of classes.
    sample_indices : ndarray, optional
        The samples to count. By default, all.
    shrinkage : float
        The weight, in samples, of the parent's probabilities in those of a node. If it is positive, a prefix whose
        samples have a single class is a leaf.
    max_entry_count : int
        The limit of nodes times classes. The first point that would exceed it and all later points are dropped, which
        reduces the table's `point_count`.
    check_cancelled : callable, optional
        Called before each point. It may raise to cancel.

    Returns
    -------
    LookupTable
    """
    if sample_indices is None:
        sample_indices = np.arange(len(targets))
    active_samples = sample_indices.astype(np.uint32)
    sample_nodes = np.zeros_like(active_samples)  # indices among the nodes of the current depth
    root_counts = np.bincount(targets[active_samples], minlength=class_count)[None].astype(np.float32)
    is_splittable = np.count_nonzero(root_counts, axis=1) > (1 if shrinkage else 0)
    masks_by_depth = []
    probabilities_by_depth = [root_counts / np.float32(len(active_samples))]
    node_count = 1
    for values in patterns:
        if check_cancelled is not None:
            check_cancelled()
        child_masks = np.zeros(len(is_splittable), np.uint64)
        active_count, child_count = _find_children(values, is_splittable, active_samples, sample_nodes, child_masks)
        active_samples = active_samples[:active_count]
        sample_nodes = sample_nodes[:active_count]
        node_count += child_count
        if node_count * class_count > max_entry_count:
            break
        child_probabilities = np.zeros((child_count, class_count), np.float32)
        is_splittable = np.empty(child_count, bool)
        _fill_children(
            values,
            targets,
            child_masks,
            active_samples,
            sample_nodes,
            float(shrinkage),
            probabilities_by_depth[-1],
            child_probabilities,
            is_splittable,
        )
        masks_by_depth.append(child_masks)
        probabilities_by_depth.append(child_probabilities)
    leaf_masks = np.zeros(len(probabilities_by_depth[-1]), np.uint64)
    return LookupTable(
        child_masks=np.concatenate([*masks_by_depth, leaf_masks]),
        probabilities=np.concatenate(probabilities_by_depth),
        level_count=level_count,
        point_count=len(masks_by_depth),
    )


@kernel
def _find_children(
    values: NDArray[np.uint8],
    is_splittable: NDArray[np.bool_],
    active_samples: NDArray[np.uint32],
    sample_nodes: NDArray[np.uint32],
    child_masks: NDArray[np.uint64],
) -> tuple[int, int]:
    """Set the bits of the observed `values` in the `child_masks` of the splittable nodes.

    The samples of those nodes move to the front of `active_samples` and `sample_nodes`. Returns their number, and the
    number of children.
    """
    active_count = 0
    for i in range(len(active_samples)):
        sample = active_samples[i]
        node = sample_nodes[i]
        child_masks[node] |= np.uint64(is_splittable[node]) << np.uint64(values[sample])
        active_samples[active_count] = sample
        sample_nodes[active_count] = node
        active_count += is_splittable[node]
    child_count = 0
    for mask in child_masks:
        child_count += popcount(mask)
    return active_count, child_count


@kernel
def _fill_children(
    values: NDArray[np.uint8],
    targets: NDArray[np.uint8],
    child_masks: NDArray[np.uint64],
    active_samples: NDArray[np.uint32],
    sample_nodes: NDArray[np.uint32],
    shrinkage: float,
    parent_probabilities: NDArray[np.float32],
    probabilities: NDArray[np.float32],
    is_splittable: NDArray[np.bool_],
) -> None:
    """Advance `sample_nodes` to the children, and fill their zero-initialised `probabilities` and `is_splittable`."""
    first_children = np.zeros(len(child_masks) + 1, np.uint32)
    for parent in range(len(child_masks)):
        first_children[parent + 1] = first_children[parent] + popcount(child_masks[parent])

    sample_counts = np.zeros(len(probabilities), np.float32)
    last_targets = np.empty(len(probabilities), np.uint8)
    for i in range(len(active_samples)):
        sample = active_samples[i]
        node = sample_nodes[i]
        new_node = np.uint32(first_children[node] + get_child_rank(child_masks[node], values[sample]))
        sample_nodes[i] = new_node
        last_targets[new_node] = targets[sample]
        probabilities[new_node, last_targets[new_node]] += 1
        sample_counts[new_node] += 1

    weight = np.float32(shrinkage)
    for parent in range(len(child_masks)):
        for child in range(first_children[parent], first_children[parent + 1]):
            is_impure = probabilities[child, last_targets[child]] < sample_counts[child]
            is_splittable[child] = is_impure or not weight
            for target in range(probabilities.shape[1]):
                smoothed_count = probabilities[child, target] + weight * parent_probabilities[parent, target]
                probabilities[child, target] = smoothed_count / (sample_counts[child] + weight)
