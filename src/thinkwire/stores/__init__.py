"""Where channels are kept. Stores know bytes and offsets, not events.

`PostgresStore` and `RedisStore` need extras, and so are only in the modules `postgres` and `redis`.
"""

from typing import Any

from thinkwire.stores.contract import (
    Blob,
    Connection,
    Failure,
    Listing,
    Page,
    Read,
    Record,
    Store,
    Write,
)
from thinkwire.stores.memory import MemoryStore
from thinkwire.stores.sqlite import SQLiteStore

__all__ = [
    "Blob",
    "Connection",
    "Failure",
    "Listing",
    "MemoryStore",
    "Page",
    "Read",
    "Record",
    "SQLiteStore",
    "Store",
    "Write",
    "open_store",
]

_URLS = (
    '"memory://", "sqlite:///chat.db", "sqlite:////absolute/chat.db", '
    '"postgresql://user@host/database" or "redis://host:6379/0"'
)


def open_store(store: Any, *, read_only: bool = False) -> Store:
    """The store for a URL, a redis-py client, or a `Store`.

    With `read_only`, a URL's store makes no tables, expires nothing and reports no changes.
    """
    if isinstance(store, str):
        return _from_url(store.strip(), read_only)
    if any(base.__module__.startswith("redis.") for base in type(store).__mro__):
        return _on_redis(store)
    if not hasattr(store, "connect") or not hasattr(store, "blocking"):
        raise TypeError(f"store must be a Store or a URL, such as {_URLS}.")
    given: Store = store
    return given


def _from_url(url: str, read_only: bool) -> Store:
    scheme, separator, rest = url.partition("://")
    scheme = scheme.lower() if separator else ""
    if scheme == "memory" and not rest.strip("/"):
        return MemoryStore()
    if scheme == "sqlite" and rest.startswith("/") and rest[1:] not in ("", ":memory:"):
        return SQLiteStore(rest[1:], read_only=read_only)
    if scheme.partition("+")[0] in ("postgres", "postgresql"):
        from thinkwire.stores.postgres import PostgresStore

        return PostgresStore(url, read_only=read_only)
    if scheme in ("redis", "rediss", "valkey", "valkeys", "unix"):
        return _on_redis(f"{scheme.replace('valkey', 'redis')}://{rest}")
    # The rest of a URL may hold a password.
    shown = f"{scheme}://…" if "@" in url or "?" in url else url
    raise ValueError(f"{shown!r} is not a store's URL. Use {_URLS}.")


def _on_redis(client: Any) -> Store:
    from thinkwire.stores.redis import RedisStore

    return RedisStore(client)
