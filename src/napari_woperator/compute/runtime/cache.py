"""Caches of intermediate results, for repeated training and prediction on the same image.

All caches share one memory limit. Each owns its values, so they are freed when the cache is garbage-collected.
"""

import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from cachetools import LRUCache

ValueT = TypeVar("ValueT")

MAX_TOTAL_BYTES = 2**30
"""The limit for all caches together. The least recently used entry is evicted first."""
ENTRY_OVERHEAD_BYTES = 2**17
"""The size that each entry is charged in addition to the `nbytes` of its value."""


@dataclass(eq=False)
class _Store:
    """The entries of one cache and of all its namespaces."""

    entries: dict[Hashable, "_Entry"] = field(default_factory=dict)


@dataclass(eq=False)
class _Entry:
    store: weakref.ref[_Store]
    key: Hashable
    value: Any


class _EvictionQueue(LRUCache):
    """The size in bytes of every entry of every store, keyed by a weak reference to the entry.

    The references are weak because keys and values may refer to their own cache, which must remain collectable.
    """

    def __init__(self, max_bytes: int) -> None:
        super().__init__(max_bytes, getsizeof=int)
        # A weakref callback can interrupt any code, so it only records the reference for `add_entry` to remove.
        self._dead_references: list[weakref.ref[_Entry]] = []

    def add_entry(self, entry: _Entry, byte_count: int) -> None:
        """Register `entry` as the most recently used, and evict others until it fits."""
        while self._dead_references:
            self.pop(self._dead_references.pop(), None)
        self[weakref.ref(entry, self._dead_references.append)] = byte_count

    def remove_entry(self, entry: _Entry) -> None:
        self.pop(weakref.ref(entry), None)

    def popitem(self) -> tuple[weakref.ref[_Entry], int]:
        """Evict the least recently used entry from its store."""
        reference, byte_count = super().popitem()
        entry = reference()
        store = entry.store() if entry else None
        if entry and store:
            del store.entries[entry.key]
        return reference, byte_count


_eviction_queue = _EvictionQueue(MAX_TOTAL_BYTES)
_lock = threading.Lock()


class Cache:
    """A thread-safe key-value cache. `Cache.create()` returns an enabled cache; `Cache()` stores nothing and is falsy.

    A key must include everything that its value depends on, so that caching never changes a result.
    """

    def __init__(self, store: _Store | None = None, prefix: Hashable = ()) -> None:
        self._store = store
        self._prefix = prefix

    @classmethod
    def create(cls) -> Self:
        """Return an empty, enabled cache."""
        return cls(_Store())

    @classmethod
    @contextmanager
    def create_temporary(cls) -> Iterator[Self]:
        """Yield an enabled cache, and clear it on exit: its values may form cycles, which are collected late."""
        cache = cls.create()
        try:
            yield cache
        finally:
            cache.clear()

    def __bool__(self) -> bool:
        return self._store is not None

    @property
    def key(self) -> Hashable:
        """An identifier that is equal for caches that share their entries."""
        return self._store, self._prefix

    def get_namespace(self, *key: Hashable) -> "Cache":
        """Return a view of this cache in which all keys are prefixed with `key`."""
        return Cache(self._store, (self._prefix, key))

    def get_or_compute(self, key: Hashable, compute_value: Callable[[], ValueT]) -> ValueT:
        """Return the value of `key`, calling `compute_value` if it is absent. The value must not be modified."""
        entry = self._store.entries.get((self._prefix, key)) if self._store else None
        value = entry.value if entry else compute_value()
        self._put_value(key, value)
        return value

    @contextmanager
    def acquire(self, key: Hashable, compute_value: Callable[[], ValueT]) -> Iterator[ValueT]:
        """Yield the value of `key` for exclusive use, so that it may be modified.

        The value is removed from the cache until the context exits. A concurrent request computes its own value.
        """
        with _lock:
            entry = self._pop_entry((self._prefix, key))
        value = entry.value if entry else compute_value()
        try:
            yield value
        finally:
            self._put_value(key, value)

    def clear(self) -> None:
        """Remove all entries, including those of other namespaces of the same cache."""
        if self._store:
            with _lock:
                for full_key in list(self._store.entries):
                    self._pop_entry(full_key)

    def _pop_entry(self, full_key: Hashable) -> _Entry | None:
        """Remove and return the entry of `full_key`, if any. The caller holds `_lock`."""
        entry = self._store.entries.pop(full_key, None) if self._store else None
        if entry:
            _eviction_queue.remove_entry(entry)
        return entry

    def _put_value(self, key: Hashable, value: object) -> None:
        """Store `value` as the most recently used entry, with its current size."""
        if self._store is None:
            return
        entry = _Entry(weakref.ref(self._store), (self._prefix, key), value)
        with _lock:
            byte_count = ENTRY_OVERHEAD_BYTES + getattr(value, "nbytes", 0)
            self._pop_entry(entry.key)
            if byte_count <= _eviction_queue.maxsize:
                _eviction_queue.add_entry(entry, byte_count)
                self._store.entries[entry.key] = entry


NO_CACHE = Cache()
