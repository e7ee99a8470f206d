import pytest
import redis

from thinkwire.stores import MemoryStore, SQLiteStore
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


class TestRedis(StoreContract):
    @pytest.fixture(params=["url", "own client"])
    def store(self, request, redis_server):
        with redis.Redis(port=redis_server.port, decode_responses=True, protocol=3) as client:
            yield RedisStore(
                redis_server.url if request.param == "url" else client, prefix="a[1]*:"
            )
