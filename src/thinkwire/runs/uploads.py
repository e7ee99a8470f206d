"""Taking a user's files, a piece at a time."""

import asyncio
import codecs
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from fnmatch import fnmatchcase
from functools import partial

from thinkwire import events as ev
from thinkwire.capture.attachments import new_file
from thinkwire.errors import (
    FileNotAccepted,
    FileTooLarge,
)
from thinkwire.log.files import PIECE_BYTES, description_blob, piece_blob
from thinkwire.log.log import Log
from thinkwire.runs import transitions
from thinkwire.runs.contents import is_text
from thinkwire.runs.ledgers import Ledgers

FILE_BYTES = 20 * 2**20
"""What most providers take."""

_TOO_LARGE = "A file may hold 20 MB at most."


class Uploads:
    def __init__(self, log: Log, accept: Iterable[str]) -> None:
        kinds = accept.split(",") if isinstance(accept, str) else accept
        self.accept = [str(kind).strip().lower() for kind in kinds]
        for kind in self.accept:
            if kind.count("/") != 1:
                raise ValueError(f"accept takes media types, such as 'image/*', not {kind!r}.")
        self._log = log
        self._ledgers = Ledgers(log)

    async def take(
        self,
        key: str,
        name: str,
        media_type: str | None,
        chunks: AsyncIterable[bytes],
        announced_size: int | None,
    ) -> ev.File:
        file = self._checked(name, media_type)
        assert file.id
        most_bytes = FILE_BYTES if announced_size is None else announced_size
        if most_bytes > FILE_BYTES:
            raise FileTooLarge(_TOO_LARGE)
        try:
            begin = partial(transitions.begin_upload, file_id=file.id, most_bytes=most_bytes)
            await self._log.request(key, begin)
            await self._ledgers.count(key, file.id, most_bytes)
            file.size = await self._store_pieces(key, file, chunks)
            store = partial(transitions.store_piece, file_id=file.id, blob=description_blob(file))
            await self._log.request(key, store)
        except BaseException:
            self._log.edit(key, partial(transitions.drop_if_unsent, file_id=file.id))
            raise
        if file.size < most_bytes:
            await self._ledgers.count(key, file.id, file.size)
        return file

    async def discard(self, key: str, file_id: str) -> None:
        await self._log.request(key, partial(transitions.drop_if_unsent, file_id=file_id))

    def _checked(self, name: str, media_type: str | None) -> ev.File:
        if not self.accept:
            raise FileNotAccepted("This chat takes no files.")
        says_nothing = (media_type or "").strip().lower() == "application/octet-stream"
        try:
            file = new_file(name, None if says_nothing else media_type, 0)
        except ValueError as error:
            raise FileNotAccepted(str(error)) from None
        if not any(fnmatchcase(file.media_type or "", kind) for kind in self.accept):
            kinds = ", ".join(kind.replace("/*", " files") for kind in self.accept)
            raise FileNotAccepted(
                f"{file.name} is of the type {file.media_type}, and this chat takes only {kinds}."
            )
        return file

    async def _store_pieces(self, key: str, file: ev.File, chunks: AsyncIterable[bytes]) -> int:
        """Each piece is stored before the next is read, so an upload holds little memory."""
        assert file.id
        size = 0
        checker = codecs.getincrementaldecoder("utf-8")() if is_text(file.media_type) else None
        try:
            async for piece in _in_pieces(chunks):
                if size + len(piece) > FILE_BYTES:
                    raise FileTooLarge(_TOO_LARGE)
                if checker:
                    checker.decode(piece)
                blob = piece_blob(file.id, size, piece)
                await self._log.request(
                    key, partial(transitions.store_piece, file_id=file.id, blob=blob)
                )
                size += len(piece)
                await asyncio.sleep(0)  # A store in memory never makes us wait.
            if checker:
                checker.decode(b"", final=True)
        except UnicodeDecodeError:
            raise FileNotAccepted(
                f"{file.name} is not text in UTF-8. Save it as UTF-8, and attach it again."
            ) from None
        if not size:
            raise FileNotAccepted(f"{file.name} is empty.")
        return size


async def _in_pieces(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    held = bytearray()
    async for chunk in chunks:
        held += chunk
        while len(held) >= PIECE_BYTES:
            yield bytes(held[:PIECE_BYTES])
            del held[:PIECE_BYTES]
    if held:
        yield bytes(held)
