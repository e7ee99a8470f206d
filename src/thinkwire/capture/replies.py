"""What a run has said to the user, and what it has taken back."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage

from thinkwire import events as ev
from thinkwire.capture import recall
from thinkwire.capture.attachments import Attachment, files_in
from thinkwire.capture.endings import WARNINGS, ending_of
from thinkwire.capture.failures import Failures
from thinkwire.capture.hosts import Outlet
from thinkwire.capture.messages import text_of
from thinkwire.capture.sources import cited_in, distinct
from thinkwire.capture.speech import blocks_of, spoken_text
from thinkwire.ids import digest, fresh_id


@dataclass(slots=True)
class Extras:
    """What tools and retrievers have left for the next reply."""

    sources: list[ev.Source] = field(default_factory=list)
    files: list[Attachment] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Utterance:
    """An AI message that a model or some code wrote in this run. It may never be a reply."""

    message: AIMessage
    text: str
    is_hidden: bool
    by_model: bool = False
    step_id: str | None = None
    """The model call that showed it."""
    streamed: str = ""
    reply_id: str | None = None
    extras: Extras | None = None
    is_in_a_list: bool = False
    is_withdrawn: bool = False
    has_warned: bool = False


class Replies:
    def __init__(self, outlet: Outlet, failures: Failures) -> None:
        self._outlet = outlet
        self._failures = failures
        self._by_id: dict[str, Utterance] = {}
        self._recent: deque[Utterance] = deque(maxlen=recall.MOST_RECALLED)
        """Those that stand, oldest first."""
        self._latest_by_model: Utterance | None = None
        self._extras = Extras()
        self._reply_count = 0
        self._is_resumed = False
        self._result: tuple[Utterance | None, Any] = None, None

    @property
    def has_any(self) -> bool:
        return self._reply_count > 0

    def note_resume(self) -> None:
        self._is_resumed = True

    def add_sources(self, sources: Iterable[ev.Source]) -> None:
        self._extras.sources = distinct([*self._extras.sources, *sources])

    def attach(self, attachment: Attachment) -> None:
        self._extras.files.append(attachment)

    def store_extras(self) -> tuple[list[ev.Source], list[ev.File]]:
        """Store the waiting files' bytes now, so that another worker could send the reply."""
        self._store(self._extras.files)
        files = [attachment.file for attachment in self._extras.files]
        self._extras.files = list(map(Attachment, files))
        return self._extras.sources, files

    def _store(self, attachments: Iterable[Attachment]) -> None:
        for attachment in attachments:
            if attachment.data is not None:
                self._outlet.store_file(attachment.file, attachment.data)

    # Learning of messages.

    def note_model_output(self, utterance: Utterance, *, in_tool: bool) -> None:
        self._keep(utterance)
        if not in_tool:
            self._latest_by_model = utterance

    def is_fresh(self, message: AIMessage) -> bool:
        """Whether a model has just written it, and no list of messages has had it yet."""
        known = self._by_id.get(message.id or "")
        return bool(known and known.by_model and not known.is_in_a_list)

    def has_said(self, text: str) -> bool:
        return any(known.reply_id and known.text == text for known in self._recent)

    def utterance_for(self, message: AIMessage, *, is_muted: bool) -> Utterance:
        """`is_muted` decides for a message that no model of this run wrote as it is."""
        text = spoken_text(message)
        known = self._by_id.get(message.id or "")
        if known and known.text == text:
            known.message = message
        elif known:
            self.withdraw(known)
            known = self._keep(Utterance(message, text, is_muted or known.is_hidden))
        else:
            known = self._copied_by(text) or self._keep(Utterance(message, text, is_muted))
        known.is_in_a_list = True
        return known

    def _copied_by(self, text: str) -> Utterance | None:
        """The model's output that code has put into a message or a string of its own."""
        for known in reversed(self._recent if text.strip() else ()):
            if known.by_model and not known.is_in_a_list and _is_copy(text, known):
                return known
        return None

    def _keep(self, utterance: Utterance) -> Utterance:
        self._recent.append(utterance)
        if utterance.message.id:
            self._by_id[utterance.message.id] = utterance
        return utterance

    # Saying.

    def say(self, utterance: Utterance, *, may_be_said: bool = False) -> None:
        """Make it a reply, unless it is hidden or is one already.

        In a resumed run, a message that we didn't see written may be from before the pause.
        `may_be_said` is for one that may even have been a reply then.
        """
        if utterance.reply_id:
            return
        if not utterance.is_hidden:
            self._send(utterance, may_be_said=may_be_said)
        elif self._is_resumed and not utterance.by_model and utterance.text.strip():
            self._outlet.decide(partial(recall.say_if_shown, self._reply_for(utterance)))

    def _send(self, utterance: Utterance, *, may_be_said: bool, data: Any = None) -> None:
        blocks = blocks_of(utterance.message)
        own_files = list(files_in(blocks))
        if utterance.text.strip() or own_files or data is not None:
            self._send_with(utterance, own_files, data, may_be_said=may_be_said)
        self._warn_of_ending(utterance)

    def _send_with(
        self, utterance: Utterance, own_files: Sequence[Attachment], data: Any, *, may_be_said: bool
    ) -> None:
        extras = utterance.extras = self._extras
        self._extras = Extras()
        attachments = [*own_files, *extras.files]
        self._store(attachments)
        reply = self._reply_for(utterance)
        reply.sources = distinct([*(reply.sources or ()), *extras.sources]) or None
        reply.files = [attachment.file for attachment in attachments] or None
        reply.data = data
        utterance.reply_id = reply.reply_id
        self._reply_count += 1
        if not self._is_resumed:
            self._outlet.send(reply)
        elif may_be_said and not utterance.by_model and not attachments:
            self._outlet.decide(partial(recall.say_unless_said, reply))
        else:
            self._outlet.decide(partial(recall.say, reply))

    def _reply_for(self, utterance: Utterance) -> ev.Reply:
        text = self._shown_text(utterance)
        return ev.Reply(
            run_id=self._outlet.run_id,
            reply_id=utterance.step_id or fresh_id(),
            step_id=utterance.step_id,
            text=None if text == utterance.streamed else text,
            sources=distinct(cited_in(blocks_of(utterance.message), text)) or None,
        )

    def _shown_text(self, utterance: Utterance) -> str:
        text = utterance.text
        is_models = utterance.by_model or any(
            known.by_model and text in known.text for known in self._recent
        )
        return text if is_models else self._failures.scrub(text)

    def _warn_of_ending(self, utterance: Utterance) -> None:
        code = None if utterance.has_warned else ending_of(utterance.message)
        if code:
            utterance.has_warned = True
            self._outlet.send(self._warning(code, utterance.step_id))

    def _warning(self, code: str, step_id: str | None = None) -> ev.RunWarning:
        message = WARNINGS[code]
        return ev.RunWarning(
            run_id=self._outlet.run_id, step_id=step_id, code=code, message=message
        )

    # Taking back.

    def latest_in_a_list(self, text: str) -> Utterance | None:
        return next((u for u in reversed(self._recent) if u.is_in_a_list and u.text == text), None)

    def withdraw_recalled(self, text: str, replacement: str | None) -> None:
        """For text from before a pause. If that was shown, its replacement may be too."""
        if self._is_resumed:
            self._outlet.decide(partial(recall.withdraw, self._outlet.run_id, text, replacement))

    def withdraw(self, utterance: Utterance) -> None:
        if utterance.is_withdrawn:
            return
        utterance.is_withdrawn = True
        if self._by_id.get(utterance.message.id or "") is utterance:
            del self._by_id[utterance.message.id or ""]
        if utterance in self._recent:
            self._recent.remove(utterance)
        if utterance.reply_id:
            self._reply_count -= 1
        if utterance.extras:  # They belong to whatever is said in its place.
            self.add_sources(utterance.extras.sources)
            self._extras.files[:0] = utterance.extras.files
        if utterance.step_id or utterance.reply_id:
            self._outlet.withdraw(
                ev.Withdrawn(
                    run_id=self._outlet.run_id,
                    step_id=utterance.step_id,
                    reply_id=utterance.reply_id,
                )
            )

    def drop_extras(self) -> None:
        self._extras = Extras()

    # The run's end.

    def set_result(self, answer: AIMessage | str | None, data: Any = None) -> None:
        """What the latest top-level call returned to its caller."""
        if isinstance(answer, AIMessage) and answer.id in self._by_id:
            self._result = self.utterance_for(answer, is_muted=False), data
        elif answer is not None:
            message = AIMessage(answer) if isinstance(answer, str) else answer
            text = spoken_text(message)
            said = (u for u in reversed(self._recent) if u.reply_id and u.text == text)
            known = next(said, None) or self._copied_by(text)
            if known and not known.reply_id and not _is_rendering_of(text, known):
                known.text = text  # It may be only the final answer in a ReAct agent's output.
            self._result = known or Utterance(message, text, is_hidden=False), data
        else:
            self._result = None, data

    def conclude(self, *, owes_a_reply: bool) -> str | None:
        """The run has completed. Returns its answer, which is always one of its replies."""
        result, data = self._result
        # It may be said under another identity, as when a subgraph's messages have no ids.
        if result and not result.reply_id and (result.by_model or not self.has_said(result.text)):
            # A provider's own structured output is the same data as text, which was hidden.
            self._send(result, may_be_said=True, data=data if result.is_hidden else None)
        if data is not None and not (result and result.text.strip()):
            self._send(_blank(), may_be_said=False, data=data)
        self.flush_files()
        latest = self._latest_by_model
        if latest and not latest.text.strip():
            self._warn_of_ending(latest)
        if owes_a_reply and not self._reply_count and not (latest and latest.has_warned):
            self._outlet.decide(partial(recall.warn_if_blank, self._warning("no_reply")))
        return (self._shown_text(result) or None) if result else None

    def flush_files(self) -> None:
        """No reply is left to carry them."""
        if self._extras.files:
            self._send_with(_blank(), (), None, may_be_said=False)

    def shown(self) -> recall.ShownBefore:
        texts = {
            digest(known.text): recall.ShownText(known.step_id, known.reply_id)
            for known in self._recent
            if known.reply_id or (known.text and not known.is_hidden)
        }
        return recall.ShownBefore(texts=texts, sources=self._extras.sources)


def _blank() -> Utterance:
    return Utterance(AIMessage(""), "", is_hidden=False)


def _is_copy(text: str, known: Utterance) -> bool:
    same = (known.text.strip(), known.streamed.strip())
    return text.strip() in same or _is_rendering_of(text, known)


def _is_rendering_of(text: str, known: Utterance) -> bool:
    """An output parser joins a message's text blocks with nothing between them."""
    return not isinstance(known.message.content, str) and text == text_of(known.message.content)
