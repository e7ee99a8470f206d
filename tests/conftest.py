import asyncio
import logging

import pytest
from hypothesis import HealthCheck, settings

from tests.support.redis import RedisServer
from thinkwire import Hub

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture
def make_hub():
    hubs = []

    def make(store="memory://", **options):
        hubs.append(Hub(store, **options))
        return hubs[-1]

    yield make
    for hub in hubs:
        hub.close()


@pytest.fixture
def hub(make_hub):
    return make_hub()


@pytest.fixture(params=["async", "sync"])
def invoke(request):
    """Calls a runnable with a handler on channel `c`, by `ainvoke` or by `invoke`."""

    async def call(hub, runnable, value, *, callbacks=None, **config):
        config["callbacks"] = callbacks or [hub.handler("c")]
        if request.param == "async":
            return await runnable.ainvoke(value, config)
        return await asyncio.to_thread(runnable.invoke, value, config)

    call.mode = request.param
    return call


@pytest.fixture(autouse=True)
def no_swallowed_faults(request, caplog):
    """The handler logs its own faults rather than raise them, which must not hide one from us."""
    yield
    if not request.node.get_closest_marker("provokes_a_fault"):
        faults = [
            record
            for record in caplog.get_records("call")
            if record.levelno >= logging.ERROR
            and record.getMessage().startswith(("A callback could", "A timer", "A request failed"))
        ]
        assert not faults, logging.Formatter().format(faults[0])


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request, tmp_path):
    """Each store that processes can share."""
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return f"sqlite:///{tmp_path}/chat.db"
