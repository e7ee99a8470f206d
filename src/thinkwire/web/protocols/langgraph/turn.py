"""One turn as LangChain messages, and as the events that build them."""

from dataclasses import dataclass, field
from typing import Any

from thinkwire import events as ev
from thinkwire.web.protocols.translator import (
    Chunk,
    TranslatedStep,
    Translator,
    asked_in,
    call_of,
    failure_message,
    failure_of,
    output_of,
    present,
)

type Namespace = tuple[str, ...]
"""Empty for the conversation itself. What happens inside a tool has that tool's."""
ROOT: Namespace = ()

_BLOCKS = {ev.Token: "text", ev.Reasoning: "reasoning"}


@dataclass
class _Said:
    id: str
    namespace: Namespace
    blocks: dict[str, list[str]] = field(default_factory=dict)
    """The pieces of its text and of its reasoning, in the order that those began."""
    extras: Chunk = field(default_factory=dict)
    is_open: bool = True
    is_assembling: bool = False
    """Whether the client would add a piece to it. It stops at each change of the lifecycle."""

    def content(self) -> list[Chunk]:
        return [{"type": kind, kind: "".join(pieces)} for kind, pieces in self.blocks.items()]

    def as_message(self) -> Chunk:
        # Without what the client adds to a message that it puts together, it would keep its own.
        extras = {"namespace": self.namespace, "node": self.id, **self.extras}
        more = {"additional_kwargs": extras, "response_metadata": {"output_version": "v1"}}
        return {"type": "ai", "id": self.id, "content": self.content(), **more}


