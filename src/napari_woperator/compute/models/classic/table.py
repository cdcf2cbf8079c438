"""The look-up table of a W-operator. It is a trie, so an unobserved pattern falls back to its longest known prefix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...runtime.jit import jitable, kernel
from ..base import TableEntry
from .bits import popcount

MAX_PREFIX_INDEX_SIZE = 2**14
"""Maximum length of the array that resolves the first points of a pattern in one step, before the trie is traversed."""


@dataclass(frozen=True, eq=False)
class LookupTable:
    """A trie with a node for each prefix observed in training, in breadth-first order from the empty prefix.

    Attributes
    ----------
    child_masks : ndarray of shape (node_count,)
        Bit ``v`` is set if the node has a child for the value ``v``. The mask of a leaf is 0.
    probabilities : ndarray of shape (node_count, class_count)
        The estimate of P(class | prefix).
    level_count : int
        The number of values that a point can take.
    point_count : int
        The length of a pattern.
    """

    child_masks: NDArray[np.uint64]
    probabilities: NDArray[np.float32]
    level_count: int
    point_count: int

    def validate(self) -> None:
        """Raise `InputError` unless every child in `child_masks` is a node.

        The order of the nodes needs no check, since a traversal takes at most `point_count` steps.
        """
        expected_count = 1 + np.bitwise_count(self.child_masks).sum()
        if len(self.child_masks) != expected_count:
            raise InputError(f"the branches of a table require {expected_count} nodes, got {len(self.child_masks)}")

    @cached_property
    def labels(self) -> NDArray[np.uint8]:
        """The index of the most probable class at each node."""
        return self.probabilities.argmax(axis=1).astype(np.uint8)

    @cached_property
    def is_leaf(self) -> NDArray[np.bool_]:
        """Whether each node is a leaf. A pattern counts as observed if its traversal ends at one."""
        return self.child_masks == 0

    def find_nodes(self, patterns: NDArray[np.uint8], rows: NDArray[np.integer] | None = None) -> NDArray[np.intp]:
        """Find the node of the longest observed prefix of each pattern.

        Parameters
        ----------
        patterns : ndarray of shape (row_count, pattern_count)
            One pattern in each column.
        rows : ndarray of shape (point_count,), optional
            The row of `patterns` that holds each point of this table. By default, the first `point_count` rows.

        Returns
        -------
        ndarray of shape (pattern_count,)
        """
        if rows is None:
            rows = np.arange(self.point_count)
        prefix_length, prefix_index = self._prefix_index
        return self._find_nodes(patterns, rows, prefix_length, prefix_index)

    def find_nodes_unindexed(self, patterns: NDArray[np.uint8]) -> NDArray[np.intp]:
        """Like `find_nodes`, without building the prefix index, which costs more than it saves in a single call.

        `patterns` may have fewer than `point_count` rows.
        """
        rows = np.arange(min(self.point_count, len(patterns)))
        return self._find_nodes(patterns, rows, 0, np.zeros(1, np.int32))

    def get_entry(self, pattern: NDArray[np.integer]) -> TableEntry:
        """Return the (point_count,) `pattern` as a tuple, its class probabilities, and whether it was observed."""
        (node,) = self.find_nodes(np.array(pattern[:, None], np.uint8))
        return tuple(pattern.tolist()), self.probabilities[node], bool(self.is_leaf[node])

    def _find_nodes(
        self,
        patterns: NDArray[np.uint8],
        rows: NDArray[np.integer],
        prefix_length: int,
        prefix_index: NDArray[np.int32],
    ) -> NDArray[np.intp]:
        child_masks = self.child_masks.view()
        child_masks.flags.writeable = False  # like the arrays of a model, so that the kernel is compiled only once
        nodes = np.empty(patterns.shape[1], np.intp)
        _traverse_trie(
            patterns,
            rows.astype(np.intp),
            self.level_count,
            prefix_length,
            prefix_index,
            child_masks,
            self._first_children,
            nodes,
        )
        return nodes

    @cached_property
    def _first_children(self) -> NDArray[np.uint32]:
        """The index of the first child of each node, followed by the node count."""
        return np.cumsum(np.append(np.uint8(1), np.bitwise_count(self.child_masks)), dtype=np.uint32)

    @cached_property
    def _prefix_index(self) -> tuple[int, NDArray[np.int32]]:
        """The length of the indexed prefixes, and the node of each; ``~node`` if the traversal ends there."""
        max_size = min(MAX_PREFIX_INDEX_SIZE, 16 * len(self.child_masks))
        length = max(length for length in range(self.point_count + 1) if self.level_count**length <= max_size)
        prefixes = np.indices((self.level_count,) * length, np.uint8).reshape(length, self.level_count**length)
        nodes = self.find_nodes_unindexed(prefixes).astype(np.int32)
        first_node_at_depth = 0
        for _ in range(length):
            first_node_at_depth = self._first_children[first_node_at_depth]
        is_final = (nodes < first_node_at_depth) | self.is_leaf[nodes]
        return length, np.where(is_final, ~nodes, nodes)


@jitable
def get_child_rank(child_mask: np.uint64, value: np.uint8) -> int:
    """Return the position of the child for `value` among the children in `child_mask`."""
    return popcount(child_mask & ((np.uint64(1) << np.uint64(value)) - np.uint64(1)))


@kernel
def _traverse_trie(
    patterns: NDArray[np.uint8],
    rows: NDArray[np.intp],
    level_count: int,
    prefix_length: int,
    prefix_index: NDArray[np.int32],
    child_masks: NDArray[np.uint64],
    first_children: NDArray[np.uint32],
    nodes: NDArray[np.intp],
) -> None:
    """Fill `nodes` with the node of each pattern. `prefix_index` resolves the first `prefix_length` points.

    All patterns advance one point at a time in branch-free code, so that the processor overlaps their memory accesses.
    A pattern that equals its predecessor, as most do in a document image, is not traversed again.
    """
    prefix_codes = np.zeros(len(nodes), np.uint16)
    is_distinct = np.zeros(len(nodes), np.uint8)
    for depth in range(len(rows)):
        values = patterns[rows[depth]]
        if depth < prefix_length:
            for i in range(len(nodes)):
                prefix_codes[i] = prefix_codes[i] * level_count + values[i]
        for i in range(len(nodes) - 1):
            is_distinct[i + 1] |= values[i + 1] != values[i]
    is_distinct[:1] = 1

    active_indices = np.empty(len(nodes), np.uint32)
    active_count = 0
    for i in range(len(nodes)):
        node = prefix_index[prefix_codes[i]]
        nodes[i] = max(node, ~node)
        active_indices[np.uintp(active_count)] = i
        active_count += (node >= 0) & is_distinct[i]
    if active_count == 0:
        return

    for row in rows[prefix_length:]:
        values = patterns[row]
        previous_indices = active_indices[:active_count]
        active_count = 0
        for i in previous_indices:
            parent = np.uintp(nodes[i])
            has_child = (child_masks[parent] >> np.uint64(values[i])) & np.uint64(1) != 0
            nodes[i] += has_child * (first_children[parent] + get_child_rank(child_masks[parent], values[i]) - nodes[i])
            active_indices[np.uintp(active_count)] = i
            active_count += has_child

    node = 0
    for i in range(len(nodes)):
        node = nodes[i] if is_distinct[i] else node
        nodes[i] = node
