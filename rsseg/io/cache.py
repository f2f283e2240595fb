"""Decoded chunks of rasters, shared by a process's threads so that overlapping tiles decode each pixel once."""

import os
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

from numpy.typing import NDArray

MAX_BYTES = 336 * 2**20
MAX_SPENT_BYTES = 24 * 2**20


@dataclass
class Chunk:
    """Whoever holds `lock` and finds no `values` decodes them. Eviction never takes a chunk from its readers."""

    size: int
    values: NDArray[Any] | None = None
    lock: Lock = field(default_factory=Lock)


class _Shelf:
    """Chunks, least recently used first."""

    def __init__(self) -> None:
        self.chunks: OrderedDict[Hashable, Chunk] = OrderedDict()
        self.size = 0

    def take(self, key: Hashable) -> Chunk | None:
        chunk = self.chunks.pop(key, None)
        self.size -= chunk.size if chunk else 0
        return chunk

    def put(self, key: Hashable, chunk: Chunk) -> None:
        self.chunks[key] = chunk
        self.size += chunk.size

    def trim(self, size: int) -> None:
        while self.size > size and self.chunks:
            self.size -= self.chunks.popitem(last=False)[1].size


class ChunkCache:
    """Spent chunks, which no later tile of a pass in row order needs, leave first and get little room."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._lock = Lock()
        self._wanted, self._spent = _Shelf(), _Shelf()

    @property
    def size(self) -> int:
        return self._wanted.size + self._spent.size

    def claim(self, key: Hashable, size: int, spent: bool) -> Chunk:
        with self._lock:
            chunk = self._wanted.take(key) or self._spent.take(key)
            if chunk is None:
                # Only now, since a slower thread may yet ask for what a faster one has called spent.
                self._wanted.trim(MAX_BYTES - size)
                self._spent.trim(min(MAX_SPENT_BYTES, MAX_BYTES - size - self._wanted.size))
                chunk = Chunk(size)
            (self._spent if spent else self._wanted).put(key, chunk)
            return chunk


CACHE = ChunkCache()
if hasattr(os, "register_at_fork"):
    # A child would inherit locks held by threads that it lacks.
    os.register_at_fork(after_in_child=CACHE.clear)
