"""A channel's state document: what is live, open or paused there."""

from collections.abc import Iterator
from typing import Any

import msgspec

from thinkwire import events as ev
from thinkwire.capture.recall import ShownBefore
from thinkwire.errors import ChannelDamaged


class Place(ev.JsonObject):
    """A turn's place in the line for its channel."""

    message_id: str
    file_ids: list[str]
    is_announced: bool = False
    interrupts: bool = False


class Progress(ev.JsonObject):
    """What a turn has in memory only, as of its latest checkpoint."""

    spent: dict[str, int] = msgspec.field(default_factory=dict)
    """Against each guardrail that is set."""
    seconds: float = 0
    sources: list[ev.Source] = msgspec.field(default_factory=list)
    files: list[ev.File] = msgspec.field(default_factory=list)
    """These, like the sources, wait for the next reply."""


class Handover(ev.JsonObject):
    """What another worker needs to know to take a turn over."""

    mount: str
    agent: str
    """With `mount`, it tells the turn's app from others that share the store."""
    repeatable_tools: list[str] = msgspec.field(default_factory=list)
    has_hidden_effects: bool = False
    """A node that looks repeatable has done something that is not, and is not saved yet."""
    crashes: int = 0
    progress: Progress = msgspec.field(default_factory=Progress)

    def is_for(self, app: Handover | None) -> bool:
        return app is not None and (self.mount, self.agent) == (app.mount, app.agent)


class Lease(ShownBefore):
    """A run that is live on some worker, with what was shown before the pause that it resumes."""

    after: int
    """An offset before all of the run's events."""
    until: float
    turn: bool = False
    stop: bool = False
    """Somebody has asked the run's worker to stop it."""
    ended: bool = False
    """Its `run_end` is out, but its code has yet to return."""
    lost: bool = False
    """It lapsed. Its worker may write no more, and another is closing the run."""
    place: Place | None = None
    """Set while it is a turn that has yet to begin."""
    handover: Handover | None = None
    """Set if it can outlive its worker."""
    orphaned: ev.Interruption | None = None
    """Why it has no worker. It keeps its claim on the channel, and waits for one until `until`."""
    holder: str = ""
    """Tells a worker that has taken a queued turn over from the one that lost it."""


class StoredQuestion(ev.JsonObject):
    request: ev.ClarificationRequest
    offset: int = 0
    outcome: ev.Outcome | None = None
    answer: Any = None
    """Whole, for the agent. The event holds what is displayed."""
    interrupt_id: str | None = None
    batched: bool = False
    """Its interrupt takes one list of decisions for all of its questions."""
    text_only: bool = False
    dismissal_resumes: bool = True
    original_args: Any = None
    """An approval's arguments, if masking changed them."""
    is_breakpoint: bool = False
    refused_answer: Any = None
    """The request's `draft` before masking."""
    is_inherited: bool = False
    """A worker that has gone asked it, and the tool has yet to ask it again."""


class Pause(ShownBefore):
    run_id: str
    automatic: bool = False
    """The app's routes began the turn, so the last answer resumes it."""


class TurnStart(ev.JsonObject):
    run_id: str
    after: int


class ExpiryMarker(ev.JsonObject):
    """Says that a channel has a graph thread, to erase once the channel has expired."""

    channel: str
    tags: list[str]
    touched: int
    """When the channel was last known to be in use, in microseconds since 1970."""


class Upload(ev.JsonObject):
    channel: str
    size: int
    until: float


