"""The timeline's filters."""

import tempfile
import time
from statistics import median

from benchmarks.figures import Row
from tests.support.postgres import PostgresServer
from tests.support.redis import RedisServer
from tests.support.servers import serving
from thinkwire import Hub
from thinkwire.cli.view import view_app

_CHANNELS = 10_000


async def timeline(scale: float) -> list[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(folder) as redis,
        PostgresServer() as postgres,
    ):
        stores = {
            "SQLite": f"sqlite:///{folder}/chat.db",
            "Redis": redis.url,
            "Postgres": postgres.url,
        }
        return [await _filtering(label, url) for label, url in stores.items()]


async def _filtering(label: str, url: str) -> Row:
    async with Hub(url) as hub:
        for n in range(_CHANNELS):
            async with hub.run(f"c{n}", user=f"user{n % 500}", message=f"Question {n}"):
                pass
    async with serving(view_app(url)) as client:
        times, opened, is_read = [], time.perf_counter(), False
        while not is_read or len(times) < 20:
            started = time.perf_counter()
            filters = {"user": "user42", "outcome": "completed", "text": "question 9042"}
            found = (await client.get("/channels", params=filters)).json()
            times.append((time.perf_counter() - started) * 1000)
            # A run's random id may hold those digits too.
            assert "user42/c9042" in [row["id"] for row in found["channels"]]
            if not (is_read or found["unread"]):
                is_read, all_read = True, time.perf_counter() - opened
    result = f"{median(times):.0f} ms, at most {max(times[1:]):.0f}; the first time {times[0]:.0f}"
    result += f"; all text is read in {all_read:.1f} s"
    return f"Filtering 10,000 channels in the timeline ({label})", result, ""
