import asyncio
import gc
import logging
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.support.network import FAR, Relay
from tests.support.postgres import PostgresServer
from tests.support.redis import RedisServer
from thinkwire import Hub

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

SHARED_STORES = ["sqlite", "redis", "postgres"]
OUR_FAULTS = (
    "A callback could",
    "A timer",
    "A request failed",
    "A channel's write",
    "exception calling",
)


def pytest_collection_finish():
    """A full collection of all that the suite imports stalls for as long as a test's lease."""
    gc.collect()
    gc.freeze()


def pytest_generate_tests(metafunc):
    """Tests marked `near_and_far` run again on a store that is healthy, but 5 ms away."""
    if metafunc.definition.get_closest_marker("near_and_far"):
        if "store_url" in metafunc.fixturenames:
            metafunc.parametrize("store_kind", [*SHARED_STORES, "far"])
        elif "hub" in metafunc.fixturenames:
            metafunc.parametrize("hub_store", ["memory", "far"], indirect=True)
    elif "store_url" in metafunc.fixturenames:
        metafunc.parametrize("store_kind", SHARED_STORES)


@pytest.fixture
def make_hub(servers):
    hubs = []

    def make(store="memory://", **options):
        hubs.append(Hub(store, **options))
        return hubs[-1]

    yield make
    for hub in hubs:
        hub.close()


@pytest.fixture
def servers():
    """Holds what must outlive every hub of the test."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def hub_store(request):
    is_far = getattr(request, "param", None) == "far"
    return request.getfixturevalue("far_redis").url if is_far else "memory://"


@pytest.fixture
def hub(make_hub, hub_store):
    return make_hub(hub_store)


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
            if record.levelno >= logging.ERROR and record.getMessage().startswith(OUR_FAULTS)
        ]
        assert not faults, logging.Formatter().format(faults[0])


@pytest.fixture
def redis_server(servers, tmp_path):
    return servers.enter_context(RedisServer(tmp_path))


@pytest.fixture
def far_redis(servers, redis_server):
    return servers.enter_context(Relay(redis_server.port, round_trip=FAR))


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(servers, postgres_server):
    return servers.enter_context(postgres_server.database())


@pytest.fixture
def store_url(request, store_kind, tmp_path):
    """Each store that processes can share."""
    if store_kind == "sqlite":
        return f"sqlite:///{tmp_path}/chat.db"
    if store_kind == "postgres":
        return request.getfixturevalue("postgres_url")
    return request.getfixturevalue("far_redis" if store_kind == "far" else "redis_server").url
