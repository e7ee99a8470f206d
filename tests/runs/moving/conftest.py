import asyncio
from contextlib import AsyncExitStack

import pytest
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.support.agents import agent
from tests.support.logs import eventually, live_runs, logged
from tests.support.servers import serving
from tests.support.shop import TOOLS, shop_model
from thinkwire import allow_all, create_app
from thinkwire.stores import SQLiteStore

LEASE = 1


def shop(model, saver):
    return agent(model, TOOLS, checkpointer=saver)


class Severable:
    """A store that can be taken from its hub, as if that process had died."""

    blocking = True

    def __init__(self, path):
        self._store = SQLiteStore(path)
        self.is_severed = False

    def connect(self, hub_id, on_change):
        connection = self._store.connect(hub_id, on_change)
        write = connection.write
        connection.write = lambda writes: self._refuse() if self.is_severed else write(writes)
        return connection

    def _refuse(self):
        raise ConnectionError("This worker is dead.")


class Worker:
    def __init__(self, hub, store, client, model, saver):
        self.hub, self.store, self.client, self.model, self.saver = hub, store, client, model, saver

    async def leave(self, how):
        if how == "shutdown":
            await self.hub.aclose()
            return

        async def never(*_):
            await asyncio.Event().wait()

        self.store.is_severed = True
        self.saver.aput = self.saver.aput_writes = never
        for task in asyncio.all_tasks():
            if any(run._canceller and run._canceller._task is task for run in live_runs(self.hub)):
                task.cancel()
        await asyncio.sleep(LEASE)

    async def turns(self, user=None):
        """Keep asking, as a page does, until nothing runs."""

        async def if_settled():
            await self.client.get("/channels/c")
            transcript = await self.hub.transcript("c", user=user)
            is_live = any(run.status == "running" or run.interrupted for run in transcript.runs)
            return not (is_live or transcript.queued) and transcript.runs

        turns = await eventually(if_settled)
        await logged(self.hub, user=user)
        return turns


@pytest.fixture(params=["shutdown", "worker_lost"])
def how(request):
    return request.param


@pytest.fixture
async def start_worker(make_hub, tmp_path, monkeypatch):
    """Each has its own hub, agent and connections. Real processes are in `tests/stores`."""
    (tmp_path / "ledger").touch()
    monkeypatch.setenv("LEDGER", str(tmp_path / "ledger"))
    async with AsyncExitStack() as stack:

        async def start(
            make=shop, *, hub=(), model=None, threads="threads.db", mount="", **options
        ):
            store = Severable(tmp_path / "chat.db")
            hub = make_hub(store, **{"lease": LEASE, "grace": 3} | dict(hub))
            saver = await stack.enter_async_context(
                AsyncSqliteSaver.from_conn_string(str(tmp_path / threads))
            )
            model = model or shop_model()
            app = create_app(hub, make(model, saver), **{"authorize": allow_all} | options)
            client = await stack.enter_async_context(serving(Starlette(routes=[Mount(mount, app)])))
            client.base_url = client.base_url.join(mount)
            stack.push_async_callback(hub.aclose)
            # Or its hub would try the store again for as long as the suite runs.
            stack.callback(setattr, store, "is_severed", False)
            return Worker(hub, store, client, model, saver)

        yield start
