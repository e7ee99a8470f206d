"""Keeping connections and locks out of a forked child."""

import os
import threading
import weakref
from functools import partial
from typing import Protocol


class Forkable(Protocol):
    def before_fork(self) -> None: ...

    def after_fork(self, *, in_child: bool) -> None: ...


_guarded: weakref.WeakSet[Forkable] = weakref.WeakSet()
_forking: list[Forkable] = []
_lock = threading.Lock()

guard = _guarded.add


def _before() -> None:
    _lock.acquire()
    _forking.extend(_guarded)
    for guarded in _forking:
        guarded.before_fork()


def _after(*, in_child: bool) -> None:
    while _forking:
        _forking.pop().after_fork(in_child=in_child)
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before,
        after_in_parent=partial(_after, in_child=False),
        after_in_child=partial(_after, in_child=True),
    )
