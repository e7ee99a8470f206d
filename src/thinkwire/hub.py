"""The front door."""

import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, Self

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.types import Command

from thinkwire import events as ev
from thinkwire.capture.guardrails import Guardrails
from thinkwire.capture.handler import StreamHandler
from thinkwire.capture.visibility import Detail, ToolView, Visibility
from thinkwire.errors import ChannelDamaged, StoreUnavailable
from thinkwire.ids import fresh_id
from thinkwire.keys import ThreadNamer, User, channel_and_user, folder_for, key_of, thread_id_of
from thinkwire.log import files
from thinkwire.log.batches import Batch
from thinkwire.log.listing import ChannelList, all_channels, keys_in, list_channels
from thinkwire.log.log import Log
from thinkwire.log.reader import Reader
from thinkwire.runs import transitions
from thinkwire.runs.adopting import adopt_thread
from thinkwire.runs.answering import MakeJob, take_answer
from thinkwire.runs.blocks import RunBlock
from thinkwire.runs.erasing import erase_channel
from thinkwire.runs.expiry import Expiry
from thinkwire.runs.exporting import export_channel
from thinkwire.runs.feedback import give_feedback
from thinkwire.runs.handles import Run, new_handler
from thinkwire.runs.history import Histories, read_transcript
from thinkwire.runs.invoking import Job
from thinkwire.runs.latest_turn import LatestTurn, latest_turn
from thinkwire.runs.ledgers import Ledgers
from thinkwire.runs.lost import close_lost_runs
from thinkwire.runs.messages import TurnMessage, WhenBusy
from thinkwire.runs.paging import read_page_of_runs
from thinkwire.runs.pauses import resume_command
from thinkwire.runs.runnables import refuse_if_remote
from thinkwire.runs.served import Arguments, SentMessage, ServedAgent
from thinkwire.runs.turns import start_with_input
from thinkwire.runs.worker import Worker
from thinkwire.stores import Read, Store, open_store
from thinkwire.transcript import Transcript

if TYPE_CHECKING:
    from redis import Redis, RedisCluster

__all__ = [
    "Arguments",
    "Batch",
    "Hub",
    "Job",
    "LatestTurn",
    "Reader",
    "SentMessage",
    "TurnMessage",
    "User",
    "WhenBusy",
]
"""The hub, and the types that its methods hand to the routes."""

logger = logging.getLogger("thinkwire")

_MISSING_USER = (
    "Channel %r is written without user=, but create_app has user=, so no user will see it. "
    "Pass the same user to hub.run(), hub.handler() or hub.start()."
)


