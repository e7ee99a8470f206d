"""Taking an answer, on any worker. The first one wins."""

from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from thinkwire.capture.display import display
from thinkwire.errors import QuestionClosed, UnknownQuestion
from thinkwire.ids import digest
from thinkwire.log.edits import Draft, WriteInDoubt
from thinkwire.log.log import Log
from thinkwire.log.state import Pause, State, StoredQuestion
from thinkwire.runs import transitions
from thinkwire.runs.answer_checks import checked_answer, shown_answer
from thinkwire.runs.invoking import Job
from thinkwire.runs.pauses import resume_command
from thinkwire.runs.turns import Begun, given, start_turn
from thinkwire.runs.worker import Worker

type MakeJob = Callable[[], Awaitable[Job]]


async def take_answer(
    worker: Worker, key: str, question_id: str, answer: Any, make_job: MakeJob | None
) -> None:
    """Store an answer. If it completes a pause that resumes by itself, start `make_job`'s turn."""
    log = worker.log
    # An answer that was stored although its sender got an error is marked, for the retry to find.
    retry_mark = digest(question_id, display(answer))

    def mark_if_stored(outcome: Future[Any]) -> None:
        if not outcome.exception():
            log.edit(key, lambda draft: draft.mark(retry_mark))

    try:
        await _store(worker, key, question_id, answer, make_job)
    except WriteInDoubt as doubt:
        doubt.outcome.add_done_callback(mark_if_stored)
        raise
    except QuestionClosed:
        if not await log.is_marked(key, retry_mark):
            raise


async def _store(
    worker: Worker, key: str, question_id: str, answer: Any, make_job: MakeJob | None
) -> None:
    state = await worker.log.state(key)
    question = await _open_question(worker.log, key, state, question_id)
    answer = checked_answer(question, answer)
    shown = shown_answer(question, answer)
    pause = _pause_of(state, question)
    if not (pause and pause.automatic and make_job):
        await worker.log.request(
            key, lambda draft: transitions.answer(draft, question_id, answer, shown)
        )
        return
    job = await make_job()
    if state.places():  # They count against the user's limit, and can't begin before this has.
        job = replace(job, max_turns_per_user=None)

    def answer_and_resume(draft: Draft, run_id: str) -> Begun | None:
        transitions.answer(draft, question_id, answer, shown)
        pause = _pause_of(draft.state, question)
        command = pause and resume_command(draft.state, pause)
        if not command:
            return None
        found = transitions.begin_turn(draft, run_id, job.name, None, pause, trace_id=job.trace_id)
        return Begun(found, given(command))

    await start_turn(worker, key, job, answer_and_resume, is_retried=True)


async def _open_question(log: Log, key: str, state: State, question_id: str) -> StoredQuestion:
    question = state.questions.get(question_id)
    if question and question.outcome is None:
        return question
    if question or await log.is_marked(key, transitions.question_mark(question_id)):
        raise QuestionClosed("This question is already closed.")
    raise UnknownQuestion("This channel has no question with that id.")


def _pause_of(state: State, question: StoredQuestion) -> Pause | None:
    run_id = question.request.run_id
    return next((pause for pause in state.pauses.values() if pause.run_id == run_id), None)