class State(ev.JsonObject):
    title: str | None = None
    is_renamed: bool = False
    outcomes: list[str] = msgspec.field(default_factory=list)
    """Each way in which a run has ended here, the latest last."""
    runs: dict[str, Lease] = msgspec.field(default_factory=dict)
    questions: dict[str, StoredQuestion] = msgspec.field(default_factory=dict)
    """Those that are open, or whose agent has yet to collect the answer."""
    pauses: dict[str, Pause] = msgspec.field(default_factory=dict)
    """By the digest of a graph's thread id, since a graph's thread has one pause at a time."""
    turn: TurnStart | None = None
    """Where the latest turn began, before any pause."""
    last_turn: str | None = None
    """The latest run of that turn."""
    deleting_until: float = 0
    intact_thread: str | None = None
    """Names the graph thread that the latest run left with a result for every tool call."""
    corrections: dict[str, str | None] = msgspec.field(default_factory=dict)
    """By id, messages that the thread holds with withdrawn text: their new text, or `None`."""
    pending_rewinds: list[str] = msgspec.field(default_factory=list)
    """Turns that have left the log. The thread has yet to go back to before the earliest."""
    unsaved_from: int | None = None
    """An offset before the turns that did not complete, of which the thread may lack a part."""
    unsent: dict[str, int] = msgspec.field(default_factory=dict)
    """By id, the files that no message uses yet, each with the most bytes that it may have."""
    uploads: dict[str, Upload] = msgspec.field(default_factory=dict)
    """Only in a user's ledger, which is a record that holds nothing else."""
    voided_to: int = 0
    """No entry after this offset is void."""
    thread_tags: list[str] | None = None
    """The tags of the graph threads that turns began here. `None` until a turn has looked."""
    expiry_marker: ExpiryMarker | None = None
    """Only in a record that holds nothing else, and so can outlive its channel."""

    def lease_of(self, run_id: str) -> Lease | None:
        """The run's lease, if its worker still holds it."""
        lease = self.runs.get(run_id)
        return None if lease is None or lease.lost or lease.orphaned else lease

    def is_writing(self, run_id: str) -> bool:
        lease = self.lease_of(run_id)
        return lease is not None and not (lease.ended or lease.place)

    @property
    def is_idle(self) -> bool:
        return all(
            lease.ended or lease.orphaned or (lease.place and self.pauses)
            for lease in self.runs.values()
        )

    def orphans(self) -> dict[str, Lease]:
        return {run_id: lease for run_id, lease in self.runs.items() if lease.orphaned}

    def places(self) -> dict[str, Place]:
        """The turns that wait, by run id, in the order that they will begin."""
        waiting = [(run_id, lease.place) for run_id, lease in self.runs.items() if lease.place]
        return dict(sorted(waiting, key=lambda item: item[1].is_announced))

    def questions_of(self, run_id: str) -> list[StoredQuestion]:
        return [q for q in self.questions.values() if q.request.run_id == run_id]


def with_outcome(outcomes: list[str], latest: str) -> list[str]:
    """A pause counts only while it is the latest."""
    return [*(outcome for outcome in outcomes if outcome not in (latest, "paused")), latest]


EMPTY_DOCUMENT = ev.encode(State())

_decode = msgspec.json.Decoder(State).decode


def decode_state(document: bytes) -> State:
    try:
        return _decode(document or EMPTY_DOCUMENT)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ChannelDamaged(f"The channel's state can't be read: {error}") from None


class EditableState:
    """A fresh copy of a state. The fields that a later release added survive its editing."""

    def __init__(self, document: bytes) -> None:
        self.state = decode_state(document)
        self._unknown: dict[int, tuple[object, dict[str, Any]]] = {}
        """By the id of the object that has them, which is held so that the id stays its own."""
        if ev.encode(self.state) != document:
            for part, fields in _parts(self.state, msgspec.json.decode(document)):
                unknown = {name: fields[name] for name in fields if not hasattr(part, name)}
                self._unknown[id(part)] = part, unknown

    def document(self) -> bytes:
        known = ev.encode(self.state)
        if not self._unknown:
            return known
        whole = msgspec.json.decode(known)
        for part, fields in _parts(self.state, whole):
            if id(part) in self._unknown:
                fields.update(self._unknown[id(part)][1])
        return ev.encode(whole)


def _parts(value: object, as_json: Any) -> Iterator[tuple[object, dict[str, Any]]]:
    """Each typed object inside a value, beside its JSON form."""
    if isinstance(value, msgspec.Struct):
        yield value, as_json
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        for key, item in value.items():
            if key in as_json:
                yield from _parts(item, as_json[key])
    elif isinstance(value, list):
        for item, item_as_json in zip(value, as_json, strict=True):
            yield from _parts(item, item_as_json)
