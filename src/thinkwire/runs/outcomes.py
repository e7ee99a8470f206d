"""How a run ended, from what its tree saw and what its code raised."""

import logging

from thinkwire import events as ev
from thinkwire.capture.spans import status_of
from thinkwire.capture.tree import Tree
from thinkwire.capture.upstream import refused_answer
from thinkwire.errors import TurnMoved
from thinkwire.log.state import State, decode_state
from thinkwire.runs.pauses import questions_for
from thinkwire.runs.transitions import Ending

logger = logging.getLogger("thinkwire")

_NO_CHECKPOINTER = ev.Error(
    "no_checkpointer", "The agent paused for input, but it has no checkpointer to resume from."
)


def end_event(tree: Tree, exception: BaseException | None) -> ev.RunEnd:
    end = ev.RunEnd(run_id=tree.host.id, status="completed", usage=tree.usage)
    halt = tree.life.halt_reason
    if halt:
        end.status = halt.status
        if halt.code != "cancelled":
            end.error = ev.Error(halt.code, str(halt))
    elif exception and status_of(exception) == "cancelled":
        end.status = "cancelled"
    elif exception and not (tree.interrupted and refused_answer(exception)):
        end.status = "failed"
        end.error = tree.failures.of_exception(exception)
    elif tree.interrupted and tree.interrupted.thread_id:
        end.status = "paused"
    elif tree.interrupted:
        logger.error("A graph paused with no checkpointer. Compile it with one.")
        end.status = "failed"
        end.error = _NO_CHECKPOINTER
    return end


def ending_of(
    tree: Tree,
    exception: BaseException | None,
    *,
    resumes_itself: bool,
    intact_thread: str | None,
    owes_a_reply: bool,
) -> Ending:
    """Also sends what the run has left to say."""
    end = end_event(tree, exception)
    if isinstance(tree.life.halt_reason, TurnMoved):
        return Ending(end, moves=True)
    try:
        if end.status == "completed":
            end.answer = tree.replies.conclude(owes_a_reply=owes_a_reply)
        elif not tree.life.halt_reason:
            tree.replies.flush_files()
    except Exception as fault:  # The run has to end all the same.
        return Ending(end_event(tree, fault))
    if end.status != "paused" or tree.interrupted is None:
        return Ending(end, intact_thread=intact_thread if end.status == "completed" else None)
    try:
        questions = questions_for(end.run_id, tree.interrupted, tree.calls)
        # An interrupt that can't be stored has to fail the run here, while it can still end.
        decode_state(ev.encode(State(questions={q.request.question_id: q for q in questions})))
    except Exception as fault:
        return Ending(end_event(tree, fault))
    shown = tree.replies.shown()
    shown.shown_calls = tree.calls.shown_ids()
    shown.question_ids = {q.interrupt_id or "": q.request.question_id for q in questions}
    return Ending(
        end,
        questions,
        tree.interrupted.thread_id,
        resumes_itself,
        shown=shown,
        recalled_calls=tree.calls.recalled_ids(),
    )
