"""Finding the user's agent, from a module, a file or a `langgraph.json`."""

import importlib
import inspect
import json
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    contextmanager,
)
from operator import attrgetter
from pathlib import Path
from typing import Any

from dotenv import load_dotenv
from langchain_core.runnables import Runnable
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from thinkwire.runs.runnables import checkpointer_of, needs_async_twin, with_graphs

_USUAL_NAMES = ("agent", "graph")


def load(target: str) -> Any:
    """What a target names: an agent, or something that makes one."""
    place, separator, name = target.strip().rpartition(":")
    if not separator or "/" in name or "\\" in name:  # Or it was a drive's colon.
        place = target.strip()
        name = ""
    path = Path(place).expanduser()
    if (path / "langgraph.json").is_file():
        path /= "langgraph.json"
    if path.suffix.lower() == ".json":
        return _from_manifest(path, name)
    module = _import(_module_at(path) if path.suffix == ".py" else _module_here(place))
    for candidate in [name] if name else _USUAL_NAMES:
        if hasattr(module, candidate.partition(".")[0]):
            with _users_code():
                return attrgetter(candidate)(module)
    found = [key for key, value in vars(module).items() if isinstance(value, Runnable | StateGraph)]
    advice = f"Try {place}:{found[-1]}." if found else f"Name the agent as {place}:variable."
    raise ValueError(f"{place} has no {name or ' or '.join(_USUAL_NAMES)}. {advice}")


async def as_agent(found: Any, cleanup: AsyncExitStack) -> Runnable[Any, Any]:
    """A factory may be async or a context manager, and may take a config."""
    if callable(found) and not isinstance(found, Runnable):
        arguments = _arguments_for(found)
        with _users_code():
            found = found(*arguments)
            found = await found if inspect.isawaitable(found) else found
            if isinstance(found, AbstractAsyncContextManager):
                found = await cleanup.enter_async_context(found)
            elif isinstance(found, AbstractContextManager):
                found = cleanup.enter_context(found)
    if isinstance(found, StateGraph):
        with _users_code():
            found = found.compile()
    if not isinstance(found, Runnable):
        raise ValueError(
            f"The agent must be a Runnable, or make one. This is a {type(found).__name__}."
        )
    saver = checkpointer_of(found)
    if needs_async_twin(saver):
        raise ValueError(
            f"{type(saver).__name__} can't be called from async code. Leave the checkpointer out, "
            f"or name an async function that builds the agent with Async{type(saver).__name__}."
        )
    agent: Runnable[Any, Any] = found if saver else with_graphs(found, _own_checkpointer)
    return agent


def _own_checkpointer(part: Any) -> dict[str, Any]:
    return {"checkpointer": InMemorySaver()} if isinstance(part, Pregel) else {}


def _arguments_for(factory: Any) -> list[Any]:
    parameters = inspect.signature(factory).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    if required not in ([], ["config"]):
        raise ValueError(
            f"The factory takes {', '.join(required)}. Name one that takes nothing, or only config."
        )
    return [{"configurable": {}} for _ in required]


def _from_manifest(path: Path, name: str) -> Any:
    try:
        manifest = json.loads(path.read_bytes())
        graphs = dict(manifest["graphs"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ValueError(f"Can't read the graphs in {path}: {error}.") from None
    if not name and len(graphs) == 1:
        [name] = graphs
    if name not in graphs:
        raise ValueError(f"Choose one of: {', '.join(f'{path}:{key}' for key in graphs)}")
    env = manifest.get("env")
    if isinstance(env, str):
        load_dotenv(path.parent / env, encoding="utf-8-sig")
    for key, value in env.items() if isinstance(env, dict) else ():
        os.environ.setdefault(key, str(value))
    for dependency in [".", *manifest.get("dependencies", ())]:
        folders = (path.parent / dependency, path.parent / dependency / "src")
        sys.path += [str(folder.resolve()) for folder in folders if folder.is_dir()]
    target = graphs[name]["path"] if isinstance(graphs[name], dict) else graphs[name]
    return load(str(path.parent / target) if ".py:" in target else target)


def _module_at(path: Path) -> str:
    """A file inside a package is imported as part of it, so that its relative imports work."""
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    path = path.resolve()
    root = path.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    sys.path[:0] = [str(root), str(Path.cwd())]
    return ".".join(path.relative_to(root).with_suffix("").parts)


def _module_here(name: str) -> str:
    sys.path.insert(0, str(Path.cwd()))
    return name.removeprefix("./").replace(os.sep, ".")


def _import(name: str) -> Any:
    with _users_code():
        try:
            if name.strip("."):
                return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
    raise ValueError(
        f"No module named {name!r} is here. Give a module, a file or a langgraph.json."
    )


@contextmanager
def _users_code() -> Iterator[None]:
    """A bug in it gets its traceback, and none of our advice."""
    try:
        yield
    except Exception:
        traceback.print_exc()
        raise SystemExit(1) from None
