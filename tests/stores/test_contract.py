import multiprocessing
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import pytest
import redis
from hypothesis import given
from hypothesis import strategies as st

from tests.support.postgres import pgbouncer
from thinkwire.stores import MemoryStore, SQLiteStore
from thinkwire.stores.contract import Read, Record, Write
from thinkwire.stores.postgres import PostgresStore
from thinkwire.stores.redis import RedisStore
from thinkwire.testing import StoreContract


class TestMemory(StoreContract):
    @pytest.fixture
    def store(self):
        return MemoryStore()


class TestSQLite(StoreContract):
    @pytest.fixture
    def store(self, tmp_path):
        return SQLiteStore(tmp_path / "chat.db")


class TestPostgres(StoreContract):
    @pytest.fixture(params=["direct", "through PgBouncer", "in Latin-1"])
    def store(self, request, servers, postgres_server):
        latin_1 = "ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"
        url = servers.enter_context(
            postgres_server.database(latin_1 if request.param == "in Latin-1" else "")
        )
        if request.param == "through PgBouncer":
            url = servers.enter_context(pgbouncer(postgres_server, url))
        return PostgresStore(url)


class TestRedis(StoreContract):
    @pytest.fixture(params=["url", "own client"])
    def store(self, request, redis_server):
        with redis.Redis(port=redis_server.port, decode_responses=True, protocol=3) as client:
            yield RedisStore(
                redis_server.url if request.param == "url" else client, prefix="a[1]*:"
            )


@given(
    batches=st.lists(st.lists(st.integers(0, 3000), max_size=5), max_size=30),
    page_bytes=st.integers(1, 9000),
    cap=st.sampled_from([2500, 20_000]),
)
def test_a_trimmed_memory_log_is_the_end_of_what_was_written(batches, page_bytes, cap):
    written = []
    store = MemoryStore(max_bytes=cap).connect("0" * 16, lambda _: None)
    record = Record(epoch="e", version="v", state=b"{}", touched=1, pinned=True)
    store.write([Write(channel="c", expect="", record=record)])
    for sizes in batches:
        entries = [b"%d\r" % (len(written) + n) + b"x" * size for n, size in enumerate(sizes)]
        written += entries
        assert store.write([Write(channel="c", expect="v", entries=entries)]) == [len(written)]
        [page] = store.read([Read("c", 0, page_bytes)])
        first, found = page.first, []
        while page.entries:
            found += page.entries
            [page] = store.read([Read("c", first - 1 + len(found), page_bytes)])
        assert found == written[first - 1 :] and sum(map(len, found)) < cap
        assert first == 1 or sum(map(len, written)) > cap / 4


def peak_memory(cap, channels, size):
    store = MemoryStore(max_bytes=cap).connect("0" * 16, lambda _: None)
    tracemalloc.start()
    for number in range(3 * cap // (20 * size)):
        name = f"c{number % channels}"
        record = Record(epoch="e", version="v", state=b"{}", touched=1, pinned=channels < 9)
        [page] = store.read([Read(name)])
        entries = [b"x" * size] * 20
        store.write([Write(channel=name, expect=page.version, entries=entries, record=record)])
    return tracemalloc.get_traced_memory()[1]


@pytest.mark.parametrize(("channels", "size"), [(1, 60), (8, 900), (4000, 60)])
def test_the_memory_cap_means_real_memory(channels, size):
    cap = 2**21
    # In a new process, since tracemalloc would also count what other tests' threads allocate.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert 0.7 * cap < pool.submit(peak_memory, cap, channels, size).result() < 1.1 * cap
