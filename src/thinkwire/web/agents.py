"""How the routes call the app's agent."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.pregel import Pregel
from starlette.requests import Request

from thinkwire.hub import Hub
from thinkwire.runs.checkpoints import checkpointer_of, entry_of
from thinkwire.runs.turns import Job, send_message
from thinkwire.web.access import Grant, call_hook, check_hook
from thinkwire.web.refusals import BODY_BYTES, Refusal

TurnHook = Callable[[Request, str, str], Any]
Shape = Callable[[list[BaseMessage], str], Any]

_LONGEST_MESSAGE_ID = 256


class Agent:
    def __init__(
        self,
        hub: Hub,
        runnable: Runnable[Any, Any],
        input: TurnHook | None,
        config: TurnHook | None,
        context: TurnHook | None,
    ) -> None:
        if not isinstance(runnable, Runnable):
            hint = " Call .compile() on it." if hasattr(runnable, "compile") else ""
            raise TypeError(f"The agent must be a Runnable, not {type(runnable).__name__}.{hint}")
        for name, hook in {"input": input, "config": config, "context": context}.items():
            check_hook(name, hook, "request", "channel_id", "text")
        if (saver := type(checkpointer_of(runnable)).__name__) in ("SqliteSaver", "PostgresSaver"):
            raise TypeError(
                f"The routes call the agent with ainvoke, so it needs Async{saver}. Open that in "
                "your app's lifespan, and compile and mount the agent there."
            )
        self.runnable = runnable
        self._hub = hub
        self._input = input
        self._config = config
        self._context = context
        self._shape = None if input else _default_shape(runnable)
        hub.resumers.append(None if config or context else self._job_without_request)

    @cached_property
    def _remembers(self) -> bool:
        memory = getattr(entry_of(self.runnable), "memory", None)
        return bool(checkpointer_of(self.runnable) or memory)

    async def _job_without_request(self) -> Job:
        return Job(self.runnable, resumes_itself=True)

    async def job(self, grant: Grant, text: str = "") -> Job:
        """A resumed turn has no new message, so its hooks get an empty text."""
        arguments = grant.request, grant.channel_id, text
        config: RunnableConfig | None = self._config and await call_hook(self._config, *arguments)
        if config is not None:
            # The thread is what keeps users apart, so no hook may choose it.
            configurable = {**config.get("configurable", {}), "thread_id": grant.key}
            config = {**config, "configurable": configurable}
        context = self._context and await call_hook(self._context, *arguments)
        return Job(self.runnable, config, context, resumes_itself=True)

    def check(self, text: str, message_id: str | None) -> None:
        if len(text) > BODY_BYTES:
            raise Refusal(413, "too_large", "A message may hold 1 MB at most.")
        if not text.strip():
            raise Refusal(422, "blank_text", "The message has no text.")
        if message_id is not None and not 0 < len(message_id) <= _LONGEST_MESSAGE_ID:
            message = f"A message's id has 1 to {_LONGEST_MESSAGE_ID} characters."
            raise Refusal(422, "invalid_body", message)

    async def send(self, grant: Grant, text: str, message_id: str | None) -> str:
        self.check(text, message_id)
        job = await self.job(grant, text)
        given = self._input and await call_hook(self._input, grant.request, grant.channel_id, text)
        # The turn holds this until it ends, so it must not hold the request.
        make_input = partial(self._make_input, grant.key, text, given)
        return await send_message(self._hub.worker, grant.key, job, make_input, text, message_id)

    async def _make_input(self, key: str, text: str, given: Any, run_id: str) -> Any:
        if self._shape is None:
            return given
        earlier = [] if self._remembers else await self._hub.histories.before(key, run_id)
        return self._shape(earlier, text)


def _default_shape(runnable: Runnable[Any, Any]) -> Shape:
    inner = entry_of(runnable)
    if any(base.__name__ == "AgentExecutor" for base in type(inner).__mro__):
        return _as_classic_input
    if isinstance(inner, BaseLanguageModel):
        return _as_list
    if isinstance(inner, Pregel):
        keys = _graph_input_keys(inner)
        if keys is None or "messages" in keys:
            return _as_state
    else:
        schema = inner.get_input_jsonschema()
        keys = list(schema.get("properties", ()))
        if not keys:
            return _as_list if schema.get("type") != "string" else lambda _, text: text
        if "messages" in keys:
            return _as_state
        if "input" in keys:
            return _as_classic_input
        if len(keys) == 1:
            return lambda _, text: {keys[0]: text}
    example = f"lambda request, channel_id, text: {{{next(iter(keys), 'key')!r}: text}}"
    raise TypeError(
        f"The agent takes {', '.join(keys) or 'no keys'}, and not `messages`. "
        f"Say how a message becomes its input: create_app(..., input={example})"
    )


def _graph_input_keys(graph: Any) -> list[str] | None:
    """`None` if the graph does not say. Its JSON schema would, but not every state has one."""
    builder = getattr(graph, "builder", None)
    keys = list(builder.schemas[builder.input_schema]) if builder else ["__root__"]
    return None if keys == ["__root__"] else keys


def _as_list(earlier: list[BaseMessage], text: str) -> list[BaseMessage]:
    return [*earlier, HumanMessage(text)]


def _as_state(earlier: list[BaseMessage], text: str) -> dict[str, Any]:
    return {"messages": _as_list(earlier, text)}


def _as_classic_input(earlier: list[BaseMessage], text: str) -> dict[str, Any]:
    return {"input": text, "chat_history": earlier}
