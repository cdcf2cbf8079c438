"""Agglomerating a frame's fragments into objects, across all of its tiles.

Merging runs in rounds. In each, `merge_criteria` selects contacts, and the graph is contracted along them. Regions and
contacts pool their statistics, so later rounds judge the shapes of ever larger regions. Ties are broken by position in
the frame, never by tile.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .height_map import HeightMap
from .merge_criteria import BY_MODEL, BY_SADDLE, BY_SIZE, MergeCriteria, is_speck, select_contacts
from .region_graph import RegionAdjacencyGraph, compress_paths, contract_graph


class MergeResult(NamedTuple):
    """The objects of one frame. Their ids start at 1, in the raster order of their first pixels."""

    object_ids: list[NDArray[np.uint32]]  # for each tile, indexed by fragment label; 0 for a removed fragment
    objects: NDArray[np.void]  # REGION_DTYPE, indexed by id - 1


def merge_fragments(graph: RegionAdjacencyGraph, height_map: HeightMap) -> MergeResult:
    """Merge regions by their saddles, by the merge model and by size, and remove specks. `graph` does not change."""
    criteria = MergeCriteria.from_height_map(height_map)
    regions, contacts, region_indices = graph.stitch_tiles()
    regions = regions.copy()
    contacts = contacts.copy()
    parents = np.arange(len(regions))
    has_model = height_map.parameters.merge_model is not None
    for stage in (BY_SADDLE, BY_MODEL, BY_SIZE) if has_model else (BY_SADDLE, BY_SIZE):
        while (is_selected := select_contacts(regions, contacts, criteria, stage)).any():
            contacts = contract_graph(regions, parents, contacts, is_selected)
    compress_paths(parents)

    is_root = parents == np.arange(len(parents))
    is_object = is_root & (regions["pixel_count"] >= criteria.min_size) & ~is_speck(regions, criteria)
    roots = np.flatnonzero(is_object)
    roots = roots[np.argsort(regions["first_index"][roots])]
    ids_by_root = np.zeros(len(parents), np.uint32)
    ids_by_root[roots] = np.arange(1, len(roots) + 1)
    ids_by_region = ids_by_root[parents]
    return MergeResult([np.insert(ids_by_region[indices], 0, 0) for indices in region_indices], regions[roots])
