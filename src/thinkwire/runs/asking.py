"""What a tool or node calls: `ask`, `ask_user`, `progress`, `emit` and `attach`."""

import asyncio
import threading
from collections.abc import Sequence
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.types import interrupt
from pydantic import BaseModel, Field

from thinkwire.capture.attachments import Attachment, new_file
from thinkwire.capture.custom_events import send_custom, send_progress
from thinkwire.capture.handler import whereabouts
from thinkwire.capture.messages import parsed
from thinkwire.errors import NoAnswer
from thinkwire.futures import result_of
from thinkwire.runs.blocking import BlockingQuestion, check_timeout
from thinkwire.runs.moving.graphs import AskingTool
from thinkwire.runs.pauses import DURABLE
from thinkwire.runs.pools import making_room
from thinkwire.runs.schemas import Schema

DEFAULT_TIMEOUT = 600.0
"""Long enough to look something up, and short enough that an abandoned chat lets go."""

_BLOCKED_SECONDS = 2
_LARGEST_ATTACHMENT = 100 * 2**20

_DESCRIPTION = (
    "Ask the user one question and wait for the answer. "
    "Use it when you need something that only they can tell you."
)
_UNANSWERED = {
    "dismissed": "The user chose not to answer. Go on without the answer if you can.",
    "expired": "Nobody answered in time. Go on without the answer if you can.",
    "cancelled": "The question was withdrawn, and nobody answered.",
}


def progress(text: str) -> None:
    """Say what the current step is doing. Outside a run, it does nothing."""
    for tree, span in whereabouts().items():
        send_progress(tree, span, text)


def emit(name: str, data: Any) -> None:
    """Send a `custom` event. Outside a run, it does nothing."""
    for tree, span in whereabouts().items():
        send_custom(tree, span, name, data)


def attach(data: bytes, *, name: str, media_type: str | None = None) -> None:
    """Add a file to the next reply. Outside a run, it does nothing.

    Without `media_type`, the name's extension decides.
    """
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"data must be bytes, not {type(data).__name__}. Encode text as UTF-8.")
    data = bytes(data)
    if len(data) > _LARGEST_ATTACHMENT:
        raise ValueError("A file may hold 100 MB at most. Link to a larger one.")
    attachment = Attachment(new_file(name, media_type, len(data)), data)
    for tree in whereabouts():
        with tree.open_spans.lock:
            tree.host.raise_if_halted()
            tree.replies.attach(attachment)


def ask(
    question: str,
    *,
    choices: Sequence[str] | None = None,
    schema: Schema | type[BaseModel] | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Any:
    """Ask the user, and block until they answer. Raises `NoAnswer` if they don't."""
    if asyncio._get_running_loop() or any(_holds_its_loop(tree.caller) for tree in whereabouts()):
        raise RuntimeError(
            "ask() would block the event loop that has to take the answer. Use `await aask(...)`, "
            "or call the agent with `await agent.ainvoke(...)`."
        )
    is_under_a_loop = any(tree.caller for tree in whereabouts())
    asking = BlockingQuestion(question, choices, schema, timeout)
    while not asking.is_answered:
        with asking.open() as closed, making_room(is_under_a_loop):
            asking.take(closed.result())
    return asking.answer


def _holds_its_loop(caller: asyncio.Task[Any] | None) -> bool:
    """Whether a task called `invoke`, and now blocks its loop while a tool runs on this thread."""
    if caller is None or asyncio.current_task(loop := caller.get_loop()) is not caller:
        return False
    responsive = threading.Event()
    loop.call_soon_threadsafe(responsive.set)
    return not responsive.wait(_BLOCKED_SECONDS) and asyncio.current_task(loop) is caller


async def aask(
    question: str,
    *,
    choices: Sequence[str] | None = None,
    schema: Schema | type[BaseModel] | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Any:
    """Ask the user, and wait without a thread. Raises `NoAnswer` if they don't answer."""
    asking = BlockingQuestion(question, choices, schema, timeout)
    while not asking.is_answered:
        with asking.open() as closed:
            asking.take(await result_of(closed))
    return asking.answer


class _Question(BaseModel):
    question: str = Field(description="The question, as the user should read it.")


class _QuestionWithChoices(_Question, coerce_numbers_to_str=True):
    choices: list[str] | None = Field(
        default=None, description="Likely answers to offer. The user may also type another."
    )


def make_ask_user(
    *,
    name: str = "ask_user",
    description: str = _DESCRIPTION,
    timeout: float | None = DEFAULT_TIMEOUT,
    choices: bool = True,
    durable: bool = False,
) -> BaseTool:
    """A tool that lets a model ask the user.

    `choices=False` gives the single-input tool that classic agents need. `durable=True` pauses
    the graph instead of waiting, so the question survives a restart and has no time-out.
    """
    check_timeout(timeout)

    def unpack(question: str, choices: list[str] | None) -> tuple[str, list[str] | None]:
        # A classic ReAct agent hands over its JSON arguments as the one string.
        if isinstance(packed := parsed(question), dict) and "question" in packed:
            arguments = _QuestionWithChoices.model_validate(packed)
            return arguments.question, arguments.choices
        return question, choices

    def ask_now(question: str, choices: list[str] | None = None) -> Any:
        question, choices = unpack(question, choices)
        if not question.strip():
            return "The question was empty, so it was not asked."
        if durable:
            answer = interrupt({"type": DURABLE, "question": question, "choices": choices})
            return _UNANSWERED["dismissed"] if answer is None else answer
        try:
            return ask(question, choices=choices, timeout=timeout)
        except NoAnswer as silence:
            return _UNANSWERED[silence.outcome]

    async def ask_async(question: str, choices: list[str] | None = None) -> Any:
        question, choices = unpack(question, choices)
        if durable or not question.strip():
            return ask_now(question, choices)
        try:
            return await aask(question, choices=choices, timeout=timeout)
        except NoAnswer as silence:
            return _UNANSWERED[silence.outcome]

    return AskingTool(
        name=name,
        description=description,
        args_schema=_QuestionWithChoices if choices else _Question,
        func=ask_now,
        coroutine=ask_async,
    )


ask_user = make_ask_user()
