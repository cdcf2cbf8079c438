"""Selection of compatible events: each object has at most one event into it, and one out of it.

This is weighted set packing. Belief propagation estimates each event's probability, which gives the confidences and
discards hopeless events. HiGHS solves what is still contested as an integer program.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse.csgraph import connected_components

from .events import NO_ROW, EventKind, Events

_ITERATION_COUNT = 30
_MIN_PROBABILITY = 0.01
_MAX_LOG_ODDS = 100.0
_PROPAGATION_BATCH_SIZE = 20_000
_SOLVER_BATCH_SIZE = 1000


def estimate_probabilities(events: Events) -> np.ndarray:
    """Return the marginal probability of each event, given that incompatible events exclude each other."""
    probabilities = np.zeros(len(events.kinds))
    for batch in _iterate_independent_batches(events, _PROPAGATION_BATCH_SIZE):
        probabilities[batch] = _propagate_beliefs(events.select(batch))
    return probabilities


def select_events(events: Events, probabilities: np.ndarray) -> np.ndarray:
    """Return the indices of the compatible events with the highest total log odds."""
    candidates = np.flatnonzero((probabilities > _MIN_PROBABILITY) & (events.log_odds > 0))
    event_indices, ports = _list_ports(events.select(candidates))
    is_contested = np.bincount(event_indices, np.bincount(ports)[ports] > 1, len(candidates)) > 0
    selected = [candidates[~is_contested]]
    contested = candidates[is_contested]
    for batch in _iterate_independent_batches(events.select(contested), _SOLVER_BATCH_SIZE):
        selected.append(contested[batch][_solve_set_packing(events.select(contested[batch]))])
    return np.sort(np.concatenate(selected))


def _list_ports(events: Events) -> tuple[np.ndarray, np.ndarray]:
    """Return an event index and a port for each use of a port. Row r has the ports 2r (outgoing) and 2r + 1."""
    indices = np.arange(len(events.kinds), dtype=np.int32)
    paired = indices[events.partners != NO_ROW]
    partner_ports = 2 * events.partners[paired] + (events.kinds[paired] != EventKind.MERGE)
    return (
        np.concatenate([indices, indices, paired]),
        np.concatenate([2 * events.sources, 2 * events.targets + 1, partner_ports]),
    )


def _iterate_independent_batches(events: Events, batch_size: int) -> Iterator[np.ndarray]:
    """Yield the indices of about `batch_size` events at a time, such that no two batches share a port."""
    if not len(events.kinds):
        return
    event_indices, ports = _list_ports(events)
    port_count = int(ports.max()) + 1
    graph = sparse.coo_array((np.ones(len(ports), bool), (2 * events.sources[event_indices], ports)), (port_count,) * 2)
    components = connected_components(graph, directed=False)[1][2 * events.sources]
    order = np.argsort(components, kind="stable")
    components = components[order]
    bounds = np.unique(np.searchsorted(components, components[::batch_size]))
    yield from np.split(order, bounds[1:])


def _propagate_beliefs(events: Events) -> np.ndarray:
    """Pass messages between sources and ports, as Williams and Lau (2014) do for data association.

    All events of one source form one factor, so a division and the moves that it contains make no loop.
    """
    event_indices, ports = _list_ports(events)
    factors = np.unique_inverse(events.sources).inverse_indices
    ports = np.unique_inverse(ports).inverse_indices
    edge_keys, edges = np.unique_inverse(factors[event_indices] * len(ports) + ports)
    edge_factors, edge_ports = np.divmod(edge_keys, len(ports))
    log_odds = np.minimum(events.log_odds, _MAX_LOG_ODDS)
    availabilities = np.ones(len(edge_keys))
    for _ in range(_ITERATION_COUNT):
        weights = np.exp(log_odds + np.bincount(event_indices, np.log(availabilities)[edges]))
        factor_totals = np.bincount(factors, weights)
        edge_totals = np.bincount(edges, weights[event_indices])
        demands = edge_totals / availabilities / (1 + np.maximum(factor_totals[edge_factors] - edge_totals, 0))
        availabilities = 1 / (1 + np.maximum(np.bincount(edge_ports, demands)[edge_ports] - demands, 0))
    return weights / (1 + factor_totals[factors])


def _solve_set_packing(events: Events) -> np.ndarray:
    event_indices, ports = _list_ports(events)
    matrix = sparse.csr_array((np.ones(len(ports)), (np.unique_inverse(ports).inverse_indices, event_indices)))
    constraint = LinearConstraint(matrix, ub=1)
    # The linear relaxation is several times faster, and its solution is usually integral.
    result = milp(-events.log_odds, constraints=constraint, bounds=Bounds(0, 1))
    if np.abs(result.x - result.x.round()).max() > 1e-6:
        result = milp(-events.log_odds, constraints=constraint, bounds=Bounds(0, 1), integrality=1)
    return result.x > 0.5
