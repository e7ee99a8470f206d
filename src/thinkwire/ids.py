"""Ids for runs, steps and questions."""

import hashlib
import secrets


def fresh_id() -> str:
    return secrets.token_hex(8)


def digest(*parts: object) -> str:
    """An id that every process derives alike from the same parts."""
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()
