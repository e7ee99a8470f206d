"""Planning an edit or a regeneration: which turns go, and whether the agent can forget them."""

from thinkwire.errors import CannotRewind, UnknownMessage
from thinkwire.log.log import Log
from thinkwire.log.reader import Reader
from thinkwire.runs import transitions
from thinkwire.runs.rewinding import checkpoint_of, start_of, tagged_mark
from thinkwire.runs.saved_thread import SavedThread
from thinkwire.transcript import Fold, FoldedRun


class Replacement:
    """A turn that is to be replaced, together with all that follow it."""

    def __init__(self, log: Log, key: str, message_id: str, thread: SavedThread | None) -> None:
        self._log = log
        self._key = key
        self._message_id = message_id
        self._thread = thread
        self._reader = Reader(log, key, None)
        self._fold = Fold()
        self._kept: list[FoldedRun] = []
        self.turns: list[FoldedRun] = []

    async def catch_up(self) -> None:
        async for event in self._reader.backlog():
            self._fold.apply(event)
        runs = self._fold.transcript("").runs
        places = [
            n for n, run in enumerate(runs) if run.message and run.message.id == self._message_id
        ]
        if not places:
            raise UnknownMessage("This conversation has no message with that id.")
        self.turns = [run for run in runs[places[-1] :] if run.is_turn]
        self._kept = [run for n, run in enumerate(runs) if n < places[-1] or not run.is_turn]

    @property
    def is_a_last_turn_that_failed(self) -> bool:
        return [turn.status for turn in self.turns] == ["failed"]

    async def plan(self) -> transitions.Rewind:
        kept_files = {file.id for run in self._kept for file in run.files()}
        files = [*turn.files() for turn in self.turns]
        return transitions.Rewind(
            run_ids=[*turn.ids for turn in self.turns],
            model_steps=[
                step.id for turn in self.turns for step in turn.steps if step.kind == "llm"
            ],
            files=[file for file in files if file.id not in kept_files],
            takes_first_message=not any(run.message for run in self._kept),
            first_in_thread=await self._first_in_thread(self._thread) if self._thread else None,
        )

    async def _first_in_thread(self, thread: SavedThread) -> str | None:
        """`None` if the thread has none of the turns.

        Raises if it may have one that we can't find, since the page alone must never be rewound.
        """
        for turn in self.turns:
            if await start_of(thread, turn.id):
                return turn.id
            wrote_nothing = (
                turn.status not in ("completed", "paused")
                and await self._log.is_marked(self._key, tagged_mark(turn.id))
                and not await checkpoint_of(thread, turn.id)
            )
            if not wrote_nothing and not await thread.is_empty():
                raise CannotRewind(
                    "The assistant's memory can't be taken back to this message. Send a new one."
                )
        return None