class Hub:
    """Owns the store, and the runs of this process.

    It opens nothing until it is used, and works after a fork and under any asyncio event loop.
    Every method that takes a channel id also takes `user`: the pair names the channel.
    """

    def __init__(
        self,
        # Quoted, so that `inspect.signature` works though redis is not imported.
        store: "str | Store | Redis | RedisCluster",  # noqa: UP037
        *,
        detail: Detail = "steps",
        tools: Mapping[str, ToolView] | None = None,
        text_from: Iterable[str] | None = None,
        reasoning: bool = True,
        sources: bool = False,
        stream_tokens: bool = True,
        guardrails: Guardrails | None = None,
        lease: float = 20,
        ttl: float | None = None,
        max_turns: int = 10_000,
        grace: float = 5,
        rerun: Iterable[str] = (),
        on_event: Callable[[ev.Event, str, str | None], object] | None = None,
        thread_id: ThreadNamer | None = None,
    ) -> None:
        limits = {"lease": lease, "max_turns": max_turns} | ({} if ttl is None else {"ttl": ttl})
        for name, value in limits.items():
            if not (isinstance(value, int | float) and 0 < value < float("inf")):
                raise ValueError(f"{name} must be a positive number, not {value!r}.")
        if not (isinstance(grace, int | float) and grace >= 0):
            raise ValueError(f"grace must be 0 or more seconds, not {grace!r}.")
        names = [rerun] if isinstance(rerun, str) else list(rerun)
        if not all(isinstance(name, str) for name in names):
            raise TypeError('rerun must list the names of tools and nodes, such as ["search"].')
        if not (on_event is None or callable(on_event)):
            raise TypeError("on_event must be a function of (event, channel_id, user).")
        if not (thread_id is None or callable(thread_id)) or iscoroutinefunction(thread_id):
            raise TypeError("thread_id must be a plain function of (user, channel_id).")
        on_stored = partial(_call_on_event, on_event) if on_event else None
        self._log = Log(open_store(store), lease, ttl, close_lost_runs, on_stored)
        self._worker = Worker(
            log=self._log,
            visibility=Visibility(detail, tools, text_from, reasoning, sources),
            guardrails=guardrails or Guardrails(),
            stream_tokens=stream_tokens,
            max_turns=max_turns,
            grace=grace,
            rerun=frozenset(names),
            thread_id=partial(thread_id_of, namer=thread_id),
        )
        self._histories = Histories(self._log)
        self._agents: list[ServedAgent] = []
        self._apps_have_users: list[bool] = []
        self._has_warned_of_missing_user = False

    def thread_id(self, channel_id: str, *, user: User = None) -> str:
        """The id of the channel's thread in the agent's checkpointer."""
        return self._worker.thread_id(key_of(channel_id, user))

    def _key_to_write(self, channel_id: str, user: User) -> str:
        key = key_of(channel_id, user)
        if user is None and self._apps_have_users and all(self._apps_have_users):
            self._warn_of_missing_user(channel_id)
        return key

    def handler(
        self, channel_id: str, *, user: User = None, guardrails: Guardrails | None = None
    ) -> StreamHandler:
        """A callback handler. A run lasts while any top-level call that carries it is open."""
        return new_handler(self._worker, self._key_to_write(channel_id, user), guardrails)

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
        name = None if name is None else str(name)
        return RunBlock(self._worker, key, name, _message(message), guardrails)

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
        key = self._key_to_write(channel_id, user)
        refuse_if_remote(runnable)
        job = Job(runnable, config, context, guardrails)
        return await start_with_input(self._worker, key, job, input, _message(message))

    def events(
        self, channel_id: str, *, user: User = None, after: str | None = None
    ) -> AsyncGenerator[ev.Event]:
        """Everything after a cursor, then each new event, without end."""
        return _follow(self._log, key_of(channel_id, user), after)

    async def transcript(
        self,
        channel_id: str,
        *,
        user: User = None,
        last: int | None = None,
        before: str | None = None,
    ) -> Transcript:
        """With `last`, only the newest runs. Its `earlier` is the `before` of the page before."""
        key = key_of(channel_id, user)
        if last is None and before is None:
            return await read_transcript(self._log, key)
        return await read_page_of_runs(self._log, key, last, before)

    async def answer(
        self, channel_id: str, question_id: str, answer: Any, *, user: User = None
    ) -> None:
        """Answer a question, or dismiss it with `None`."""
        key = key_of(channel_id, user)

        async def make_job() -> Job:
            return self._agents[0].job(key, Arguments())

        can_resume = len(self._agents) == 1 and self._agents[0].resumes_without_request
        await take_answer(self._worker, key, question_id, answer, make_job if can_resume else None)

    async def resume_command(self, channel_id: str, *, user: User = None) -> Command[Any] | None:
        """What continues a paused run, once all of its questions are answered."""
        key = key_of(channel_id, user)
        state = await self._log.state(key)
        newest = next(reversed(state.pauses.values()), None)
        pause = state.pauses.get(transitions.pause_key(self._worker.thread_id(key)), newest)
        return resume_command(state, pause) if pause else None

    async def cancel(
        self, channel_id: str, *, user: User = None, message_id: str | None = None
    ) -> None:
        """Stop every live run on the channel, on any worker, with its questions and its queue.

        With `message_id`, only withdraw that queued message.
        """
        key = key_of(channel_id, user)
        if message_id is None:
            await self._log.request(key, transitions.stop_everything)
        else:
            await self._log.request(
                key, partial(transitions.withdraw_message, message_id=message_id)
            )

    async def rename(self, channel_id: str, title: str, *, user: User = None) -> None:
        key = key_of(channel_id, user)
        await self._log.request(key, partial(transitions.rename, title=title))

    async def feedback(
        self,
        channel_id: str,
        run_id: str,
        score: ev.Score | None,
        comment: str | None = None,
        *,
        user: User = None,
    ) -> None:
        """Rate a run with 1 or -1, or take that back with `None`."""
        key = key_of(channel_id, user)
        await give_feedback(self._log, key, run_id, score, comment)

    async def delete(
        self, channel_id: str, agent: Runnable[Any, Any] | None = None, *, user: User = None
    ) -> None:
        """Cancel, wait for the runs to end, then erase the log and the agent's thread."""
        key = key_of(channel_id, user)
        thread = self._worker.saved_thread(key, agent)
        await erase_channel(self._log, key, thread)
        self._histories.forget(key)
        ttl = self._log.retention.ttl
        if thread and ttl:
            await Expiry(self._worker, ttl).after_delete(key)

    async def adopt(self, channel_id: str, agent: Runnable[Any, Any], *, user: User = None) -> bool:
        """Fill an empty channel from its thread. Returns whether there was anything to fill."""
        return await adopt_thread(self._worker, self._key_to_write(channel_id, user), agent)

    async def channels(
        self, *, user: User, before: str | None = None, limit: int = 50
    ) -> ChannelList:
        """A page of a user's channels, newest first."""
        return await list_channels(self._log, folder_for(user), before, limit)

    async def export(self, *, user: User) -> dict[str, Any]:
        """All of a user's conversations and their files, newest first, ready for `json.dumps`."""
        channels = [
            await export_channel(self._log, key_of(channel.id, user), channel)
            for channel in await all_channels(self._log, folder_for(user))
        ]
        return {"user": str(user), "channels": channels}

    async def erase(self, agent: Runnable[Any, Any] | None, *, user: User) -> None:
        """`delete` each of a user's channels."""
        folder = folder_for(user)
        erased = set[str]()
        # Also those with no message, which may hold an upload.
        while keys := await keys_in(self._log, folder) - erased:
            for key in keys:
                await self.delete(channel_and_user(key)[0], agent, user=user)
            erased |= keys
        await Ledgers(self._log).erase(folder)

    async def ping(self) -> None:
        """For a health check. Raises `StoreUnavailable` if the store can't be read."""
        await self._log.read(Read("!ping"))

    def close(self) -> None:
        """End live runs at once, flush, and let go of the store."""
        self._worker.close()

    async def aclose(self) -> None:
        """Like `close`, after live runs have had `grace` seconds to finish or move."""
        await self._worker.drain()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    # The rest is for `create_app`, and may change in any release.

    @property
    def is_draining(self) -> bool:
        return self._worker.is_draining

    def note_app(self, *, has_users: bool) -> None:
        self._apps_have_users.append(has_users)

    def serve(self, runnable: Runnable[Any, Any], **options: Any) -> ServedAgent:
        agent = ServedAgent(self._worker, self._histories, runnable, **options)
        self._agents.append(agent)
        return agent

    def reader(self, channel_id: str, *, user: User, after: str | None) -> Reader:
        return Reader(self._log, key_of(channel_id, user), after)

    async def answer_and_resume(
        self, channel_id: str, question_id: str, answer: Any, *, user: User, job: MakeJob | None
    ) -> None:
        key = key_of(channel_id, user)
        await take_answer(self._worker, key, question_id, answer, job)

    async def open_file(
        self, channel_id: str, file_id: str, *, user: User
    ) -> tuple[ev.File, AsyncIterator[bytes]] | None:
        key = key_of(channel_id, user)
        file = await files.describe(self._log, key, file_id)
        return (file, files.read_pieces(self._log, key, file)) if file else None

    async def latest_turn(self, channel_id: str, *, user: User) -> LatestTurn:
        return await latest_turn(self._log, key_of(channel_id, user))

    async def look_for_a_missing_user(self, channel_id: str, *, user: User) -> None:
        """For an empty channel. A job that forgets `user=` works, and its user sees nothing."""
        if user is not None and not self._has_warned_of_missing_user:
            with suppress(StoreUnavailable, ChannelDamaged):
                page, _ = await self._log.read(Read(key_of(channel_id, None)))
                if page.head:
                    self._warn_of_missing_user(channel_id)

    def _warn_of_missing_user(self, channel_id: str) -> None:
        if not self._has_warned_of_missing_user:
            self._has_warned_of_missing_user = True
            logger.warning(_MISSING_USER, channel_id)


async def _follow(log: Log, key: str, after: str | None) -> AsyncGenerator[ev.Event]:
    with Reader(log, key, after) as reader:
        while True:
            await reader.news()
            for batch in await reader.take():
                for event in batch.events():
                    yield event


def _call_on_event(on_event: Callable[..., object], event: ev.Event, key: str) -> object:
    return on_event(event, *channel_and_user(key))


def _message(text: str | None) -> ev.Message | None:
    if text is not None and not isinstance(text, str):
        raise TypeError("message must be the user's text, as a string.")
    return None if text is None else ev.Message(fresh_id(), text)
