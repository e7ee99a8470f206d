import json
import sys
from contextlib import AsyncExitStack

import pytest

from tests.support.logs import said, turn
from tests.support.servers import listening, reply, send, serving
from thinkwire.cli import main
from thinkwire.cli.chat import local_chat
from thinkwire.cli.loading import as_agent, load

SOURCE = """
import os, sqlite3
from contextlib import asynccontextmanager
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import interrupt
from tests.support.agents import agent as build, pipeline
from .words import GREETING

graph = build(lambda _: GREETING + os.environ.get("SUFFIX", ""))
builder = graph.builder
asking = pipeline(n=lambda _: {"messages": [("ai", interrupt("Which?"))]})
recalling = build(lambda prompt: " ".join(m.text for m in prompt if m.type == "human"))
def make(): return graph
async def make_later(config): return graph
@asynccontextmanager
async def opened(): yield graph
def needy(model): ...
def broken(): return {}["key"]
def with_sync_saver(): return build([], checkpointer=SqliteSaver(None))
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    package = tmp_path / "my project/src/mybot"
    package.mkdir(parents=True)
    files = {"__init__": "", "words": "GREETING = 'Hi'", "graph": SOURCE, "bad": "import nonesuch"}
    for name, source in files.items():
        (package / f"{name}.py").write_text(source)
    graphs = {"bot": "./src/mybot/graph.py:make", "other": {"path": "mybot.graph:graph"}}
    manifest = json.dumps({"dependencies": ["."], "graphs": graphs, "env": ".env"})
    (package.parents[1] / "langgraph.json").write_text(manifest, encoding="utf-8-sig")
    (package.parents[1] / ".env").write_bytes(b'\xef\xbb\xbfSUFFIX="!"\r\n')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr("os.environ", {})
    yield
    for name in [name for name in sys.modules if name.startswith("mybot")]:
        del sys.modules[name]


FILE = "my project/src/mybot/graph.py"


async def agent_at(target):
    return await as_agent(load(target), AsyncExitStack())


@pytest.mark.parametrize(
    ("target", "greeting"),
    [
        (FILE, "Hi"),
        *((f"./{FILE}:{name}", "Hi") for name in ("builder", "make", "make_later", "opened")),
        ("my project/langgraph.json:bot", "Hi!"),
        (" my project:other ", "Hi!"),
    ],
)
async def test_it_finds_the_agent(hub, target, greeting):
    assert said(await turn(hub, await agent_at(target))) == [greeting]


async def test_a_graph_with_no_checkpointer_can_pause(hub):
    app = local_chat(hub, await agent_at(f"{FILE}:asking"), "")
    async with serving(app) as client, listening(client) as stream:
        await send(client)
        await reply(client, await stream.until("clarification_request"), "That.")
        assert (await stream.until("run_end", nth=2)).answer == "That."


async def test_after_a_restart_it_remembers_what_the_store_does(make_hub, tmp_path, monkeypatch):
    for text, recalled in [("one", "one"), ("two", "one two"), ("three", "one two three")]:
        monkeypatch.setattr("thinkwire.runs.memory._THIS_PROCESS", text)
        hub = make_hub(f"sqlite:///{tmp_path}/chat.db")
        async with serving(local_chat(hub, await agent_at(f"{FILE}:recalling"), "")) as client:
            await send(client, text)
            await client.get("/channels/c/events?until=idle")
            assert (await client.get("/channels/c")).json()["runs"][-1]["answer"] == recalled


@pytest.mark.parametrize(
    ("target", "advice"),
    [
        ("nowhere:agent", "No module named 'nowhere'"),
        ("nowhere.py", "There is no file"),
        ("os:getcwd", "must be a Runnable"),
        (f"{FILE}:grahp", "has no grahp. Try"),
        (f"{FILE}:needy", "The factory takes model"),
        (f"{FILE}:with_sync_saver", "AsyncSqliteSaver"),
        ("my project", "langgraph.json:bot, .*langgraph.json:other"),
        ("langgraph.json", "Can't read the graphs"),
    ],
)
def test_a_mistake_gets_advice_that_applies(target, advice):
    with pytest.raises(SystemExit, match=advice):
        main(["serve", target])


@pytest.mark.parametrize("target", [f"{FILE}:broken", FILE.replace("graph.py", "bad.py")])
def test_a_bug_of_the_users_gets_its_traceback(target, capsys):
    with pytest.raises(SystemExit, match="1"):
        main(["serve", target])
    assert f'{target.partition(":")[0]}", line' in capsys.readouterr().err
