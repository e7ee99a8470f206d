"""A store on Redis Streams, for any number of hosts. It uses two connections per process."""

import heapq
import logging
import math
import re
import secrets
import threading
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any

import msgspec

from thinkwire.stores.contract import (
    FORMAT,
    Listing,
    OnChange,
    Page,
    Read,
    Write,
    check_format,
    folder_of,
)

try:
    import redis
except ImportError:
    raise ImportError(
        "A Redis store needs redis-py: pip install 'redis[hiredis]', or thinkwire's `redis` extra."
    ) from None

logger = logging.getLogger("thinkwire")

_TIMEOUT_SECONDS = 2
_LISTEN_SECONDS = 0.25
_HEALTH_CHECK_SECONDS = 10


class RedisStore:
    """`client` is a URL, a `redis.Redis` or a `redis.RedisCluster`. Keys start with `prefix`."""

    blocking = True

    def __init__(
        self, client: "str | redis.Redis | redis.RedisCluster", *, prefix: str = "thinkwire:"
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

    def connect(self, on_change: OnChange) -> "_Connection":
        return _Connection(self._client, self._prefix, on_change, self._owns_client)


class _Connection:
    def __init__(self, client: Any, prefix: str, on_change: OnChange, owns_client: bool) -> None:
        self._client = client
        self._prefix = prefix
        self._owns_client = owns_client
        # Replies are text if the user's client decodes them.
        self._bytes = client.get_encoder().encode
        self._inbox = f"{prefix}inbox:{secrets.token_hex(8)}"
        self._serial = 0
        if not client.exists(f"{prefix}format"):  # A full server refuses even a SET that is moot.
            client.set(f"{prefix}format", FORMAT, nx=True)
        check_format(int(client.get(f"{prefix}format")))
        # A restarted server has forgotten it. The failure that follows makes the hub reconnect.
        self._script = client.script_load((files(__package__) / "redis_scripts.lua").read_bytes())
        self._closed = threading.Event()
        threading.Thread(
            target=self._listen, args=[on_change], name="thinkwire-redis", daemon=True
        ).start()

    def write(self, writes: Sequence[Write]) -> list[int | None]:
        # The index is in another slot, so it goes first: a stale member does no harm.
        commands = [
            self._call(
                [self._index(folder)], "list", w.channel, w.record.touched, _ms(w.record.keep)
            )
            for w in writes
            if w.record and (folder := folder_of(w.channel))
        ]
        indexed = len(commands)
        commands += [
            self._call(self._keys(w.channel), "write", w.channel, self._pack(w)) for w in writes
        ]
        return [None if head < 0 else head for head in self._run(commands)[indexed:]]

    def read(self, reads: Sequence[Read]) -> list[Page]:
        replies = self._run(
            self._call(self._keys(r.channel), "read", r.channel, r.after, r.max_bytes, int(r.watch))
            for r in reads
        )
        return [self._page(*reply) for reply in replies]

    def is_marked(self, channel: str, mark: str) -> bool:
        return bool(self._client.sismember(self._keys(channel)[2], mark))

    def delete(self, channel: str) -> None:
        erase = self._call(self._keys(channel), "delete", channel)
        self._run([erase, ("ZREM", self._index(folder_of(channel)), channel)])

    def channels(self, folder: str | None, before: int | None, limit: int) -> list[Listing]:
        if not folder:
            found = self._listings(self._scan())
            wanted = (
                listing
                for listing in found
                if folder in (None, folder_of(listing.channel))
                and (before is None or listing.touched < before)
            )
            return heapq.nlargest(limit, wanted, key=lambda listing: listing.touched)
        index, newest = self._index(folder), "+inf" if before is None else f"({before}"
        while True:
            members = self._client.zrevrangebyscore(
                index, newest, "-inf", 0, limit, withscores=True
            )
            scores = {self._bytes(name).decode(): int(score) for name, score in members}
            found = self._listings(list(scores))
            if expired := scores.keys() - {listing.channel for listing in found}:
                self._client.zrem(index, *expired)
            # A write that was refused has moved its channel in the index all the same.
            if moved := {e.channel: e.touched for e in found if e.touched != scores[e.channel]}:
                self._client.zadd(index, moved)
            if not expired and not moved:
                return found

    def close(self) -> None:
        self._closed.set()
        if self._owns_client:
            self._client.connection_pool.disconnect(inuse_connections=False)

    def _keys(self, channel: str) -> list[str]:
        tagged = f"{self._prefix}{{{channel}}}:"
        return [tagged + "record", tagged + "log", tagged + "marks", tagged + "peers"]

    def _index(self, folder: str) -> str:
        return f"{self._prefix}folder:{folder}"

    def _call(self, keys: list[str], operation: str, *arguments: object) -> tuple[object, ...]:
        return ("EVALSHA", self._script, len(keys), *keys, operation, self._inbox, *arguments)

    def _run(self, commands: Iterable[tuple[object, ...]]) -> list[Any]:
        with self._client.pipeline(transaction=False) as pipeline:
            for command in commands:
                pipeline.execute_command(*command)
            return list(pipeline.execute())

    def _pack(self, write: Write) -> bytes:
        self._serial += 1
        new: tuple[object, ...] = ()
        if record := write.record:
            state = record.state.decode()
            new = (record.epoch, record.version, str(record.touched), state, _ms(record.keep))
        expect_head = -1 if write.expect_head is None else write.expect_head
        entries = [entry.decode() for entry in write.entries]  # Lua's decoder has no binary type.
        fields = (str(self._serial), write.expect, expect_head, entries, write.mark or "", new)
        return msgspec.msgpack.encode(fields)

    def _page(self, seconds: int, microseconds: int, *channel: Any) -> Page:
        now = seconds + microseconds / 1e6
        if not channel:
            return Page(now=now)
        epoch, version, state, first, head, *entries = channel
        return Page(
            now=now,
            epoch=self._bytes(epoch).decode(),
            version=self._bytes(version).decode(),
            state=self._bytes(state),
            first=first,
            head=head,
            entries=list(map(self._bytes, entries)),
        )

    def _scan(self) -> list[str]:
        pattern = re.sub(r"[*?\[\]\\]", r"\\\g<0>", self._prefix) + "{*}:record"
        keys = {self._bytes(key).decode() for key in self._client.scan_iter(pattern, count=1000)}
        return [key[len(self._prefix) + 1 : -len("}:record")] for key in keys]

    def _listings(self, names: list[str]) -> list[Listing]:
        records = self._run(("HMGET", self._keys(name)[0], "touched", "state") for name in names)
        return [
            Listing(name, int(touched), self._bytes(state))
            for name, (touched, state) in zip(names, records, strict=True)
            if touched is not None
        ]

    def _listen(self, on_change: OnChange) -> None:
        while not self._closed.is_set():
            try:
                with self._client.pubsub() as inbox:
                    inbox.subscribe(self._inbox)
                    while not self._closed.is_set():
                        message = inbox.get_message(timeout=_LISTEN_SECONDS)
                        if message and message["type"] == "message":
                            on_change(self._bytes(message["data"]).decode())
                        elif message and message["type"] == "subscribe":
                            on_change(None)  # What was published before this is gone.
            except Exception:
                logger.debug("Listening to Redis failed.", exc_info=True)
                self._closed.wait(_LISTEN_SECONDS)


def _ms(seconds: float | None) -> int:
    return 0 if seconds is None else math.ceil(seconds * 1000)
