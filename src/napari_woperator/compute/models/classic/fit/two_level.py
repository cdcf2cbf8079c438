"""Training of a two-level model: propose sub-windows, select among them, and fit the tables of both levels."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ....dataset.training_samples import TrainingSamples
from ....settings import TwoLevel
from ..second_level import LOG_SCALE, SecondLevel, compute_naive_bayes_scores, convert_scores_to_probabilities
from ..two_level import TwoLevelModel
from .candidates import MAX_PATTERN_VALUES, limit_samples, read_sample_patterns
from .counting import fit_table
from .entropy import EntropyCriterion
from .first_level import FirstLevelTrainer, create_candidate_tests, group_tests_by_footprint
from .forward_selection import select_top_points

MAX_PATTERN_COUNT = 2**12
"""Maximum number of output patterns in the table of the second level."""
MAX_SCORED_CELLS = 128
"""Each operator is selected on at most this many output patterns of the operators selected before it."""
SHRINKAGE = 8
"""The weight, in samples, of the naive Bayes estimate in the probabilities of an output pattern."""


def fit_two_level(samples: TrainingSamples, method: TwoLevel) -> TwoLevelModel:
    """Train a two-level model.

    Parameters
    ----------
    samples : TrainingSamples
        The labelled pixels.
    method : TwoLevel
        The settings.

    Returns
    -------
    TwoLevelModel

    Raises
    ------
    InputError
        If the candidate window or a user-defined footprint exceeds its limit.
    """
    quantiser, tests = create_candidate_tests(samples, method)
    groups = None if isinstance(method.windows, str) else group_tests_by_footprint(tests, method)
    samples = limit_samples(samples, MAX_PATTERN_VALUES // len(tests))
    trainer = FirstLevelTrainer(samples, read_sample_patterns(quantiser, samples, tests, progress_fraction=0.05))
    if groups:
        proposals = trainer.sort_tests(groups)
        operator_count = len(groups)
    else:
        proposals = trainer.propose_windows(method)
        operator_count = method.count

    # Selection and the second level use held-out outputs, so that overfitted tables do not appear informative.
    outputs = trainer.predict_held_out(proposals)
    criterion = EntropyCriterion(
        outputs, samples.targets, samples.class_count, alpha=0, on_pass=lambda _: samples.progress(0.8)
    )
    selected = list(select_top_points(criterion, operator_count, MAX_SCORED_CELLS))
    second_level = fit_second_level(outputs[selected], samples.targets, samples.class_count)
    entropy = criterion.class_entropy - np.cumsum([0, *criterion.compute_gains(selected)])

    tables = trainer.fit_tables([proposals[index] for index in selected])
    windows = [proposals[index][: table.point_count] for index, table in zip(selected, tables, strict=True)]
    all_tables = [*tables, second_level.table]
    return TwoLevelModel(
        footprint=quantiser.footprint,
        thresholds=quantiser.thresholds,
        per_window=np.array(quantiser.per_window),
        points=tests[np.concatenate(windows)],
        gains=trainer.compute_gains(windows),
        entropy=entropy.clip(0),
        child_masks=np.concatenate([table.child_masks for table in all_tables]),
        node_probabilities=np.concatenate([table.probabilities for table in all_tables]),
        point_counts=np.array([table.point_count for table in tables], np.int32),
        node_counts=np.array([len(table.child_masks) for table in tables], np.int32),
        log_factors=second_level.log_factors,
    )


def fit_second_level(outputs: NDArray[np.uint8], targets: NDArray[np.uint8], class_count: int) -> SecondLevel:
    """Fit the second level to the outputs of the first.

    Parameters
    ----------
    outputs : ndarray of shape (operator_count, sample_count)
        The class index that each first-level operator predicts, for samples that it was not trained on.
    targets : ndarray of shape (sample_count,)
        The true class indices.
    class_count : int
        The number of classes.

    Returns
    -------
    SecondLevel
    """
    log_factors = _fit_log_factors(outputs, targets, class_count)

    partition = EntropyCriterion(outputs, targets, class_count, alpha=0).partition_samples(range(len(outputs)))
    cell_sizes = np.bincount(partition.cell_ids)
    frequent_cells = np.argsort(-cell_sizes, kind="stable")[:MAX_PATTERN_COUNT]
    sample_indices = partition.order[np.isin(partition.cell_ids, frequent_cells)]
    table = fit_table(outputs.take(sample_indices, axis=1), targets[sample_indices], class_count, class_count)

    frequent_patterns = outputs.take(partition.order[partition.cell_starts[frequent_cells]], axis=1)
    leaves = table.find_nodes(frequent_patterns)
    naive_probabilities = convert_scores_to_probabilities(compute_naive_bayes_scores(log_factors, frequent_patterns))
    naive_weights = (SHRINKAGE / (SHRINKAGE + cell_sizes[frequent_cells]))[:, None]
    probabilities = np.zeros_like(table.probabilities)  # internal nodes are never used, and zeros compress well
    probabilities[leaves] = (1 - naive_weights) * table.probabilities[leaves] + naive_weights * naive_probabilities
    return SecondLevel(replace(table, probabilities=probabilities), log_factors)


def _fit_log_factors(outputs: NDArray[np.uint8], targets: NDArray[np.uint8], class_count: int) -> NDArray[np.int16]:
    """Estimate `SecondLevel.log_factors` from each operator's confusion matrix, with additive smoothing."""
    confusions = [np.bincount(row.astype(np.intp) * class_count + targets, minlength=class_count**2) for row in outputs]
    counts = np.reshape(confusions, (-1, class_count, class_count)) + 1 / class_count
    class_sizes = counts[0].sum(axis=0)
    log_probabilities = np.log(counts / class_sizes)
    log_probabilities[0] += np.log(class_sizes / class_sizes.sum())
    return np.round(LOG_SCALE * log_probabilities).astype(np.int16)
