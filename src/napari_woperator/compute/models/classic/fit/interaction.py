"""Clustering of a window by interaction information, after the approach with which Santos and Hirata compare theirs."""

import numpy as np
from numpy.typing import NDArray

from ....runtime.jit import kernel
from ..bits import popcount
from .parity import pack_samples


def cluster_by_interaction(patterns: NDArray[np.uint8], targets: NDArray[np.integer], max_size: int) -> list[list[int]]:
    """Partition binary variables into groups by agglomerative clustering.

    While any two groups fit into one, the two whose parities A and B have the highest interaction information,
    ``I(A, B; class) - I(A; class) - I(B; class)``, are merged.

    Parameters
    ----------
    patterns : ndarray of shape (variable_count, sample_count)
        Zeros and ones.
    targets : ndarray of shape (sample_count,)
        Class indices.
    max_size : int
        The maximum number of variables in a group.

    Returns
    -------
    list of list of int
        The groups, in order of their first merge. Each starts with the pair of its variables that was merged first.
    """
    variable_count = len(patterns)
    variables = np.arange(variable_count)
    parities = GroupParities(patterns, targets)
    groups = [[variable] for variable in range(variable_count)]
    sizes = np.ones(variable_count, int)
    scores = np.full((variable_count, variable_count), -np.inf)

    def update_scores(group: int, partners: NDArray[np.intp]) -> None:
        interactions = parities.compute_interactions(group, partners)
        scores[group, partners] = interactions
        scores[partners, group] = interactions

    if max_size > 1:
        for group in range(variable_count):
            update_scores(group, variables[:group])

    merge_ranks: dict[int, int] = {}  # the order in which groups had their first merge
    while True:
        best_pair = divmod(int(scores.argmax()), variable_count)
        if not np.isfinite(scores[best_pair]):
            break
        destination, source = sorted(best_pair, key=lambda group: merge_ranks.get(group, variable_count))
        merge_ranks.setdefault(destination, len(merge_ranks))
        parities.merge_groups(destination, source)
        groups[destination] += groups[source]
        groups[source] = []
        sizes[destination] = len(groups[destination])
        sizes[source] = max_size  # excludes the emptied group from further merges
        scores[[destination, source], :] = -np.inf
        scores[:, [destination, source]] = -np.inf
        is_partner = (sizes + sizes[destination] <= max_size) & (variables != destination)
        update_scores(destination, np.flatnonzero(is_partner))

    group_order = dict.fromkeys([*merge_ranks, *range(variable_count)])
    return [groups[group] for group in group_order if groups[group]]


class GroupParities:
    """The parity of each group of variables in every sample. Initially, each variable is a group.

    Parameters
    ----------
    patterns : ndarray of shape (variable_count, sample_count)
        Zeros and ones.
    targets : ndarray of shape (sample_count,)
        Class indices.
    """

    def __init__(self, patterns: NDArray[np.uint8], targets: NDArray[np.integer]) -> None:
        self._samples = pack_samples(patterns, targets)
        word_counts = np.bitwise_count(self._samples.words)
        # The number of samples with parity 1, by group and class.
        self._one_counts = np.add.reduceat(word_counts, self._samples.class_starts[:-1], axis=1, dtype=np.intp)

    def merge_groups(self, destination: int, source: int) -> None:
        """Replace the parity of group `destination` with that of its union with group `source`."""
        (joint_counts,) = self._count_joint_ones(destination, np.array([source]))
        self._one_counts[destination] += self._one_counts[source] - 2 * joint_counts
        self._samples.words[destination] ^= self._samples.words[source]

    def compute_interactions(self, group: int, partners: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return the interaction information of the parity of `group`, that of each of `partners` and the class."""
        class_sizes = self._samples.class_sizes
        group_counts = self._one_counts[group]
        partner_counts = self._one_counts[partners]
        both_counts = self._count_joint_ones(group, partners)
        neither_counts = class_sizes - group_counts - partner_counts + both_counts
        joint_information = self._compute_mutual_information(
            [both_counts, group_counts - both_counts, partner_counts - both_counts, neither_counts]
        )
        group_information = self._compute_mutual_information([group_counts, class_sizes - group_counts])
        partner_information = self._compute_mutual_information([partner_counts, class_sizes - partner_counts])
        return joint_information - group_information - partner_information

    def _compute_mutual_information(self, counts_by_value: list[NDArray[np.intp]]) -> NDArray[np.float64]:
        """Return I(variable; class) in bits, from the (..., class_count) counts of each value of the variable."""
        terms = self._samples.entropy_terms
        class_entropy = terms[-1] - terms[self._samples.class_sizes].sum()
        conditional_entropy = sum(terms[counts.sum(axis=-1)] - terms[counts].sum(axis=-1) for counts in counts_by_value)
        return class_entropy - conditional_entropy

    def _count_joint_ones(self, group: int, partners: NDArray[np.intp]) -> NDArray[np.intp]:
        """Count, by partner and class, the samples in which both `group` and the partner have parity 1."""
        counts = np.empty((len(partners), len(self._samples.class_sizes)), np.intp)
        _count_common_bits(self._samples.words, self._samples.class_starts, group, partners, counts)
        return counts


@kernel
def _count_common_bits(
    words: NDArray[np.uint64],
    class_starts: NDArray[np.intp],
    group: int,
    partners: NDArray[np.intp],
    out: NDArray[np.intp],
) -> None:
    """Set ``out[i, target]`` to the popcount of ``words[group] & words[partners[i]]`` within class ``target``."""
    for i, partner in enumerate(partners):
        for target in range(len(class_starts) - 1):
            count = 0
            for word in range(class_starts[target], class_starts[target + 1]):
                count += popcount(words[group, np.uintp(word)] & words[partner, np.uintp(word)])
            out[i, target] = count
