"""Which nodes and tools of a graph may run again."""

import enum
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from langchain_core.runnables import RunnableBinding
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode

from thinkwire.capture import upstream
from thinkwire.ids import digest
from thinkwire.runs.runnables import entry_of, has_lasting_checkpointer

type Path = tuple[str, ...]
"""A node's name, after those of the nodes that it is inside."""


class AskingTool(StructuredTool):
    """It does nothing but ask the user, and so may run again."""


class Kind(enum.Enum):
    START = "It passes the graph's input on."
    MODEL = "A prebuilt agent's model call."
    TOOLS = "It runs tools, and is as repeatable as they are."
    SUBGRAPH = "A graph that goes on from its own checkpoint, with no code around it."
    NAMED = "The user's code, which `rerun` names."
    OWN = "Any other code."


class GraphMap:
    def __init__(self, runnable: object, rerun: Collection[str]) -> None:
        self.graph = _unwrapped(runnable)
        self._rerun = rerun
        self._kinds: dict[Path, Kind] = {}
        self._has_breakpoints = False
        tools = list(self._survey(self.graph, ())) if _is_state_graph(self.graph) else []
        acting = {tool.name for tool in tools if not isinstance(tool, AskingTool)}
        self.repeatable_tools = sorted({tool.name for tool in tools} - acting | set(rerun))
        name = getattr(entry_of(runnable), "name", None)
        shape = [sorted(self._kinds), sorted(tool.name for tool in tools)]
        self.identity = digest(shape if name in (None, "LangGraph") else name)
        """The same after a deploy. An agent with a name may change its nodes and tools."""

    @property
    def can_move(self) -> bool:
        """A graph that is resumed runs on past a static breakpoint, so those rule it out."""
        is_resumable = _is_state_graph(self.graph) and has_lasting_checkpointer(self.graph)
        return is_resumable and not self._has_breakpoints

    def has(self, path: Path) -> bool:
        """False for the nodes of a graph that some code calls."""
        return path in self._kinds

    def kind_of(self, path: Path, metadata: Mapping[str, Any] | None = None) -> Kind:
        """A node that we don't have is known by its name, and by its graph's metadata."""
        name = path[-1]
        if path in self._kinds:
            return self._kinds[path]
        if name == "model" and upstream.is_factory_agent(metadata or {}):
            return Kind.MODEL
        by_name = {"__start__": Kind.START, "tools": Kind.TOOLS}
        return by_name.get(name, Kind.NAMED if name in self._rerun else Kind.OWN)

    def may_repeat_tools(self, names: Iterable[str | None]) -> bool:
        """With no names, we have failed to see what a node would run."""
        wanted = set(names)
        return bool(wanted) and wanted <= set(self.repeatable_tools)

    def _survey(self, graph: Any, inside: Path) -> Iterator[BaseTool]:
        """Note each node's kind, and yield the tools."""
        self._has_breakpoints |= bool(graph.interrupt_before_nodes or graph.interrupt_after_nodes)
        for name, spec in graph.nodes.items():
            node = _unwrapped(spec.bound)
            kind = self._kinds[(*inside, name)] = self._kind(name, node)
            if kind is Kind.SUBGRAPH:
                yield from self._survey(node, (*inside, name))
            elif kind is Kind.TOOLS:
                yield from node.tools_by_name.values()

    def _kind(self, name: str, node: Any) -> Kind:
        if name == "__start__":
            return Kind.START
        if upstream.is_prebuilt_model_node(name, node):
            return Kind.MODEL
        if type(node) is ToolNode:
            return Kind.TOOLS
        if _is_state_graph(node) and node.checkpointer is None:
            return Kind.SUBGRAPH
        return Kind.NAMED if name in self._rerun else Kind.OWN


def path_of(namespace: str) -> Path:
    return tuple(part.partition(":")[0] for part in namespace.split("|"))


def _is_state_graph(runnable: object) -> bool:
    """The functional API begins its user's code before anything is saved."""
    return isinstance(runnable, CompiledStateGraph)


def _unwrapped(runnable: Any) -> Any:
    return _unwrapped(runnable.bound) if type(runnable) is RunnableBinding else runnable
