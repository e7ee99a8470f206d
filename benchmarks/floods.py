"""One chat's delay while other users keep the store busy."""

import asyncio
import secrets
import sys
import tempfile

from benchmarks.figures import Row, spread
from benchmarks.harness import Server, running
from benchmarks.paced import paced_chats
from tests.support.network import FAR
from tests.support.redis import RedisServer
from tests.support.servers import free_port, process

_READS = 3000
_SECONDS = 2


async def _flood(server: Server) -> None:
    async def read(number: int) -> None:
        await asyncio.sleep(0.5 + _SECONDS * number / _READS)
        assert b'"runs":[]' in await server.fetch(f"/channels/{secrets.token_hex(8)}")

    await asyncio.gather(*map(read, range(_READS)))


async def read_flood(scale: float) -> list[Row]:
    alone, flooded = [], []
    port = free_port()
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as redis:
        relay = [sys.executable, "-m", "tests.support.network", port, redis.port, FAR]
        with process(relay, port):
            async with running("thinkwire", f"redis://127.0.0.1:{port}") as server:
                for _ in range(max(int(7 * scale), 1)):
                    alone.append(max(await paced_chats(server, 1, 200)))
                    delays, _ = await asyncio.gather(paced_chats(server, 1, 200), _flood(server))
                    flooded.append(max(delays))
    name = "A chat's worst token delay during 3,000 transcript reads in 2 s, with Redis 5 ms away"
    return [(name, "under 250 ms", f"**{spread(flooded)}** ms; {spread(alone)} without them")]
