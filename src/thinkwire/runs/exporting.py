"""One conversation as plain data, for its user to take away."""

import base64
from typing import Any

import msgspec

from thinkwire import events as ev
from thinkwire.log import files
from thinkwire.log.listing import ChannelInfo
from thinkwire.log.log import Log
from thinkwire.runs.history import read_transcript


async def export_channel(log: Log, key: str, channel: ChannelInfo) -> dict[str, Any]:
    if channel.status == "damaged":
        return dict(msgspec.to_builtins(channel))
    transcript = await read_transcript(log, key)
    messages = [*(run.message for run in transcript.runs if run.message), *transcript.queued]
    replies = [reply for run in transcript.runs for reply in run.replies]
    attached = [file for message in messages for file in message.files or ()]
    attached += [file for reply in replies for file in reply.files or ()]
    contents = {file.id: await _base64_of(log, key, file) for file in attached if file.id}
    return {
        **msgspec.to_builtins(channel),
        **msgspec.json.decode(ev.encode(transcript)),
        "files": contents,
    }


async def _base64_of(log: Log, key: str, file: ev.File) -> str:
    pieces = [piece async for piece in files.read_pieces(log, key, file)]
    return base64.b64encode(b"".join(pieces)).decode()
