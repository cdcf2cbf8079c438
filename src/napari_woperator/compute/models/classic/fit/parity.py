"""The parity procedure of Santos and Hirata."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....runtime.jit import jitable, kernel
from ....runtime.rng import RandomState
from ..bits import popcount
from .entropy import ENTROPY_TOLERANCE, compute_n_log_n_table

GREEDY_PAIR_COUNT = 16
"""Number of pairs that are selected by their initial gain."""
RANDOM_STEPS_PER_PAIR = 4
"""Number of random steps, per ordered pair of variables."""


class PackedSamples(NamedTuple):
    """Binary variables with one bit per sample, grouped by class, so that a parity is an XOR and a count a popcount.

    Attributes
    ----------
    words : ndarray of shape (variable_count, word_count)
        The bits. Each class is zero-padded to a multiple of 64 samples.
    class_starts : ndarray of shape (class_count + 1,)
        The first word of each class, followed by `word_count`.
    class_sizes : ndarray of shape (class_count,)
        The number of samples of each class.
    entropy_terms : ndarray of shape (sample_count + 1,)
        ``n * log2(n) / sample_count`` at index ``n``.
    """

    words: NDArray[np.uint64]
    class_starts: NDArray[np.intp]
    class_sizes: NDArray[np.intp]
    entropy_terms: NDArray[np.float64]


def pack_samples(patterns: NDArray[np.uint8], targets: NDArray[np.integer]) -> PackedSamples:
    """Pack the binary (variable_count, sample_count) `patterns` by the classes in `targets`."""
    classes, class_sizes = np.unique_counts(targets)
    class_bytes = []
    for target in classes:
        packed = np.packbits(patterns.compress(targets == target, axis=1), axis=1)
        class_bytes.append(np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8))))
    return PackedSamples(
        words=np.ascontiguousarray(np.concatenate(class_bytes, axis=1)).view(np.uint64),
        class_starts=np.cumsum([0] + [packed.shape[1] // 8 for packed in class_bytes]),
        class_sizes=class_sizes,
        entropy_terms=compute_n_log_n_table(len(targets)) / len(targets),
    )


def find_parity_sets(
    patterns: NDArray[np.uint8], targets: NDArray[np.integer], pairs: NDArray[np.integer]
) -> NDArray[np.bool_]:
    """Find sets of binary variables whose parities are predictable from the class.

    Each variable starts as a singleton set. For each pair of sets, their symmetric difference replaces the set with the
    higher H(parity | class), if it has a strictly lower one. This is a row operation over GF(2), so the sets remain
    linearly independent: they are distinct and non-empty, and cover all variables.

    Parameters
    ----------
    patterns : ndarray of shape (variable_count, sample_count)
        Zeros and ones.
    targets : ndarray of shape (sample_count,)
        Class indices.
    pairs : ndarray of shape (step_count, 2)
        The indices of the two sets to combine in each step.

    Returns
    -------
    ndarray of shape (variable_count, variable_count)
        Row ``i`` is the membership mask of set ``i``.
    """
    sets = np.eye(len(patterns), dtype=bool)
    _combine_sets(*pack_samples(patterns, targets), pairs.astype(np.intp), sets)
    return sets


def choose_pairs(patterns: NDArray[np.uint8], targets: NDArray[np.integer], rng: RandomState) -> NDArray[np.intp]:
    """Return the (step_count, 2) `pairs` for `find_parity_sets`, which the paper does not specify.

    The pairs with the highest initial gain come first, followed by random pairs. With random pairs alone, spurious
    gains would mix other variables into the sets of an XOR's variables before those sets were paired.
    """
    variable_count = len(patterns)
    gains = np.zeros((variable_count, variable_count))
    _compute_pair_gains(*pack_samples(patterns, targets), gains)
    best_indices = np.argsort(-gains, axis=None, kind="stable")[:GREEDY_PAIR_COUNT]
    best_pairs = np.column_stack(np.unravel_index(best_indices, gains.shape))
    random_pairs = rng.randint(variable_count, size=(RANDOM_STEPS_PER_PAIR * variable_count**2, 2))
    return np.concatenate([best_pairs, random_pairs])


@jitable
def _compute_xor_entropy(
    first: NDArray[np.uint64],
    second: NDArray[np.uint64],
    class_starts: NDArray[np.intp],
    class_sizes: NDArray[np.intp],
    entropy_terms: NDArray[np.float64],
) -> float:
    """Return H(`first` XOR `second` | class) of two packed variables, in bits: equation 3 of the paper."""
    entropy = 0.0
    for target in range(len(class_sizes)):
        one_count = 0
        for word in range(class_starts[target], class_starts[target + 1]):
            one_count += popcount(first[np.uintp(word)] ^ second[np.uintp(word)])
        class_size = class_sizes[target]
        entropy += entropy_terms[class_size] - entropy_terms[one_count] - entropy_terms[class_size - one_count]
    return entropy


@jitable
def _compute_entropies(
    parities: NDArray[np.uint64],
    class_starts: NDArray[np.intp],
    class_sizes: NDArray[np.intp],
    entropy_terms: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return H(parity | class) for each row of `parities`."""
    entropies = np.empty(len(parities))
    zeros = np.zeros(parities.shape[1], np.uint64)
    for i in range(len(parities)):
        entropies[i] = _compute_xor_entropy(parities[i], zeros, class_starts, class_sizes, entropy_terms)
    return entropies


@kernel
def _compute_pair_gains(
    parities: NDArray[np.uint64],
    class_starts: NDArray[np.intp],
    class_sizes: NDArray[np.intp],
    entropy_terms: NDArray[np.float64],
    gains: NDArray[np.float64],
) -> None:
    """Fill the lower triangle of `gains` with the entropy reduction from combining each pair of `parities`."""
    entropies = _compute_entropies(parities, class_starts, class_sizes, entropy_terms)
    for i in range(len(parities)):
        for j in range(i):
            xor_entropy = _compute_xor_entropy(parities[i], parities[j], class_starts, class_sizes, entropy_terms)
            gains[i, j] = max(entropies[i], entropies[j]) - xor_entropy


@kernel
def _combine_sets(
    parities: NDArray[np.uint64],
    class_starts: NDArray[np.intp],
    class_sizes: NDArray[np.intp],
    entropy_terms: NDArray[np.float64],
    pairs: NDArray[np.intp],
    sets: NDArray[np.bool_],
) -> None:
    """Run the steps of `find_parity_sets`, updating `sets` and their `parities` in place."""
    entropies = _compute_entropies(parities, class_starts, class_sizes, entropy_terms)
    for step in range(len(pairs)):
        worse = pairs[step, 0]
        better = pairs[step, 1]
        if entropies[better] > entropies[worse] + ENTROPY_TOLERANCE:
            worse, better = better, worse
        entropy = _compute_xor_entropy(parities[worse], parities[better], class_starts, class_sizes, entropy_terms)
        if worse != better and entropy < entropies[worse] - ENTROPY_TOLERANCE:
            entropies[worse] = entropy
            for word in range(parities.shape[1]):
                parities[worse, word] ^= parities[better, word]
            for variable in range(len(sets)):
                sets[worse, variable] ^= sets[better, variable]
