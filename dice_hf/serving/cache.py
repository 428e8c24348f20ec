"""What the detector has read, kept for the next turn."""

import secrets
import threading

from cachetools import LRUCache

from dice_hf.text.memory import Memory

_OVERHEAD = 400
"""Bytes that an entry takes besides its value."""


class Cache:
    """Holds up to `megabytes`, and drops what has gone unused for longest. Threads may share one."""

    def __init__(self, megabytes: float) -> None:
        self._entries = LRUCache[bytes, bytes](megabytes * 1e6, lambda value: len(value) + _OVERHEAD)
        self._lock, self._salt = threading.Lock(), secrets.token_bytes()

    def memory(self, *scope: object) -> Memory | None:
        """A view that shares no entry with one of another scope."""
        return Memory(self, self._salt, *scope) if self._entries.maxsize else None

    def get(self, key: bytes) -> bytes | None:
        with self._lock:
            return self._entries.get(key)

    def put(self, key: bytes, value: bytes) -> None:
        with self._lock:
            if self._entries.getsizeof(value) <= self._entries.maxsize:
                self._entries[key] = value
