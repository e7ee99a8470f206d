"""One conversation as plain data, for its user to take away."""

import base64
from contextlib import suppress
from typing import Any

import msgspec

from thinkwire import events as ev
from thinkwire.errors import ChannelDamaged
from thinkwire.log import files
from thinkwire.log.listing import ChannelInfo
from thinkwire.log.log import Log
from thinkwire.runs.history import read_transcript
from thinkwire.runs.messages import stored_message


async def export_channel(log: Log, key: str, channel: ChannelInfo) -> dict[str, Any]:
    # Twice, since an edit or a delete may take a file away in the middle.
    for _ in range(2):
        with suppress(ChannelDamaged):
            return {**msgspec.to_builtins(channel), **await _contents(log, key)}
    return {**msgspec.to_builtins(channel), "status": "damaged"}


async def _contents(log: Log, key: str) -> dict[str, Any]:
    transcript = await read_transcript(log, key)
    attached = [*run.files() for run in transcript.runs]
    attached += [*(message.files or ()) for message in transcript.queued]
    data = {
        run.id: (await stored_message(log, key, run.id, run.message)).data
        for run in transcript.runs
        if run.message
    }
    return {
        **msgspec.json.decode(ev.encode(transcript)),
        "files": {file.id: await _base64_of(log, key, file) for file in attached if file.id},
        "data": {run_id: sent for run_id, sent in data.items() if sent},
    }


async def _base64_of(log: Log, key: str, file: ev.File) -> str:
    pieces = [piece async for piece in files.read_pieces(log, key, file)]
    return base64.b64encode(b"".join(pieces)).decode()
