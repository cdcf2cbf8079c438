"""The region adjacency graph of a frame: its assembly from tiles, and its contraction."""

import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import get_full_box
from ...data.image import Image
from ...runtime.jit import jitable, kernel
from .contacts import CONTACT_DTYPE, merge_contact
from .fragments import REGION_DTYPE, merge_region
from .height_map import HeightMap
from .watershed import TileGraph, run_watershed

_MIN_PENDING_RECORD_COUNT = 2**14
"""Added tiles are stitched once they hold this many fragments and faces, and as many as the graph has regions."""


class StitchedGraph(NamedTuple):
    """The graph that a watershed of the frame in one piece would give, up to the order of its regions."""

    regions: NDArray[np.void]  # REGION_DTYPE
    contacts: NDArray[np.void]  # CONTACT_DTYPE, between region indices
    region_indices: list[NDArray[np.int32]]  # for each tile, indexed by fragment label - 1


class RegionAdjacencyGraph:
    """Collects the results of `run_watershed` for the tiles of one frame, in any order and from any thread.

    A tile has a contact, and often a fragment, for each pixel on its faces. These are joined with those of the
    adjacent tile early, so that memory depends on the number of peaks and hardly on the number of tiles.
    """

    def __init__(self) -> None:
        self._regions = np.empty(0, REGION_DTYPE)
        self._contacts = np.empty(0, CONTACT_DTYPE)
        self._unmatched_faces = np.empty(0, CONTACT_DTYPE)  # external contacts whose other tile is still missing
        self._region_indices: dict[int, NDArray[np.int32]] = {}
        self._pending_tiles: dict[int, TileGraph] = {}
        self._pending_record_count = 0
        self._lock = threading.Lock()

    def add_tile(self, tile_index: int, tile: TileGraph) -> None:
        """Add `tile`. The indices of a frame's tiles are consecutive from 0."""
        with self._lock:
            self._pending_tiles[tile_index] = tile
            self._pending_record_count += len(tile.fragments) + len(tile.external_contacts)
            if self._pending_record_count >= max(_MIN_PENDING_RECORD_COUNT, len(self._regions)):
                self._stitch_pending_tiles()

    def stitch_tiles(self) -> StitchedGraph:
        """Return the graph, once all tiles have been added. Its arrays must not be modified."""
        if self._pending_tiles:
            self._stitch_pending_tiles()
        region_indices = [self._region_indices[index] for index in range(len(self._region_indices))]
        return StitchedGraph(self._regions, self._contacts, region_indices)

    def _stitch_pending_tiles(self) -> None:
        region_parts = [self._regions]
        contact_parts = [self._contacts]
        face_parts = [self._unmatched_faces]
        region_count = len(self._regions)
        for tile_index, tile in self._pending_tiles.items():
            region_parts.append(tile.fragments)
            contact_parts.append(tile.internal_contacts.copy())
            face_parts.append(tile.external_contacts.copy())
            for labels in (contact_parts[-1]["first"], contact_parts[-1]["second"], face_parts[-1]["first"]):
                labels += region_count - 1
            self._region_indices[tile_index] = region_count + np.arange(len(tile.fragments), dtype=np.int32)
            region_count += len(tile.fragments)
        self._pending_tiles.clear()
        self._pending_record_count = 0

        face_contacts, self._unmatched_faces = _match_faces(np.concatenate(face_parts))
        self._regions = np.concatenate(region_parts)
        self._contacts = np.concatenate([*contact_parts, face_contacts])
        del region_parts, contact_parts
        parents = np.arange(region_count)
        is_same_basin = np.isinf(self._contacts["saddle_height"])
        self._contacts = contract_graph(self._regions, parents, self._contacts, is_same_basin)
        if is_same_basin.any():
            self._remove_merged_regions(parents)

    def _remove_merged_regions(self, parents: NDArray[np.int64]) -> None:
        """Retain only the roots of `parents`, and update all region indices."""
        compress_paths(parents)
        is_root = parents == np.arange(len(parents))
        new_indices = (np.cumsum(is_root, dtype=np.int32) - 1)[parents]
        self._regions = self._regions[is_root]
        self._contacts = self._contacts.copy()  # a view would retain the contacts that were pooled
        contact_indices = (self._contacts["first"], self._contacts["second"], self._unmatched_faces["first"])
        for indices in (*contact_indices, *self._region_indices.values()):
            indices[:] = new_indices[indices]


