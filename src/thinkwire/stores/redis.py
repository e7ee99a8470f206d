"""A store on Redis Streams, for any number of hosts. A hub uses four connections."""

import heapq
import math
import re
import secrets
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any

import msgspec

from thinkwire.errors import ChannelDamaged, StoreUnavailable
from thinkwire.stores.contract import (
    FORMAT,
    Failure,
    Listing,
    OnChange,
    Page,
    Read,
    Record,
    Write,
    check_format,
    folder_of,
)

try:
    import redis

    from thinkwire.stores.redis_inbox import Inbox
except ImportError:
    raise ImportError(
        "A Redis store needs redis-py: pip install 'redis[hiredis]', or thinkwire's `redis` extra."
    ) from None

type Command = tuple[object, ...]

_PARTS = ("record", "log", "marks", "peers", "blobs")
_TIMEOUT_SECONDS = 2
_HEALTH_CHECK_SECONDS = 10
_DAMAGE = re.compile("WRONGTYPE|DAMAGED|ID specified in XADD")
_NEEDS_RECONNECT = (redis.exceptions.NoScriptError, redis.ReadOnlyError)


class RedisStore:
    """`client` is a URL, a `redis.Redis` or a `redis.RedisCluster`. Keys start with `prefix`."""

    blocking = True

    def __init__(
        self, client: str | redis.Redis | redis.RedisCluster, *, prefix: str = "thinkwire:"
    ) -> None:
        if "{" in prefix or "}" in prefix:
            raise ValueError("The prefix can't hold braces, which choose a key's Cluster slot.")
        self._prefix = prefix
        self._owns_client = isinstance(client, str)
        if isinstance(client, str):
            client = redis.Redis.from_url(
                client,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                health_check_interval=_HEALTH_CHECK_SECONDS,
            )
        elif not isinstance(client, redis.Redis | redis.RedisCluster):
            raise TypeError(
                "Pass a URL, a redis.Redis or a redis.RedisCluster. An asyncio client is tied to "
                "one event loop, and the hub has to go on while that loop is blocked."
            )
        self._client = client

    def connect(self, hub_id: str, on_change: OnChange) -> _Connection:
        return _Connection(self._client, self._prefix, hub_id, on_change, self._owns_client)


