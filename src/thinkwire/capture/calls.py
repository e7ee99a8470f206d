"""What the models and the user wrote in a run, as opposed to what code wrote.

The default detail level shows only the former, and callbacks don't tell them apart.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, ToolCall
from langgraph.types import Command

from thinkwire.capture.messages import messages_in

_LONGEST_QUERY = 2000


def is_resume(graph_input: Any) -> bool:
    return graph_input is None or isinstance(graph_input, Command)


def calls_given(node_input: Any) -> list[ToolCall]:
    """Those that a `ToolNode` would run on this input."""
    if isinstance(node_input, dict) and "tool_call" in node_input:
        node_input = [node_input["tool_call"]]
    if isinstance(node_input, list) and node_input and isinstance(node_input[0], dict):
        return [call for call in node_input if call.get("type") == "tool_call"]
    last = messages_in(node_input)[-1:]
    return last[0].tool_calls if last and isinstance(last[0], AIMessage) else []


@dataclass(eq=False, slots=True)
class Call:
    """A tool call that a model made."""

    name: str
    id: str | None
    args: Any
    shown: bool
    """False if the model's output is withheld, and so its arguments are too."""
    node: object = None
    started: bool = False
    recalled: bool = False
    """It was made before a pause, so only the pause's record says whether it was shown."""


class Calls:
    def __init__(self) -> None:
        self.resuming = False
        self.direct_results: set[str] = set()
        """The ids of calls whose result is their agent's reply."""
        self._commands: set[str] = set()
        """The ids of calls that returned a `Command`."""
        self.latest_withheld = False
        """Whether the latest model's output was withheld."""
        self._by_id: dict[str, list[Call]] = {}
        self._unstarted: dict[Call, None] = {}
        self._edits: list[dict[str, Any]] = []
        self._written: set[str] = set()

    def add(self, call: Call) -> None:
        if call.id is not None:
            # Providers reuse ids. A call that has started is needed only until then.
            waiting = [known for known in self._by_id.get(call.id, ()) if not known.started]
            self._by_id[call.id] = [*waiting[-8:], call]
            self._unstarted[call] = None
        if call.shown:
            self.note_written(call.args)

    def find(self, call_id: str | None, name: str, args: Any) -> Call | None:
        """The call that a tool is starting on, or for a retry, has started on before."""
        candidates = () if call_id is None else self._by_id.get(call_id, ())
        known = [call for call in candidates if call.name == name]
        if not known:
            return None
        call = max(
            reversed(known), key=lambda c: (len(known) > 1 and c.args == args, not c.started)
        )
        if {"name": name, "args": args} in self._edits:
            call.args = {key: value for key, value in args.items() if key in call.args}
        return call

    def shown_ids(self) -> list[str]:
        return [call_id for call_id, calls in self._by_id.items() if calls[-1].shown]

    def places(self) -> dict[str, int]:
        """By call id, the order in which the model made the calls."""
        return {call_id: place for place, call_id in enumerate(self._by_id)}

    def recalled_ids(self) -> set[str]:
        return {call_id for call_id, calls in self._by_id.items() if calls[-1].recalled}

    def note_command(self, call_id: str) -> None:
        self._commands.add(call_id)

    def note_direct_results(self, call_ids: set[str]) -> None:
        self.direct_results |= call_ids - self._commands

    def written_keys(self, call_id: str) -> Collection[str] | None:
        """The arguments that the model gave a call, as opposed to those that middleware added."""
        args = self._by_id[call_id][-1].args if call_id in self._by_id else None
        return args.keys() if isinstance(args, dict) else None

    def start(self, call: Call) -> None:
        call.started = True
        self._unstarted.pop(call, None)

    def claim_id(self, name: str, args: Any) -> str | None:
        """The id of a call that waits for approval, which a batched request leaves out."""
        for call in self._unstarted:
            if (call.name, call.args) == (name, args):
                self.start(call)
                return call.id
        return None

    def unstarted(self, call_id: str) -> Call | None:
        return next((c for c in reversed(self._by_id.get(call_id, ())) if not c.started), None)

    @property
    def any_unstarted(self) -> bool:
        return bool(self._unstarted)

    def resume(self, graph_input: Any) -> None:
        self.resuming = True
        if isinstance(graph_input, Command):
            self._edits = list(_edited_actions(graph_input.resume))

    def recall(self, node_input: Any) -> None:
        """After a pause the model's calls are from an earlier run, and only the state has them."""
        for call in calls_given(node_input):
            if call["id"] not in self._by_id:
                self.add(Call(call["name"], call["id"], call["args"], shown=False, recalled=True))

    def note_written(self, value: Any) -> None:
        """Remember a text, or those among some arguments, as fit to show in a search query."""
        for item in value.values() if isinstance(value, dict) else [value]:
            for text in item if isinstance(item, list) else [item]:
                if isinstance(text, str) and len(text) <= _LONGEST_QUERY:
                    self._written.add(text.strip())

    def note_model_text(self, text: str, *, shown: bool, withheld: bool) -> None:
        self.latest_withheld = withheld
        if shown:
            self.note_written(text)

    def was_written(self, text: str) -> bool:
        return text.strip() in self._written


def _edited_actions(resume: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    if isinstance(resume, dict) and isinstance(resume.get("edited_action"), dict):
        yield resume["edited_action"]
    elif isinstance(resume, dict | list) and depth < 3:
        for item in resume.values() if isinstance(resume, dict) else resume:
            yield from _edited_actions(item, depth + 1)
