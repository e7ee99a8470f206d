"""What a paused run showed, for the run that resumes it.

That run may be in another process, and may start before the store has told it anything. So it
sends a `Decision`, which the log calls with the record just before the write.
"""

from collections.abc import Callable, Sequence

import msgspec

from thinkwire import events as ev
from thinkwire.ids import digest

MOST_RECALLED = 256
"""More calls or texts than can still matter after a pause."""


class ShownText(ev.JsonObject):
    step_id: str | None = None
    reply_id: str | None = None
    """`None` while it is only working text."""


class ShownBefore(ev.JsonObject, kw_only=True):
    shown_calls: list[str] = msgspec.field(default_factory=list)
    """The tool calls whose arguments were shown."""
    texts: dict[str, ShownText] = msgspec.field(default_factory=dict)
    """By the digest of the text."""
    sources: list[ev.Source] = msgspec.field(default_factory=list)
    """Those that wait for the next reply."""
    question_ids: dict[str, str] = msgspec.field(default_factory=dict)
    """Those of the latest pause, by the id of their interrupt."""

    def add(self, later: ShownBefore) -> None:
        calls = dict.fromkeys([*self.shown_calls, *later.shown_calls])
        self.shown_calls = list(calls)[-MOST_RECALLED:]
        self.texts = dict(list((self.texts | later.texts).items())[-MOST_RECALLED:])
        self.sources += [source for source in later.sources if source not in self.sources]
        self.question_ids = later.question_ids or self.question_ids


type Decision = Callable[[ShownBefore], Sequence[ev.RunEvent]]
"""Gives the events to write, and may edit the record. It runs again after a conflict."""


def start_call(
    shown: ev.ToolStart, withheld: ev.ToolStart, before: ShownBefore
) -> Sequence[ev.RunEvent]:
    return [shown if shown.tool_call_id in before.shown_calls else withheld]


def say(reply: ev.Reply, before: ShownBefore) -> Sequence[ev.RunEvent]:
    sources = [*(reply.sources or ()), *before.sources]
    before.sources = []
    return [msgspec.structs.replace(reply, sources=sources or None)]


def say_unless_said(reply: ev.Reply, before: ShownBefore) -> Sequence[ev.RunEvent]:
    shown = before.texts.setdefault(digest(reply.text), ShownText())
    if shown.reply_id:
        return []
    shown.reply_id = shown.step_id or reply.reply_id
    return say(
        msgspec.structs.replace(reply, reply_id=shown.reply_id, step_id=shown.step_id), before
    )


def say_if_shown(reply: ev.Reply, before: ShownBefore) -> Sequence[ev.RunEvent]:
    return say_unless_said(reply, before) if digest(reply.text) in before.texts else []


def withdraw(
    run_id: str, text: str, replacement: str | None, before: ShownBefore
) -> Sequence[ev.RunEvent]:
    shown = before.texts.pop(digest(text), None)
    if shown is None:
        return []
    if replacement is not None:
        before.texts.setdefault(digest(replacement), ShownText())
    return [ev.Withdrawn(run_id=run_id, step_id=shown.step_id, reply_id=shown.reply_id)]


def warn_if_blank(warning: ev.RunWarning, before: ShownBefore) -> Sequence[ev.RunEvent]:
    return [] if any(shown.reply_id for shown in before.texts.values()) else [warning]
