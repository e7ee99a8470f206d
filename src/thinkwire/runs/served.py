"""An agent that an app serves: how its turns are started, and its expired threads erased."""

import asyncio
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig

from thinkwire.runs import inputs
from thinkwire.runs.expiry import Expiry
from thinkwire.runs.history import Histories
from thinkwire.runs.invoking import Job
from thinkwire.runs.runnables import checkpointer_of
from thinkwire.runs.turns import send_message
from thinkwire.runs.worker import Worker


@dataclass(frozen=True)
class Arguments:
    """What an app's hooks made of a request."""

    config: RunnableConfig | None = None
    context: Any = None
    input: Any = None


class ServedAgent:
    def __init__(
        self,
        worker: Worker,
        histories: Histories,
        runnable: Runnable[Any, Any],
        *,
        has_input_hook: bool,
        resumes_without_request: bool,
        max_turns_per_user: int | None,
    ) -> None:
        if not isinstance(runnable, Runnable):
            hint = " Call .compile() on it." if hasattr(runnable, "compile") else ""
            raise TypeError(f"The agent must be a Runnable, not {type(runnable).__name__}.{hint}")
        saver_name = type(checkpointer_of(runnable)).__name__
        if saver_name in ("SqliteSaver", "PostgresSaver"):
            raise TypeError(
                f"The routes call the agent with ainvoke, so it needs Async{saver_name}. Open that "
                "in your app's lifespan, and compile and mount the agent there."
            )
        self.runnable = runnable
        self.resumes_without_request = resumes_without_request
        self._worker = worker
        self._histories = histories
        self._shape = None if has_input_hook else inputs.default_shape(runnable)
        self._remembers = inputs.remembers(runnable)
        self._max_turns_per_user = max_turns_per_user
        self._sweeper: asyncio.Task[None] | None = None

    def job(self, key: str, arguments: Arguments) -> Job:
        config = arguments.config
        if config is not None:
            # The thread is what keeps users apart, so no hook may choose it.
            configurable = {**config.get("configurable", {}), "thread_id": key}
            config = {**config, "configurable": configurable}
        return Job(
            self.runnable,
            config,
            arguments.context,
            resumes_itself=True,
            max_turns_per_user=self._max_turns_per_user,
        )

    async def send(self, key: str, text: str, message_id: str | None, arguments: Arguments) -> str:
        """Start a turn for a message, unless one with its id has had one. Returns the run's id."""
        shape = self._shape

        async def make_input(run_id: str) -> Any:
            if shape is None:
                return arguments.input
            return shape([] if self._remembers else await self._histories.before(key, run_id), text)

        job = self.job(key, arguments)
        return await send_message(self._worker, key, job, make_input, text, message_id)

    def keep_erasing_expired_threads(self) -> None:
        """Call it on the event loop of the agent's checkpointer, as often as you like."""
        ttl = self._worker.log.retention.ttl
        sweeper = self._sweeper
        is_running = sweeper and not sweeper.done() and not sweeper.get_loop().is_closed()
        if ttl and not is_running and (saver := checkpointer_of(self.runnable)):
            sweep = Expiry(self._worker.log, ttl).sweep_for_ever(saver)
            self._sweeper = self._worker.start_chore(sweep)
