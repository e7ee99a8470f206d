"""Taking an answer, on any worker. The first one wins."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from langgraph.types import Command

from thinkwire.capture.display import display
from thinkwire.capture.masking import unmask
from thinkwire.errors import InvalidAnswer, QuestionClosed, UnknownQuestion
from thinkwire.log.state import Draft, StoredQuestion
from thinkwire.runs.blocks import confirm, new_turn
from thinkwire.runs.history import read_transcript
from thinkwire.runs.pauses import resume_command
from thinkwire.runs.schemas import check_answer
from thinkwire.runs.turns import Job, launch
from thinkwire.runs.worker import Worker

_MAX_DEPTH = 64
_CLOSED = "This question is already closed."


async def take_answer(
    worker: Worker,
    key: str,
    question_id: str,
    answer: Any,
    make_job: Callable[[], Awaitable[Job]] | None,
) -> None:
    """Store an answer. If it completes a pause that resumes by itself, start `make_job`'s turn."""
    pump, channel = worker.pump, worker.pump.channel(key)
    state = await pump.state(key)
    question = state.questions.get(question_id)
    if question is None or question.outcome:
        runs = [] if question else (await read_transcript(pump, key)).runs
        if question or any(asked.id == question_id for run in runs for asked in run.questions):
            raise QuestionClosed(_CLOSED)
        raise UnknownQuestion("This channel has no question with that id.")
    answer = _checked(question, answer)
    paused_run = question.request.run_id
    thread = next((t for t, pause in state.pauses.items() if pause.run_id == paused_run), "")
    if not (thread and state.pauses[thread].automatic and make_job):
        await pump.request(channel, lambda draft: _record(draft, question_id, answer, thread))
        return

    job = await make_job()
    live = new_turn(worker, key, job.guardrails)
    command: Command[Any] | None = None

    def record_and_resume(draft: Draft) -> None:
        nonlocal command
        _record(draft, question_id, answer, thread)
        if (pause := draft.state.pauses.get(thread)) and (
            command := resume_command(draft.state, pause)
        ):
            live.begin(draft, job.name, resumes=pause)

    async def resume() -> Any:
        return command

    if await confirm(live, live.open(record_and_resume)):
        launch(live, job, resume)


def _record(draft: Draft, question_id: str, answer: Any, thread: str) -> None:
    question = draft.state.questions.get(question_id)
    if question is None or question.outcome:
        raise QuestionClosed(_CLOSED)
    question.answer = answer
    draft.resolve(question, "dismissed" if answer is None else "answered", display(answer))
    if answer is None and not question.dismissal_resumes:
        draft.drop_pause(thread)


def _checked(question: StoredQuestion, answer: Any) -> Any:
    """The answer as the agent will get it."""
    if answer is None:
        return None
    request = question.request
    _check_depth(answer, _MAX_DEPTH)
    try:
        answer = msgspec.json.decode(msgspec.json.encode(answer))
    except (TypeError, ValueError, msgspec.MsgspecError) as error:
        raise InvalidAnswer(f"The answer must be JSON: {error}") from None
    if request.kind == "approval":
        answer = _checked_decision(question, answer)
    if request.schema is not None:
        check_answer(request.schema, answer)
    elif isinstance(answer, str) and not answer.strip():
        raise InvalidAnswer("The answer is blank. To dismiss the question, answer null.")
    elif question.text_only and not isinstance(answer, str):
        raise InvalidAnswer("The answer to this question must be a string.")
    elif question.is_breakpoint and str(answer).strip().lower() != "continue":
        raise InvalidAnswer('Answer "Continue" to go on, or null to stop here.')
    return answer


def _check_depth(value: Any, room: int) -> None:
    if isinstance(value, dict | list):
        if not room:
            raise InvalidAnswer(f"The answer is nested more than {_MAX_DEPTH} levels deep.")
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, room - 1)


def _checked_decision(question: StoredQuestion, decision: Any) -> dict[str, Any]:
    """A bad decision would be saved in the checkpoint, and fail every later resume."""
    name, allowed = question.request.data["name"], question.request.data["allowed_decisions"]
    if not isinstance(decision, dict) or decision.get("type") not in allowed:
        raise InvalidAnswer(f'Answer with {{"type": ...}}, one of: {", ".join(allowed)}.')
    kind, message = decision["type"], decision.get("message")
    if kind == "edit":
        action = decision.get("edited_action")
        if not isinstance(action, dict) or not isinstance(action.get("args"), dict):
            raise InvalidAnswer('An edit needs "edited_action", with an object as its "args".')
        if action.get("name", name) != name:
            raise InvalidAnswer(f"An edit may change the arguments of {name}, but not the tool.")
        args = unmask(action["args"], question.original_args)
        return {"type": kind, "edited_action": {"name": name, "args": args}}
    if kind == "approve" or (kind == "reject" and message is None):
        return {"type": kind}
    if not isinstance(message, str) or (kind == "respond" and not message.strip()):
        raise InvalidAnswer(f'To {kind}, give some text as "message".')
    return {"type": kind, "message": message}
