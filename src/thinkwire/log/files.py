"""A file's bytes, kept beside its channel's log as a row of blobs and a description."""

from collections.abc import AsyncIterator, Iterator

import msgspec

from thinkwire import events as ev
from thinkwire.errors import ChannelDamaged
from thinkwire.log.log import Log
from thinkwire.stores.contract import Blob

PIECE_BYTES = 256 * 1024


def blobs_of(file: ev.File, data: bytes) -> Iterator[Blob]:
    """The description comes last, so a file that has one is whole."""
    assert file.id
    for start in range(0, len(data), PIECE_BYTES):
        yield piece_blob(file.id, start, data[start : start + PIECE_BYTES])
    yield description_blob(file)


def piece_blob(file_id: str, start: int, piece: bytes) -> Blob:
    return Blob(f"{file_id}.{start}", piece)


def description_blob(file: ev.File) -> Blob:
    assert file.id
    return Blob(file.id, ev.encode(file))


def blob_names(file_id: str, size: int) -> list[str]:
    return [file_id, *(f"{file_id}.{start}" for start in range(0, size, PIECE_BYTES))]


async def describe(log: Log, key: str, file_id: str) -> ev.File | None:
    description = await log.blob(key, file_id) if file_id.isalnum() else None
    return None if description is None else msgspec.json.decode(description, type=ev.File)


async def read_pieces(log: Log, key: str, file: ev.File) -> AsyncIterator[bytes]:
    position = 0
    while position < (file.size or 0):
        piece = await log.blob(key, f"{file.id}.{position}")
        if not piece:
            raise ChannelDamaged(f"The file {file.id} has nothing after byte {position}.")
        position += len(piece)
        yield piece