class _Connection:
    def __init__(
        self, client: Any, prefix: str, hub_id: str, on_change: OnChange, owns_client: bool
    ) -> None:
        self._client = client
        self._prefix = prefix
        self._owns_client = owns_client
        self._serial = 0
        # One node of a cluster would serve only some of the channels.
        if owns_client and _is_cluster_node(client):
            raise StoreUnavailable(
                "That URL is a node of a Redis Cluster. Pass redis.RedisCluster.from_url(url)."
            )
        self._format = int(client.get(f"{prefix}format") or 0)
        check_format(self._format)
        # A restarted server has forgotten it. The failure that follows makes the hub reconnect.
        self._script = client.script_load((files(__package__) / "redis_scripts.lua").read_bytes())
        self._inbox = Inbox(client, f"{prefix}inbox:{hub_id}:{secrets.token_hex(4)}", on_change)

    def write(self, writes: Sequence[Write]) -> list[int | Failure | None]:
        if self._format < FORMAT:
            # Not on connecting, so that only looking at a store leaves its format alone.
            self._client.evalsha(self._script, 1, f"{self._prefix}format", "upgrade", FORMAT)
            self._format = FORMAT
        # The index is in another slot, so it goes first: a stale member does no harm.
        indexing = [
            self._call([self._index(folder)], "index", write.channel, *_place(write.record))
            for write in writes
            if write.record and (folder := folder_of(write.channel))
        ]
        heads = self._run([*indexing, *map(self._write_command, writes)])[len(indexing) :]
        self._run(
            ("ZREM", self._index(folder_of(write.channel)), write.channel)
            for write, head in zip(writes, heads, strict=True)
            if write.erase and head == 0
        )
        return [None if head == -1 else head for head in heads]

    def read(self, reads: Sequence[Read]) -> list[Page | Failure]:
        replies = self._run(
            self._call_on(
                read.channel, "read", read.after, read.max_bytes, int(read.watch), *read.marks
            )
            for read in reads
        )
        return [reply if isinstance(reply, Failure) else _page(*reply) for reply in replies]

    def blob(self, channel: str, name: str) -> bytes | None:
        [found] = self._run([("HGET", self._key(channel, "blobs"), name)])
        if isinstance(found, Failure):
            raise found
        return None if found is None else bytes(found)

    def channels(self, folder: str | None, before: int | None, limit: int) -> list[Listing]:
        if folder:
            return self._channels_in(self._index(folder), before, limit)
        wanted = (
            listing
            for listing in self._listings(dict.fromkeys(self._scan(), 1))
            if folder in (None, folder_of(listing.channel))
            and (before is None or listing.touched < before)
        )
        return heapq.nlargest(limit, wanted, key=lambda listing: listing.touched)

    def close(self) -> None:
        self._inbox.close()
        if self._owns_client:
            self._client.connection_pool.disconnect(inuse_connections=False)

    def _key(self, channel: str, part: str) -> str:
        return f"{self._prefix}{{{channel}}}:{part}"

    def _index(self, folder: str) -> str:
        return f"{self._prefix}folder:{folder}"

    def _call(self, keys: list[str], *arguments: object) -> Command:
        return ("EVALSHA", self._script, len(keys), *keys, *arguments)

    def _call_on(self, channel: str, operation: str, *arguments: object) -> Command:
        keys = [self._key(channel, part) for part in _PARTS]
        return self._call(keys, operation, self._inbox.name, channel, *arguments)

    def _run(self, commands: Iterable[Command]) -> list[Any]:
        """The replies, as bytes whatever the client's settings, with a `Failure` for an error."""
        with self._client.pipeline(transaction=False) as pipeline:
            for command in commands:
                pipeline.execute_command(*command, NEVER_DECODE=True)
            replies = pipeline.execute(raise_on_error=False)
        return [_failure(reply) if isinstance(reply, Exception) else reply for reply in replies]

    def _write_command(self, write: Write) -> Command:
        if write.erase:
            expected = () if write.expect is None else (write.expect,)
            return self._call_on(write.channel, "erase", *expected)
        self._serial += 1
        new: tuple[object, ...] = ()
        if write.record:
            touched, keep = _place(write.record)
            new = (
                write.record.epoch,
                write.record.version,
                touched,
                write.record.state.decode(),
                keep,
            )
        entries = [entry.decode() for entry in write.entries]  # Lua's decoder has no binary type.
        changes = (entries, write.marks, write.drop_blobs, new)
        fields = (str(self._serial), write.expect, write.even_if_full, *changes)
        blob = (write.blob.name, write.blob.data) if write.blob else ()
        return self._call_on(write.channel, "write", msgspec.msgpack.encode(fields), *blob)

    def _channels_in(self, index: str, before: int | None, limit: int) -> list[Listing]:
        newest = "+inf" if before is None else f"({before}"
        while True:
            members = self._client.zrevrangebyscore(
                index, newest, "-inf", 0, limit, withscores=True
            )
            scores = {self._text(name): int(score) for name, score in members}
            found = self._listings(scores)
            expired = scores.keys() - {listing.channel for listing in found}
            # A write that was refused has moved its channel in the index all the same.
            moved = [listing for listing in found if listing.touched != scores[listing.channel]]
            if not expired and not moved:
                return found
            if expired:
                self._client.zrem(index, *expired)
            for listing in moved:
                self._client.evalsha(
                    self._script, 1, index, "move", listing.channel, listing.touched
                )

    def _scan(self) -> list[str]:
        pattern = re.sub(r"[*?\[\]\\]", r"\\\g<0>", self._prefix) + "{*}:record"
        keys = map(self._text, self._client.scan_iter(pattern, count=1000))
        return [key[len(self._prefix) + 1 : -len("}:record")] for key in keys]

    def _listings(self, scores: dict[str, int]) -> list[Listing]:
        """Those that exist. One that is damaged is listed at its score."""
        pages = self.read([Read(name) for name in scores])
        listings = []
        for name, page in zip(scores, pages, strict=True):
            if isinstance(page, StoreUnavailable):
                raise page
            if isinstance(page, ChannelDamaged):
                listings.append(Listing(name, scores[name], state=b"damaged", head=1))
            elif page.version:
                listings.append(Listing(name, page.touched, page.state, page.head))
        return listings

    def _text(self, value: bytes | str) -> str:
        return str(self._client.get_encoder().decode(value, force=True))


def _is_cluster_node(client: Any) -> bool:
    try:
        client.execute_command("CLUSTER MYID")
    except redis.ResponseError:
        return False
    return True


def _failure(error: Exception) -> Failure:
    if isinstance(error, _NEEDS_RECONNECT) or not isinstance(error, redis.ResponseError):
        raise error
    kind = ChannelDamaged if _DAMAGE.search(str(error)) else StoreUnavailable
    return kind(f"Redis says: {error}")


def _page(seconds: int, microseconds: int, *channel: Any) -> Page | Failure:
    now = seconds + microseconds / 1e6
    if not channel:
        return Page(now=now)
    epoch, version, state, touched, first, head, marks, *entries = channel
    try:
        return Page(
            now=now,
            epoch=epoch.decode(),
            version=version.decode(),
            state=bytes(state),
            touched=int(touched),
            first=first,
            head=head,
            entries=entries,
            marks={mark.decode() for mark in marks},
        )
    except (AttributeError, TypeError, ValueError) as error:
        return ChannelDamaged(f"Its record in Redis is incomplete: {error}")


def _place(record: Record) -> tuple[str, int]:
    """When it was touched, as text since Lua would round it, and the milliseconds to keep it."""
    return str(record.touched), 0 if record.keep is None else math.ceil(record.keep * 1000)
