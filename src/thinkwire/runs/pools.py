"""Keeping a thread that waits for a person from starving its pool.

LangChain runs every sync tool on the event loop's default pool, which has only a few threads, and
offers no way to choose another. So the pool is let grow by one for each thread that waits.
`concurrent.futures` has no public way to do that; `tests/runs/test_asking.py` pins this one.
"""

import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables.config import ContextThreadPoolExecutor


@contextmanager
def making_room(is_under_a_loop: bool) -> Iterator[None]:
    pool = _shared_pool_of_this_thread(is_under_a_loop)
    if pool is None:
        yield
        return
    try:
        with pool._shutdown_lock:
            pool._max_workers += 1
            pool._adjust_thread_count()
        yield
    finally:
        with pool._shutdown_lock:
            pool._max_workers -= 1


def _shared_pool_of_this_thread(is_under_a_loop: bool) -> Any:
    """An event loop's pool. The size of any other is a limit that somebody chose."""
    thread = threading.current_thread()
    first_argument = next(iter(getattr(thread, "_args", ())), None)
    pool = first_argument() if isinstance(first_argument, weakref.ref) else None
    if not isinstance(pool, ThreadPoolExecutor) or isinstance(pool, ContextThreadPoolExecutor):
        return None
    return pool if is_under_a_loop or thread.name.startswith("asyncio_") else None