def build_graph(scores: Image, height_map: HeightMap) -> tuple[NDArray[np.int32], RegionAdjacencyGraph]:
    """Return the (Z, Y, X) fragment labels and the graph of one frame of object `scores`, as a single tile."""
    fragment_labels, tile = run_watershed(scores, height_map, 0, get_full_box(scores.spatial_shape))
    graph = RegionAdjacencyGraph()
    graph.add_tile(0, tile)
    return fragment_labels, graph


def _match_faces(faces: NDArray[np.void]) -> tuple[NDArray[np.void], NDArray[np.void]]:
    """Return a contact between regions for each two external contacts of the same face, and the remaining `faces`."""
    faces = faces[np.argsort(faces["second"])]
    starts = np.flatnonzero(np.diff(faces["second"]) == 0)
    contacts = faces[starts]
    contacts["second"] = faces["first"][starts + 1]
    contacts["saddle_height"] = np.maximum(contacts["saddle_height"], faces["saddle_height"][starts + 1])
    return contacts, np.delete(faces, np.append(starts, starts + 1))


@jitable
def _find_root(parents: NDArray[np.int64], index: int) -> int:
    """Return the root of `index` in the union-find forest `parents`, and halve the path to it."""
    while parents[index] != index:
        parents[index] = parents[parents[index]]
        index = parents[index]
    return index


@kernel
def compress_paths(parents: NDArray[np.int64]) -> None:
    """Set each of `parents` to its root."""
    for index in range(len(parents)):
        parents[index] = _find_root(parents, index)


@kernel
def contract_graph(
    regions: NDArray[np.void], parents: NDArray[np.int64], contacts: NDArray[np.void], is_selected: NDArray[np.bool_]
) -> NDArray[np.void]:
    """Merge `regions` across the selected `contacts`, in place. Return one contact for each pair of adjacent roots."""
    for index, contact in enumerate(contacts):
        if not is_selected[index]:
            continue
        first = _find_root(parents, contact["first"])
        second = _find_root(parents, contact["second"])
        if first != second:
            parents[second] = first
            merge_region(regions[first], regions[second])
    return _pool_contacts(parents, contacts)


@jitable
def _pool_contacts(parents: NDArray[np.int64], contacts: NDArray[np.void]) -> NDArray[np.void]:
    """Redirect `contacts` to the roots of their regions, in place, and return them without loops and duplicates."""
    # The contacts of each `first` form a linked list, in which `slots[second]` finds duplicates in linear time.
    list_heads = np.full(len(parents), -1)
    next_indices = np.full(len(contacts), -1)
    for index, contact in enumerate(contacts):
        first = _find_root(parents, contact["first"])
        second = _find_root(parents, contact["second"])
        contact["first"] = min(first, second)
        contact["second"] = max(first, second)
        if first != second:
            next_indices[index] = list_heads[contact["first"]]
            list_heads[contact["first"]] = index

    slots = np.full(len(parents), -1)
    pooled = np.empty_like(contacts)
    pooled_count = 0
    for index in list_heads:
        first_slot = pooled_count
        while index >= 0:
            contact = contacts[index]
            slot = slots[contact["second"]]
            if slot < first_slot:
                slots[contact["second"]] = pooled_count
                pooled[pooled_count] = contact
                pooled_count += 1
            else:
                merge_contact(pooled[slot], contact["area"], contact["saddle_height"], contact["max_squared_distance"])
            index = next_indices[index]
    return pooled[:pooled_count]
