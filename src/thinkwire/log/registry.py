"""Per-channel objects, each of which lives for as long as somebody holds it."""

import threading
import weakref
from collections.abc import Callable

from thinkwire.log import timers


class Registry[T]:
    """While it has any items, it hands them all to `sweep` every `interval` seconds."""

    def __init__(
        self, make: Callable[[str], T], interval: float, sweep: Callable[[list[T]], None]
    ) -> None:
        self._make = make
        self._interval = interval
        self._sweep = sweep
        self._items: weakref.WeakValueDictionary[str, T] = weakref.WeakValueDictionary()
        self._lock = threading.RLock()
        self._is_sweeping = False

    def get(self, key: str) -> T:
        with self._lock:
            item = self._items.get(key)
            if item is None:
                item = self._items[key] = self._make(key)
                if not self._is_sweeping:
                    self._is_sweeping = True
                    timers.call_later(self._interval, self._on_timer)
            return item

    def existing(self, key: str | None = None) -> list[T]:
        """The item for a key if there is one; with no key, all of them."""
        if key is not None:
            item = self._items.get(key)
            return [] if item is None else [item]
        with self._lock:
            return list(self._items.values())

    def forget_after_fork(self) -> list[T]:
        """Start empty in a child process. Returns the parent's items."""
        inherited = list(self._items.values())
        self._items.clear()
        self._lock = threading.RLock()
        self._is_sweeping = False
        return inherited

    def _on_timer(self) -> None:
        with self._lock:
            items = self.existing()
            self._is_sweeping = bool(items)
        if items:
            timers.call_later(self._interval, self._on_timer)
            self._sweep(items)
