"""Where channels are kept. Stores know bytes and offsets, not events."""

from thinkwire.stores.contract import Connection, Listing, Page, Read, Record, Store, Write
from thinkwire.stores.memory import MemoryStore

__all__ = [
    "Connection",
    "Listing",
    "MemoryStore",
    "Page",
    "Read",
    "Record",
    "Store",
    "Write",
    "store_from_url",
]


def store_from_url(url: str) -> Store:
    if url.strip().lower() == "memory://":
        return MemoryStore()
    raise ValueError('Unknown store URL. Use "memory://".')
