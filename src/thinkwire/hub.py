"""The front door."""

import logging
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote
from uuid import UUID

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.types import Command

from thinkwire import events as ev
from thinkwire.capture.guardrails import Guardrails
from thinkwire.capture.handler import StreamHandler
from thinkwire.capture.visibility import Detail, ToolView, Visibility
from thinkwire.ids import digest, fresh_id
from thinkwire.log.leases import Leases
from thinkwire.log.listing import ChannelList, list_channels
from thinkwire.log.pump import Pump
from thinkwire.log.reader import Reader
from thinkwire.runs import shutdown
from thinkwire.runs.answering import take_answer
from thinkwire.runs.blocks import Run, RunBlock, new_handler
from thinkwire.runs.history import Histories, read_transcript
from thinkwire.runs.pauses import resume_command
from thinkwire.runs.stopping import delete_channel, stop_everything
from thinkwire.runs.turns import Job, start_turn
from thinkwire.runs.worker import Worker
from thinkwire.stores import Store, open_store
from thinkwire.transcript import Transcript

if TYPE_CHECKING:
    from redis import Redis, RedisCluster

User = str | int | UUID | None

_CHANNEL_ID = re.compile(r"[A-Za-z0-9_.:@-]{1,128}")


logger = logging.getLogger("thinkwire")

MISSING_USER = (
    "Channel %r is written without user=, but create_app has user=, so no user will see it. "
    "Pass the same user to hub.run(), hub.handler() or hub.start()."
)


