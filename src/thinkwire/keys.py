"""A channel's key: its id, in its user's folder. It names the log, and by default the thread."""

import re
from collections.abc import Callable
from urllib.parse import quote, unquote
from uuid import UUID

type User = str | int | UUID | None
type ThreadNamer = Callable[[str | None, str], str | int | UUID]
"""From a user and a channel id."""

_CHANNEL_ID = re.compile(r"[A-Za-z0-9_.:@-]{1,128}")


def key_of(channel_id: str, user: User) -> str:
    if not isinstance(channel_id, str) or not _CHANNEL_ID.fullmatch(channel_id):
        raise ValueError(
            f"A channel id is a string of 1 to 128 of A-Z a-z 0-9 _ . : @ -, "
            f"and {channel_id!r:.140} is not."
        )
    plain = str.__str__(channel_id)  # It may be a subclass, such as an enum's member.
    return plain if user is None else f"{folder_for(user)}/{plain}"


def folder_for(user: User) -> str:
    if type(user) is bool or not isinstance(user, str | int | UUID) or user == "":
        raise ValueError(f"A user is an id, such as a non-empty string, not {user!r:.60}.")
    # Quoted, it holds no slash, and nor does a channel id: no two pairs can meet.
    return quote(str(user), safe="@", errors="surrogatepass")


def channel_and_user(key: str) -> tuple[str, str | None]:
    folder, _, channel_id = key.rpartition("/")
    return channel_id, unquote(folder, errors="surrogatepass") or None


def thread_id_of(key: str, namer: ThreadNamer | None) -> str:
    if namer is None:
        return key
    channel_id, user = channel_and_user(key)
    name = namer(user, channel_id)
    # Any `None` would become one and the same thread, which every such user would share.
    if type(name) is bool or not isinstance(name, str | int | UUID) or name == "":
        raise TypeError(f"thread_id= must return a non-empty id, not {name!r:.60}.")
    return str(name)
