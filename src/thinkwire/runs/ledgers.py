"""Each user's list of uploads that no message uses yet, by which they are limited and expired."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from thinkwire.errors import (
    ChannelDamaged,
    StoreUnavailable,
    TooManyUploads,
)
from thinkwire.ids import digest
from thinkwire.log.log import Log
from thinkwire.log.records import UNSENT_SECONDS
from thinkwire.log.state import Upload, decode_state
from thinkwire.runs import transitions
from thinkwire.runs.erasing import erase_channel
from thinkwire.stores.contract import folder_of

_FOLDER = "!uploads"
"""No user's folder has this name, since those are quoted."""
_SWEEP_SECONDS = 600


class Ledgers:
    def __init__(self, log: Log) -> None:
        self._log = log

    async def count(self, key: str, file_id: str, size: int) -> None:
        """Raises `TooManyUploads`."""
        ledger = _ledger_of(folder_of(key) or key)
        upload = Upload(key, size, time.time() + UNSENT_SECONDS)
        add = partial(transitions.add_to_ledger, file_id=file_id, upload=upload)
        try:
            await self._log.request(ledger, add)
        except TooManyUploads:
            await self._tidy(ledger)
            await self._log.request(ledger, add)

    async def erase(self, folder: str) -> None:
        """A ledger names its user's channels, and so the user."""
        await erase_channel(self._log, _ledger_of(folder), None)

    async def sweep_for_ever(self) -> None:
        while True:
            with suppress(StoreUnavailable, ChannelDamaged):  # The log has said so already.
                await self._sweep()
            await asyncio.sleep(_SWEEP_SECONDS)

    async def _sweep(self) -> None:
        before = None
        while ledgers := await self._log.channels(_FOLDER, before, 100):
            for ledger in ledgers:
                uploads = decode_state(ledger.state).uploads.values()
                if any(upload.until <= time.time() for upload in uploads):
                    await self._tidy(ledger.channel)
            before = ledgers[-1].touched

    async def _tidy(self, ledger: str) -> None:
        """Drop the files that have expired, and forget those that are no longer unsent."""
        uploads = (await self._log.state(ledger)).uploads
        settled = await asyncio.gather(
            *map(self._is_settled, uploads, uploads.values(), strict=True)
        )
        file_ids = [file_id for file_id, is_done in zip(uploads, settled, strict=True) if is_done]
        await self._log.request(ledger, partial(transitions.remove_from_ledger, file_ids=file_ids))

    async def _is_settled(self, file_id: str, upload: Upload) -> bool:
        with suppress(ChannelDamaged):
            if upload.until > time.time():
                return file_id not in (await self._log.state(upload.channel)).unsent
            drop = partial(transitions.drop_if_unsent, file_id=file_id)
            await self._log.request(upload.channel, drop)
        return True


def _ledger_of(owner: str) -> str:
    """The owner is a user's folder or, where there are no users, a channel."""
    return f"{_FOLDER}/{digest(owner)}"
