"""What users hold of a run: a `Run`, or only a handler."""

from typing import Any

from langchain_core.runnables import RunnableConfig

from thinkwire import events as ev
from thinkwire.capture.calls import is_resume
from thinkwire.capture.chains import is_plumbing
from thinkwire.capture.guardrails import Guardrails
from thinkwire.capture.handler import StreamHandler, TokenStreamHandler
from thinkwire.capture.spans import Start
from thinkwire.capture.tree import Tree
from thinkwire.futures import result_of
from thinkwire.log.edits import Draft
from thinkwire.runs import checkpoints, transitions
from thinkwire.runs.rewinding import TURN_TAG
from thinkwire.runs.run import LiveRun, Source
from thinkwire.runs.worker import Worker


class Run:
    """A run that has begun."""

    def __init__(self, live: LiveRun) -> None:
        self._live = live
        self.id = live.id
        self.handler = _handler_class(live.worker)(
            live.tree.open_spans, live.worker.visibility, live.tree
        )

    @property
    def config(self) -> RunnableConfig:
        """The handler, the channel's `thread_id`, and the tag by which a turn can be rewound."""
        return {
            "callbacks": [self.handler],
            "configurable": {"thread_id": self._live.thread_id},
            "metadata": {TURN_TAG: self.id} if self._live.is_turn else {},
        }

    def prepare(self, agent: object, input: Any) -> Any:
        """The input for a turn, led by the messages that put its thread right."""
        if not checkpoints.can_take_results(agent, input):
            return input
        return checkpoints.look_at_thread(agent, self.config).repairing(input, self._corrections)

    async def aprepare(self, agent: object, input: Any) -> Any:
        if not checkpoints.can_take_results(agent, input):
            return input
        thread = await checkpoints.alook_at_thread(agent, self.config)
        return thread.repairing(input, self._corrections)

    @property
    def _corrections(self) -> checkpoints.Corrections:
        return self._live.found.state.corrections if self._live.found else {}

    async def wait(self) -> ev.RunEnd:
        """The run's last event, once it is stored. Cancelling the wait leaves the run alone."""
        return await result_of(self._live.ended)


def new_handler(worker: Worker, key: str, guardrails: Guardrails | None) -> StreamHandler:
    """A handler whose runs last while a top-level call that carries it is open."""

    def begin_run(start: Start) -> Tree:
        run = LiveRun(worker, key, Source.HANDLER, guardrails)
        name = None if is_plumbing(start.name) else start.name
        thread_id = str(start.metadata.get("thread_id"))
        pause_key = transitions.pause_key(thread_id) if is_resume(start.input) else ""

        def begin(draft: Draft) -> transitions.Beginning:
            pause = draft.state.pauses.get(pause_key)
            return transitions.begin_run(draft, run.id, name, resumes=pause)

        worker.admit(run)
        run.open(begin)
        return run.tree

    return _handler_class(worker)(worker.open_spans(key), worker.visibility, begin_run)


def _handler_class(worker: Worker) -> type[StreamHandler]:
    return TokenStreamHandler if worker.stream_tokens else StreamHandler
