"""Filling a channel from a thread that the agent had before thinkwire."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage

from thinkwire import events as ev
from thinkwire.capture.messages import as_message, messages_in, text_of
from thinkwire.capture.speech import spoken_text
from thinkwire.ids import fresh_id
from thinkwire.runs.runnables import checkpointed_graph
from thinkwire.runs.transitions.adoption import PastTurn, fill_if_empty
from thinkwire.runs.worker import Worker
from thinkwire.stores.contract import Read


async def adopt_thread(worker: Worker, key: str, agent: object) -> bool:
    thread = worker.saved_thread(key, agent)
    if thread is None:
        raise TypeError("adopt needs the agent that has the thread, with its checkpointer.")
    page, _ = await worker.log.read(Read(key))
    if page.head:
        return False
    saved = await checkpointed_graph(agent).aget_state(thread.address())
    turns = _turns_in(messages_in(saved.values))
    if worker.visibility.text_from is not None:
        # A thread doesn't say which node wrote what. Only the answer is sure to be for the user.
        turns = [PastTurn(turn.message, turn.replies[-1:]) for turn in turns]
    return bool(turns) and await worker.log.request(key, partial(fill_if_empty, turns=turns))


def _turns_in(messages: Iterable[Any]) -> list[PastTurn]:
    turns = [PastTurn(None)]
    for message in map(as_message, messages):
        # Middleware writes in the user's name too, such as a summary, and marks it so.
        if isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs:
            turns.append(PastTurn(ev.Message(message.id or fresh_id(), text_of(message.content))))
        elif isinstance(message, AIMessage) and (text := spoken_text(message)).strip():
            turns[-1].replies.append(text)
    return [turn for turn in turns if turn.message or turn.replies]
