"""Filling a channel from a thread that the agent had before thinkwire."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage

from thinkwire import events as ev
from thinkwire.capture.messages import as_message, messages_in, text_of
from thinkwire.capture.speech import spoken_text
from thinkwire.ids import fresh_id
from thinkwire.log.edits import Draft
from thinkwire.runs.runnables import checkpointed_graph, checkpointer_of
from thinkwire.runs.transitions.titles import take_title
from thinkwire.runs.worker import Worker
from thinkwire.stores.contract import Read


@dataclass
class _Turn:
    message: ev.Message | None
    replies: list[str] = field(default_factory=list)


async def adopt_thread(worker: Worker, key: str, agent: object) -> bool:
    if not checkpointer_of(agent):
        raise TypeError("adopt needs the agent that has the thread, with its checkpointer.")
    page, _ = await worker.log.read(Read(key))
    if page.head:
        return False
    address = {"configurable": {"thread_id": worker.thread_id(key)}}
    turns = _turns_in(messages_in((await checkpointed_graph(agent).aget_state(address)).values))
    if worker.visibility.text_from is not None:
        # A thread doesn't say which node wrote what. Only the answer is sure to be for the user.
        turns = [_Turn(turn.message, turn.replies[-1:]) for turn in turns]

    def fill_if_empty(draft: Draft) -> bool:
        if draft.head or draft.state.deleting_until > draft.now:
            return False
        for turn in turns:
            _emit(draft, turn)
        return True

    return bool(turns) and await worker.log.request(key, fill_if_empty)


def _turns_in(messages: Iterable[Any]) -> list[_Turn]:
    turns = [_Turn(None)]
    for message in map(as_message, messages):
        # Middleware writes in the user's name too, such as a summary, and marks it so.
        if isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs:
            turns.append(_Turn(ev.Message(message.id or fresh_id(), text_of(message.content))))
        elif isinstance(message, AIMessage) and (text := spoken_text(message)).strip():
            turns[-1].replies.append(text)
    return [turn for turn in turns if turn.message or turn.replies]


def _emit(draft: Draft, turn: _Turn) -> None:
    run_id = fresh_id()
    if turn.message:
        take_title(draft.state, turn.message)
    draft.emit(ev.RunStart(run_id=run_id, message=turn.message, turn=not turn.message))
    for text in turn.replies:
        draft.emit(ev.Reply(run_id=run_id, reply_id=fresh_id(), text=text))
    answer = turn.replies[-1] if turn.replies else None
    draft.end_run(ev.RunEnd(run_id=run_id, status="completed", answer=answer))
