"""Where the app may be put, and what it says where it can't work."""

import httpx
import pytest
import trio
from langgraph.pregel.remote import RemoteGraph

from tests.support.agents import HI
from thinkwire import allow_all, create_app


async def test_a_remote_graph_is_refused(hub):
    remote = RemoteGraph("agent", url="http://127.0.0.1:9", api_key=None)
    with pytest.raises(TypeError, match="RemoteGraph reports no steps"):
        create_app(hub, remote, authorize=allow_all)
    with pytest.raises(TypeError, match="RemoteGraph reports no steps"):
        await hub.start("c", remote.with_config(tags=["a"]), HI)


@pytest.mark.provokes_a_fault
def test_under_trio_it_asks_for_asyncio(hub):
    async def get():
        transport = httpx.ASGITransport(create_app(hub, authorize=allow_all))
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            return await client.get("/channels/c")

    assert "runs asyncio" in trio.run(get).json()["error"]["message"]