class Hub:
    """Owns the store, and the runs of this process.

    It opens nothing until it is used, and works after a fork and under any event loop. Every
    method that takes a channel id also takes `user`: the pair names the channel.
    """

    def __init__(
        self,
        store: "str | Store | Redis | RedisCluster",
        *,
        detail: Detail = "steps",
        tools: Mapping[str, ToolView] | None = None,
        text_from: Iterable[str] | None = None,
        reasoning: bool = True,
        stream_tokens: bool = True,
        guardrails: Guardrails | None = None,
        lease: float = 20,
        ttl: float | None = None,
        max_turns: int = 10_000,
        grace: float = 5,
    ) -> None:
        limits = {"lease": lease, "max_turns": max_turns} | ({} if ttl is None else {"ttl": ttl})
        for name, value in limits.items():
            if not (isinstance(value, int | float) and 0 < value < float("inf")):
                raise ValueError(f"{name} must be a positive number, not {value!r}.")
        if not (isinstance(grace, int | float) and grace >= 0):
            raise ValueError(f"grace must be 0 or more seconds, not {grace!r}.")
        self.worker = Worker(
            pump=Pump(open_store(store), Leases(lease), ttl),
            visibility=Visibility(detail, tools, text_from, reasoning),
            guardrails=guardrails or Guardrails(),
            stream_tokens=stream_tokens,
            max_turns=max_turns,
            grace=grace,
        )
        self.histories = Histories(self.worker.pump)
        self.apps_have_users: list[bool] = []
        self.resumers: list[Callable[[], Awaitable[Job]] | None] = []
        """For each app with an agent, how to resume its turns without a request, if it can."""

    def thread_id(self, channel_id: str, *, user: User = None) -> str:
        """The graph's thread id. It names the channel's log too."""
        if not isinstance(channel_id, str) or not _CHANNEL_ID.fullmatch(channel_id):
            raise ValueError(
                f"A channel id is a string of 1 to 128 of A-Z a-z 0-9 _ . : @ -, "
                f"and {channel_id!r:.140} is not."
            )
        return channel_id if user is None else f"{_folder(user)}/{channel_id}"

    def _key_to_write(self, channel_id: str, user: User) -> str:
        key = self.thread_id(channel_id, user=user)
        if user is None and self.apps_have_users and all(self.apps_have_users):
            self.apps_have_users.clear()  # Once is enough.
            logger.warning(MISSING_USER, channel_id)
        return key

    def handler(
        self, channel_id: str, *, user: User = None, guardrails: Guardrails | None = None
    ) -> StreamHandler:
        """A callback handler. A run lasts while any top-level call that carries it is open."""
        return new_handler(self.worker, self._key_to_write(channel_id, user), guardrails)

    def run(
        self,
        channel_id: str,
        *,
        user: User = None,
        name: str | None = None,
        message: str | None = None,
        guardrails: Guardrails | None = None,
    ) -> RunBlock:
        """A `with` or `async with` block that is one run; with `message`, a turn."""
        key = self._key_to_write(channel_id, user)
        return RunBlock(
            self.worker, key, None if name is None else str(name), _message(message), guardrails
        )

    async def start(
        self,
        channel_id: str,
        runnable: Runnable[Any, Any],
        input: Any,
        *,
        user: User = None,
        message: str | None = None,
        config: RunnableConfig | None = None,
        context: Any = None,
        guardrails: Guardrails | None = None,
    ) -> Run:
        """Start a turn in the background. Raises `ChannelBusy` while another is live."""
        key, job = self._key_to_write(channel_id, user), Job(runnable, config, context, guardrails)
        return await start_turn(self.worker, key, job, input, _message(message))

    def events(
        self, channel_id: str, *, user: User = None, after: str | None = None
    ) -> AsyncGenerator[ev.Event]:
        """Everything after a cursor, then each new event, without end."""
        return _follow(self.worker.pump, self.thread_id(channel_id, user=user), after)

    async def transcript(self, channel_id: str, *, user: User = None) -> Transcript:
        return await read_transcript(self.worker.pump, self.thread_id(channel_id, user=user))

    async def answer(
        self, channel_id: str, question_id: str, answer: Any, *, user: User = None
    ) -> None:
        """Answer a question, or dismiss it with `None`."""
        key = self.thread_id(channel_id, user=user)
        resumer = self.resumers[0] if len(self.resumers) == 1 else None
        await take_answer(self.worker, key, question_id, answer, resumer)

    async def resume_command(self, channel_id: str, *, user: User = None) -> Command[Any] | None:
        """What continues a paused run, once all of its questions are answered."""
        key = self.thread_id(channel_id, user=user)
        state = await self.worker.pump.state(key)
        pause = state.pauses.get(digest(key)) or next(reversed(state.pauses.values()), None)
        return resume_command(state, pause) if pause else None

    async def cancel(self, channel_id: str, *, user: User = None) -> None:
        """Stop every live run on the channel, on any worker, and cancel its open questions."""
        pump = self.worker.pump
        await pump.request(pump.channel(self.thread_id(channel_id, user=user)), stop_everything)

    async def delete(
        self, channel_id: str, agent: Runnable[Any, Any] | None = None, *, user: User = None
    ) -> None:
        """Cancel, wait for the runs to end, then erase the log and the agent's thread."""
        key = self.thread_id(channel_id, user=user)
        await delete_channel(self.worker.pump, key, agent)
        self.histories.forget(key)

    async def channels(
        self, *, user: User, before: str | None = None, limit: int = 50
    ) -> ChannelList:
        """A page of a user's channels, newest first."""
        return await list_channels(self.worker.pump, _folder(user), before, limit)

    def close(self) -> None:
        """End live runs at once, flush, and let go of the store."""
        shutdown.close(self.worker)

    async def aclose(self) -> None:
        """Like `close`, after live runs have had `grace` seconds to finish."""
        await shutdown.drain(self.worker)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


async def _follow(pump: Pump, key: str, after: str | None) -> AsyncGenerator[ev.Event]:
    with Reader(pump, key, after) as reader:
        while True:
            await reader.news()
            for batch in await reader.take():
                for event in batch.events():
                    yield event


def _folder(user: User) -> str:
    if type(user) is bool or not isinstance(user, str | int | UUID) or user == "":
        raise ValueError(f"A user is an id, such as a non-empty string, not {user!r:.60}.")
    # Quoted, it holds no slash, and nor does a channel id: no two pairs can meet.
    return quote(str(user), safe="@", errors="surrogatepass")


def _message(text: str | None) -> ev.Message | None:
    if text is not None and not isinstance(text, str):
        raise TypeError("message must be the user's text, as a string.")
    return None if text is None else ev.Message(fresh_id(), text)
