"""LangGraph's interrupts as questions, and their answers as the command that resumes the graph."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from langgraph.types import Command, Interrupt

from thinkwire.capture.calls import Calls
from thinkwire.capture.display import display, display_text, display_whole
from thinkwire.capture.masking import masked_values, without
from thinkwire.capture.tree import Interrupted
from thinkwire.log.state import Pause, State, StoredQuestion
from thinkwire.runs.questions import add_refusal, new_question

DURABLE = "thinkwire_question"
"""The `type` of the interrupt value that a durable `ask_user` raises."""

_TEXT_KEYS = ("question", "message", "text", "prompt", "instruction", "description")
_CHOICE_KEYS = ("choices", "options")
_DECISIONS = ["approve", "edit", "reject", "respond"]


def questions_for(run_id: str, interrupted: Interrupted, calls: Calls) -> list[StoredQuestion]:
    questions = []
    for interrupt in _in_the_models_order(interrupted.interrupts.values(), calls):
        for question in _questions_in(run_id, interrupt, calls):
            question.interrupt_id = interrupt.id
            if refused := interrupted.refused.get(interrupt.id):
                add_refusal(question, _as_the_user_gave(refused.answer, question), refused.error)
            questions.append(question)
    if not questions:  # A static breakpoint.
        questions.append(new_question(run_id, "Continue?", ["Continue"], None))
        questions[0].is_breakpoint = True
        questions[0].dismissal_resumes = False
    for question in questions:
        question.request.durable = True
    return questions


def _in_the_models_order(interrupts: Iterable[Interrupt], calls: Calls) -> list[Interrupt]:
    """Calls run side by side, so they pause in any order."""
    places = calls.places()

    def place_of(interrupt: Interrupt) -> int:
        fields = interrupt.value if isinstance(interrupt.value, dict) else {}
        return places.get(str(fields.get("tool_call_id")), len(places))

    return sorted(interrupts, key=place_of)


def _questions_in(run_id: str, interrupt: Interrupt, calls: Calls) -> Iterator[StoredQuestion]:
    value = interrupt.value
    fields = value if isinstance(value, dict) else {}
    schema = interrupt.response_schema if isinstance(interrupt.response_schema, dict) else None
    if "action_requests" in fields and "review_configs" in fields:
        allowed = {c["action_name"]: c["allowed_decisions"] for c in fields["review_configs"]}
        for action in fields["action_requests"]:
            call_id = calls.claim_id(action["name"], action["args"])
            question = _approval(
                run_id, action | {"tool_call_id": call_id}, allowed[action["name"]], None
            )
            question.batched = True
            yield question
    elif fields.get("type") == "tool_approval":
        written = calls.written_keys(fields["tool_call_id"])
        yield _approval(run_id, fields, _decisions_in(schema), schema, written)
    elif fields.get("type") == DURABLE:
        question = new_question(run_id, fields["question"], fields["choices"], None)
        question.text_only = True
        yield question
    else:
        texts = (value, *map(fields.get, _TEXT_KEYS), "Your input is needed.")
        text = next(text for text in texts if isinstance(text, str))
        choices = next(filter(_are_choices, map(fields.get, _CHOICE_KEYS)), None)
        question = new_question(run_id, display_text(text), choices and list(choices), schema)
        question.request.data = None if isinstance(value, str) else display(value)
        # LangGraph would check a missing answer against the schema, and fail.
        question.dismissal_resumes = schema is None
        yield question


def _are_choices(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)


def _decisions_in(schema: Mapping[str, Any] | None) -> list[str]:
    if schema is None:
        return _DECISIONS
    if "discriminator" in schema:
        return [kind for kind in _DECISIONS if kind in schema["discriminator"]["mapping"]]
    return [schema["properties"]["type"]["const"]]


def _approval(
    run_id: str,
    action: Mapping[str, Any],
    allowed: list[str],
    schema: dict[str, Any] | None,
    written: Collection[str] | None = None,
) -> StoredQuestion:
    name = action["name"]
    args = action["args"]
    shown = display_whole({k: v for k, v in args.items() if written is None or k in written})
    # The stock description spells out the raw arguments, and a custom one may quote them.
    text = str(action.get("description") or f"Allow {name}?")
    text = text.removesuffix(f"\n\nTool: {name}\nArgs: {args}")
    text = without(masked_values(args, shown), text)
    question = new_question(run_id, display_text(text), None, schema)
    question.request.kind = "approval"
    question.request.data = {"name": name, "args": shown, "allowed_decisions": list(allowed)}
    if call_id := action.get("tool_call_id"):
        question.request.data["tool_call_id"] = call_id
    question.dismissal_resumes = "reject" in allowed
    if "edit" in allowed and shown != args:
        question.original_args = args
    return question


def _as_the_user_gave(answer: Any, question: StoredQuestion) -> Any:
    """Undoes `_with_hidden_args`."""
    if question.request.kind != "approval" or "edited_action" not in answer:
        return answer
    action = answer["edited_action"]
    shown = question.request.data["args"]
    hidden = (question.original_args or {}).keys() - shown.keys()
    args = {key: value for key, value in action["args"].items() if key not in hidden}
    return answer | {"edited_action": action | {"args": args}}


def _with_hidden_args(edit: dict[str, Any], question: StoredQuestion) -> dict[str, Any]:
    """What middleware added to a call was never shown, so the edit can't have kept it."""
    action = edit["edited_action"]
    shown = question.request.data["args"]
    hidden = {key: value for key, value in question.original_args.items() if key not in shown}
    return edit | {"edited_action": action | {"args": action["args"] | hidden}}


def resume_command(state: State, pause: Pause) -> Command[Any] | None:
    """The command that continues a pause, once none of its questions is open."""
    values: dict[str, Any] = {}
    for question in state.questions_of(pause.run_id):
        if question.outcome is None:
            return None
        answer = question.answer
        if answer is None and question.request.kind == "approval":
            answer = {"type": "reject"}
        elif question.original_args and answer["type"] == "edit":
            answer = _with_hidden_args(answer, question)
        if question.interrupt_id and question.batched:
            values.setdefault(question.interrupt_id, {"decisions": []})["decisions"].append(answer)
        elif question.interrupt_id:
            values[question.interrupt_id] = answer
    return Command(resume=values)