class Turn(Translator):
    """The client drops an event whose `event_id` it has seen. Text has none, and is sent anew."""

    ends_at_questions = False

    def __init__(self) -> None:
        super().__init__()
        self.changed: set[Namespace] = set()
        """Those whose list of messages the client needs again."""
        self.withdrawn: dict[str, Namespace] = {}
        self.open_questions: dict[str, ev.ClarificationRequest] = {}
        self.is_moving = False
        self._offset = 0
        self._items: dict[Namespace, dict[str, _Said | Chunk]] = {}
        self._said: dict[str, _Said] = {}
        self._journal: list[Chunk] = []
        """The events of its steps, for a client that connects later."""
        self._lifecycle: list[Chunk] = []
        """Since it last began to run."""

    @property
    def is_running(self) -> bool:
        return len(self._lifecycle) == 1

    @property
    def namespaces(self) -> list[Namespace]:
        return list(self._items)

    @property
    def being_written(self) -> set[str]:
        return {said.id for said in self._said.values() if said.is_open}

    def feed(self, event: ev.Event) -> None:
        self._offset = _offset_of(event) or self._offset
        super().feed(event)

    def history(self) -> list[Chunk]:
        if self.message is None:
            return self.messages_in(ROOT)
        content: str | list[Chunk] = self.message.text
        if files := self.users_files():
            content = [{"type": "text", "text": self.message.text}, *map(_file_block, files)]
        return [
            {"type": "human", "id": self.message.id, "content": content},
            *self.messages_in(ROOT),
        ]

    def messages_in(self, namespace: Namespace) -> list[Chunk]:
        items = self._items.get(namespace, {}).values()
        return [item.as_message() if isinstance(item, _Said) else item for item in items]

    def event(self, method: str, namespace: Namespace, data: Any, **params: Any) -> Chunk:
        params |= {"namespace": namespace, "timestamp": ev.now_ms(), "data": data}
        return {"type": "event", "seq": self._offset, "method": method, "params": params}

    def replay(self, *, is_latest: bool) -> list[Chunk]:
        """The turn as it stands. Of an earlier one, a client can want only its sub-agents'."""
        self.take_chunks()
        if not is_latest:
            return [e for e in self._journal if e["method"] == "tools" and e["params"]["namespace"]]
        for said in self._said.values():
            self._send_whole(said)
        return [*self._lifecycle[:1], *self._journal, *self.take_chunks(), *self._lifecycle[1:]]

    def finish(self) -> None:
        """Nothing is left to run it, as after a stop."""
        self._set_lifecycle("completed")

    def on_response_start(self) -> None:
        self.changed.add(ROOT)

    def on_run_start(self) -> None:
        self.is_moving = False
        if not self.open_questions:
            self._set_lifecycle("running")

    def on_moving(self) -> None:
        self.is_moving = True

    def _once(self, method: str, namespace: Namespace, data: Chunk, key: str = "") -> Chunk:
        event_id = f"{self.run_id}-{self._offset}-{method}-{key}"
        event = self.event(method, namespace, data) | {"event_id": event_id}
        self.send(event)
        return event

    def _set_lifecycle(self, state: str, **more: str) -> None:
        if state == "running" and self.is_running:
            return
        event = self._once("lifecycle", ROOT, {"event": state, **more}, state)
        for said in self._said.values():
            if said.is_assembling:  # The client would drop one that no values have had.
                said.is_assembling = False
                self.changed.add(said.namespace)
        self._lifecycle = [event] if state == "running" else [*self._lifecycle[:1], event]

    def _keep(self, namespace: Namespace, message: Chunk) -> None:
        self._items.setdefault(namespace, {})[message["id"]] = message
        self.changed.add(namespace)

    # Steps.

    def on_step_start(self, step: TranslatedStep) -> None:
        namespace = _namespace_of(step)
        call_id = step.call_id
        if isinstance(step.start, ev.ChainStart) and not namespace:
            self._on_node(step, "started")
        elif call := call_of(step.start):
            name, args = call
            self._items.get(namespace, {}).pop(_result_id(call_id, step.attempts - 1), None)
            calls = [{"type": "tool_call", "id": call_id, "name": name, "args": args}]
            self._keep(
                namespace,
                {"type": "ai", "id": f"{call_id}-call", "content": "", "tool_calls": calls},
            )
            self._on_tool(step, "tool-started", tool_name=name, input=args)

    def on_step_end(self, step: TranslatedStep, end: ev.StepEnd) -> None:
        namespace = _namespace_of(step)
        if isinstance(end, ev.LlmEnd):
            self._stop_writing(end.step_id, is_void=end.status == "error")
        elif isinstance(end, ev.ChainEnd):
            if not namespace:
                self._on_node(step, "failed" if end.status == "error" else "completed")
        elif end.status != "paused":
            failure = failure_of(end)
            output = output_of(end)
            content = failure or (output if isinstance(output, str) else ev.encode(output).decode())
            result = {"tool_call_id": step.call_id, "status": "error" if failure else "success"}
            self._keep(
                namespace,
                {
                    "type": "tool",
                    "id": _result_id(step.call_id, step.attempts),
                    "content": content,
                    **result,
                },
            )
            if failure:
                self._on_tool(step, "tool-error", message=failure)
            else:
                self._on_tool(step, "tool-finished", output=output)

    def _on_tool(self, step: TranslatedStep, event: str, **fields: Any) -> None:
        inside = _namespace_of(step)
        # One level further down, or the client would list a sub-agent's calls with its caller's.
        namespace = (*inside, f"tools:{step.call_id}") if inside else ROOT
        data = {"event": event, "tool_call_id": step.call_id, **fields}
        self._journal.append(self._once("tools", namespace, data))

    def _on_node(self, step: TranslatedStep, event: str) -> None:
        assert isinstance(step.start, ev.ChainStart)
        namespace = (f"{step.start.name}:{step.call_id}",)
        self._journal.append(self._once("lifecycle", namespace, {"event": event}))
        if event == "started":  # Without values, the client does not count it as a subgraph.
            self._journal.append(self._once("values", namespace, {"messages": []}))

    def on_aside(
        self, step: TranslatedStep | None, event: ev.Progress | ev.Custom | ev.RunWarning
    ) -> None:
        if isinstance(event, ev.Progress):
            name = "progress"
            payload = present({"text": event.text, "tool_call_id": step and step.call_id})
        elif isinstance(event, ev.Custom):
            name = event.name
            payload = event.data
        else:
            name = "warning"
            payload = {"code": event.code, "message": event.message}
        self._journal.append(self._once("custom", ROOT, {"name": name, "payload": payload}))

    # Text.

    def on_delta(self, step: TranslatedStep, delta: ev.Delta) -> None:
        said = self._said.get(delta.step_id) or self._begin_saying(
            delta.step_id, _namespace_of(step)
        )
        kind = _BLOCKS[type(delta)]
        pieces = said.blocks.setdefault(kind, [])
        pieces.append(delta.text)
        if len(pieces) == 1 or not said.is_assembling:
            self._send_whole(said)
        else:
            more = {"type": f"{kind}-delta", kind: delta.text}
            self._send_to(
                said, "content-block-delta", index=list(said.blocks).index(kind), delta=more
            )

    def _begin_saying(self, said_id: str, namespace: Namespace) -> _Said:
        said = self._said[said_id] = _Said(said_id, namespace)
        self._items.setdefault(namespace, {})[said_id] = said
        self.withdrawn.pop(said_id, None)
        self.changed.update([namespace] if self.open_questions else [])
        return said

    def _send_to(self, said: _Said, event: str, **fields: Any) -> None:
        # The client puts one message together at a time for each node.
        self.send(self.event("messages", said.namespace, {"event": event, **fields}, node=said.id))

    def _send_whole(self, said: _Said) -> None:
        said.is_assembling = said.is_open
        self._send_to(said, "message-start", role="ai", id=said.id)
        for index, block in enumerate(said.content()):
            self._send_to(said, "content-block-start", index=index, content=block)
        if not said.is_open:
            self._send_to(said, "message-finish")

    def _stop_writing(self, said_id: str, *, is_void: bool) -> None:
        if is_void:
            self.on_withdrawn({said_id})
        elif said := self._said.get(said_id):
            said.is_open = False
            if said.is_assembling:
                self._send_to(said, "message-finish")
            else:
                self._send_whole(said)
            said.is_assembling = False
            self.changed.add(said.namespace)

    def on_text(self, reply_id: str, text: str) -> None:
        self.on_withdrawn({reply_id})
        said = self._begin_saying(reply_id, ROOT)
        said.blocks = {"text": [text]}
        said.is_open = False
        self._send_whole(said)
        self.changed.add(ROOT)

    def on_extras(self, reply: ev.Reply) -> None:
        said = self._said.get(reply.reply_id) or self._begin_saying(reply.reply_id, ROOT)
        said.extras = present({"sources": reply.sources, "files": reply.files, "data": reply.data})
        said.is_open = False
        self.changed.add(said.namespace)

    def on_withdrawn(self, ids: set[str]) -> None:
        for said_id in ids:
            said = self._said.pop(said_id, None)
            namespace = said.namespace if said else ROOT
            self._items.get(namespace, {}).pop(said_id, None)
            self.withdrawn[said_id] = namespace
            self.changed.add(namespace)

    # Questions, and the end.

    def on_questions(self, questions: list[ev.ClarificationRequest]) -> None:
        self.open_questions |= {question.question_id: question for question in questions}

    def on_waiting(self, questions: list[ev.ClarificationRequest]) -> None:
        for question in questions:
            data = {"interrupt_id": question.question_id, "payload": interrupt_value(question)}
            self._journal.append(self._once("input.requested", ROOT, data, question.question_id))
        self._set_lifecycle("interrupted")

    def on_continue(self) -> None:
        pass

    def on_resolved(
        self, question: ev.ClarificationRequest, resolved: ev.ClarificationResolved
    ) -> None:
        question_id = question.question_id
        self.open_questions.pop(question_id, None)
        self._journal = [e for e in self._journal if not e["event_id"].endswith(question_id)]
        if not self.open_questions:
            # In a replay it is told early, and must still count as later than its question.
            offset = self._offset
            self._offset = _offset_of(resolved)
            self._lifecycle = []
            self._set_lifecycle("running")
            self._offset = offset

    def on_run_end(self, end: ev.RunEnd) -> None:
        if end.error:  # Only the tab that sent the message gets the error below.
            extras = {"additional_kwargs": {"error": failure_message(end)}}
            self._keep(ROOT, {"type": "ai", "id": f"{self.run_id}-error", "content": "", **extras})
            self._set_lifecycle("failed", error=failure_message(end))
        elif end.status == "completed":
            if said := [
                said for said in self._said.values() if self._ending and not said.namespace
            ]:
                said[-1].extras["finish_reason"] = self.finish_reason
                self.changed.add(ROOT)
            self.finish()


def interrupt_value(question: ev.ClarificationRequest) -> Chunk:
    """An approval has the form that LangChain's own middleware gives it."""
    if question.kind != "approval":
        return asked_in(question)
    name = question.data["name"]
    allowed = question.data["allowed_decisions"]
    return {
        "action_requests": [
            {"name": name, "args": question.data["args"], "description": question.text}
        ],
        "review_configs": [{"action_name": name, "allowed_decisions": allowed}],
    }


def _result_id(call_id: str, attempt: int) -> str:
    """The client would keep an earlier attempt's result, if it had the same id."""
    return f"{call_id}-result-{attempt}"


def _offset_of(event: ev.Event) -> int:
    return int((event.cursor or "0").rpartition("-")[2])


def _namespace_of(step: TranslatedStep) -> Namespace:
    """That of the outermost tool around it."""
    outer = step
    while outer.in_tool and outer.parent:
        outer = outer.parent
    return ROOT if outer is step else (f"tools:{outer.call_id}",)


def _file_block(file: ev.File) -> Chunk:
    kind = "image" if (file.media_type or "").startswith("image/") else "file"
    return {
        "type": kind,
        "url": file.url,
        "mimeType": file.media_type,
        "metadata": {"filename": file.name},
    }
