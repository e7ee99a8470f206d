"""Opening and closing questions, and the pauses that they belong to."""

from typing import Any

import msgspec

from thinkwire import events as ev
from thinkwire.errors import QuestionClosed
from thinkwire.ids import digest
from thinkwire.log.edits import Draft
from thinkwire.log.state import StoredQuestion


def pause_key(thread_id: str) -> str:
    return digest(thread_id)


def question_mark(question_id: str) -> str:
    return digest("question", question_id)


def ask(draft: Draft, question: StoredQuestion) -> bool:
    """Returns false if the run is no longer there to hear an answer."""
    request = question.request
    if not draft.state.is_writing(request.run_id):
        return False
    if request.question_id in draft.state.questions:
        draft.state.questions[request.question_id].is_inherited = False
        return True
    for earlier in draft.state.questions_of(request.run_id):
        if earlier.is_inherited and earlier.request.step_id == request.step_id:
            withdraw_question(draft, earlier.request.question_id)  # It asks something else now.
    open_question(draft, question)
    return True


def answer(draft: Draft, question_id: str, value: Any, shown: Any) -> None:
    """The first answer wins. `None` dismisses the question."""
    question = draft.state.questions.get(question_id)
    if question is None or question.outcome:
        raise QuestionClosed("This question is already closed.")
    question.answer = value
    resolve(draft, question, "dismissed" if value is None else "answered", shown)
    if value is None and not question.dismissal_resumes:
        for key, pause in list(draft.state.pauses.items()):
            if pause.run_id == question.request.run_id:
                drop_pause(draft, key)


def expire_question(draft: Draft, question_id: str) -> None:
    if question_id in draft.state.questions:
        resolve(draft, draft.state.questions[question_id], "expired")


def withdraw_question(draft: Draft, question_id: str) -> None:
    """Cancel it if it is open, and drop it with any answer that it holds."""
    if question_id in draft.state.questions:
        resolve(draft, draft.state.questions.pop(question_id), "cancelled")


def withdraw_questions(draft: Draft, run_id: str) -> None:
    for question in draft.state.questions_of(run_id):
        withdraw_question(draft, question.request.question_id)


def open_question(draft: Draft, question: StoredQuestion) -> None:
    question_id = question.request.question_id
    draft.emit(question.request)
    draft.mark(question_mark(question_id))
    draft.state.questions[question_id] = msgspec.structs.replace(question, offset=draft.head)


def resolve(draft: Draft, question: StoredQuestion, outcome: ev.Outcome, shown: Any = None) -> None:
    """Close a question, unless it is closed: the first outcome stands."""
    if question.outcome is None:
        question.outcome = outcome
        request = question.request
        draft.emit(
            ev.ClarificationResolved(
                run_id=request.run_id,
                question_id=request.question_id,
                outcome=outcome,
                answer=shown,
            )
        )


def drop_pause(draft: Draft, key: str) -> None:
    if key in draft.state.pauses:
        withdraw_questions(draft, draft.state.pauses.pop(key).run_id)


def drop_all_pauses(draft: Draft) -> None:
    for key in list(draft.state.pauses):
        drop_pause(draft, key)
