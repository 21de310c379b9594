"""A small cache for values that never change, such as a dataset under its hash."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Cache(Generic[Value]):
    """Keeps the most recently used values, up to a total size. Safe to share among threads."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._entries: dict[str, tuple[Value, int]] = {}
        self._lock = threading.Lock()

    def get(self, key: str, load: Callable[[], tuple[Value, int]]) -> Value:
        """The value under `key`. If it is absent, `load` gives it with its size."""
        entry = self._entries.get(key) or load()
        with self._lock:
            if self._entries.pop(key, None) is None:
                self._room -= entry[1]
            self._entries[key] = entry
            while self._room < 0:
                self._room += self._entries.pop(next(iter(self._entries)))[1]
        return entry[0]
