"""One channel as this process writes it. No I/O: the flusher makes the calls that it asks for.

In each round the flusher calls `next_read` and `on_page`, `next_write` and `on_written`, and
last `end_round`.
"""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from typing import Protocol

from thinkwire.errors import ChannelDamaged, StoreUnavailable
from thinkwire.log import timers
from thinkwire.log.batches import Batch
from thinkwire.log.doubts import Doubt
from thinkwire.log.edits import (
    Append,
    Edit,
    EditKind,
    Operation,
    Plan,
    announce_lost_writes,
)
from thinkwire.log.feed import Feed
from thinkwire.log.keeper import LeaseKeeper
from thinkwire.log.leases import Leases, Moment, StoreClock
from thinkwire.log.link import RETRY_SECONDS
from thinkwire.log.outbox import Outbox
from thinkwire.log.records import Retention, Stored
from thinkwire.log.state import EMPTY_DOCUMENT, decode_state
from thinkwire.stores.contract import WATCH_SECONDS, Failure, Page, Read, Write

logger = logging.getLogger("thinkwire")

_REQUESTS = (EditKind.REQUEST, EditKind.ERASURE)
_SUSPECT_AFTER = 2
"""Lost replies in a row. One is just how an outage begins."""
_LONGEST_BACK_OFF = 30
_NEVER_READ = StoreClock(time.time(), Moment.now(), Moment.now())


class Surroundings(Protocol):
    leases: Leases
    retention: Retention

    def wake(self, replica: Replica) -> None:
        """Give the replica another round."""

    def refresh_feed(self, key: str) -> None: ...

    def on_stored(self, key: str, batch: Batch, *, is_edit: bool) -> None: ...

    def close_lost_runs(self, key: str, run_ids: Sequence[str]) -> Future[None]: ...


class Replica:
    def __init__(self, feed: Feed, surroundings: Surroundings) -> None:
        self.key = feed.key
        self.feed = feed
        self._surroundings = surroundings
        self._outbox = Outbox()
        self._keeper = LeaseKeeper(surroundings.leases)
        self._stored = Stored()
        self._clock = _NEVER_READ
        self._is_stale = True
        self._is_in_round = False
        self._must_check_leases = False
        self._sent: tuple[Plan, Write, float] | None = None
        self._doubt: Doubt | None = None
        self._failure: Failure | None = None
        """Why the latest write or read did not go through."""
        self._lost_replies = 0
        self._retry_at = 0.0

    # For any thread.

    def add(self, operation: Operation) -> None:
        self._outbox.add(operation)

    def mark_stale(self) -> None:
        self._is_stale = True

    @property
    def is_stuck(self) -> bool:
        return self._failure is not None

    @property
    def has_unwritten(self) -> bool:
        return bool(self._outbox or self._is_in_round or self._doubt)

    @property
    def has_owners(self) -> bool:
        return self._keeper.has_owners

    def is_due(self) -> bool:
        """Whether to read again: for a lease, or in case the report of a change was lost."""
        return self.has_owners and (
            self._needs_renewal()
            or bool(self._keeper.lapsed_runs(self._stored.state, self._clock))
            or self._clock.asked.elapsed() > WATCH_SECONDS / 3
        )

    # For the flusher.

    @property
    def is_suspect(self) -> bool:
        """Whether it may be this channel's own write that breaks the connection."""
        return self._lost_replies >= _SUSPECT_AFTER and not self._doubt

    def next_read(self) -> Read | None:
        self._is_in_round = True
        if self._outbox.admit():
            self._is_stale = True
            if self._outbox.has(EditKind.ERASURE) or not self.is_suspect:
                self._retry_at = 0
        if self._doubt:
            return self._doubt.next_read(self.key)
        if not self._is_stale:
            return None
        self._is_stale = False
        return Read(self.key, watch=self.has_owners or self._outbox.begins_a_run())

    def on_page(self, page: Page | Failure, asked: Moment) -> None:
        if not isinstance(page, Page):
            self.on_failure(page)
            return
        stored = self._stored
        has_landed = self._doubt.has_landed(page) if self._doubt else False
        if has_landed is None:
            return
        state = stored.state if page.version == stored.version else decode_state(page.state)
        self._clock = StoreClock(page.now, asked, Moment.now())
        self._must_check_leases = True
        if isinstance(self._failure, ChannelDamaged) and not self._outbox.has(EditKind.ERASURE):
            self._failure = None
        if page.epoch == stored.epoch and page.head < stored.head:
            self._on_lost_writes()
        self._stored = Stored(
            page.epoch, page.version, page.head, page.state or EMPTY_DOCUMENT, state
        )
        if doubt := self._doubt:
            if has_landed:
                landed = Batch(page.epoch, doubt.head, doubt.plan.entries)
                self._surroundings.on_stored(self.key, landed, is_edit=True)
            self._end_doubt(doubt.plan, has_landed=has_landed)
        else:
            self._tell_owners()

    def next_write(self, room: int) -> Write | None:
        """A write of about `room` bytes at most. With no room, it only renews leases."""
        stored = self._stored
        plan = Plan(stored.epoch, stored.head, stored.document, stored.state)
        write: Write | None
        if self._doubt:
            if self._doubt.next_read(self.key):
                return None
            plan.is_edited = True
            write = self._write_for(plan)
        elif isinstance(self._failure, ChannelDamaged):
            write = self._erasure_of_damage()
        elif self._clock is _NEVER_READ or (room <= 0 and not self._needs_renewal()):
            return None
        else:
            self._fill(plan, 0 if self._is_backing_off() else room)
            write = self._write_for(plan)
            if write is None:
                self._note_progress(plan)
                plan.tell_outcomes()
        self._sent = (plan, write, time.monotonic()) if write else None
        return write

    def on_written(self, head: int | Failure | None) -> None:
        assert self._sent
        plan, write, _ = self._sent
        if isinstance(head, int) and not self._doubt:
            self._commit(plan, write, head)
        else:
            self._outbox.put_back(plan.operations)
            self._is_stale = True
        self._sent = None
        if isinstance(head, Exception):
            if not plan.takes_room:
                self._surroundings.leases.excuse_lapses()
            self.on_failure(head)
            if plan.takes_room:
                self._surroundings.wake(self)  # A full store may still take a renewal.
        elif self._doubt:
            self._doubt.on_shut_out()

    def end_round(self) -> bool:
        """Returns whether it needs another at once."""
        self._is_in_round = False
        if not (self._outbox or self._doubt or self._is_stale):
            self._must_check_leases = False
            return False
        if self._is_backing_off():
            return False
        if self._doubt or (self._is_stale and self.has_owners):
            return True
        if self._keeper.is_closing_lost_runs:
            return self._outbox.has_other_than_requests()
        return bool(self._outbox)

    def on_connection_lost(self) -> None:
        self._is_in_round = False
        self._is_stale = True
        if self._sent and not self._doubt and self._sent[1].expect is not None:
            plan, _, sent_at = self._sent
            self._doubt = Doubt(plan, self._stored.head, sent_at)
            self._lost_replies += 1
        self._sent = None

    def on_outage(self, error: StoreUnavailable) -> None:
        """Requests fail. Events and other edits wait."""
        self._outbox.admit()
        self._fail_requests(error)

    def _fail_requests(self, error: StoreUnavailable) -> None:
        self._failure = error
        self._outbox.fail(_REQUESTS, error)
        if self._doubt:
            self._doubt.on_failure(error)

    def on_failure(self, failure: Failure) -> None:
        """The store works, but not for this channel."""
        if type(failure) is not type(self._failure):
            logger.error("Channel %r can't be written. %s", self.key, failure)
        self._is_stale = True
        if isinstance(failure, StoreUnavailable):
            # Not one that came meanwhile, such as a delete, which may fare better.
            self._fail_requests(failure)
            self._back_off(RETRY_SECONDS)
            return
        self._failure = failure
        if self._doubt:
            self._outbox.put_back(self._doubt.plan.operations)
            self._doubt = None
        self._stored = Stored()
        self._tell_owners()  # Their leases can't be renewed, so their turns stop.
        self._outbox.drop_appends()
        self._outbox.fail((EditKind.QUEUED, EditKind.REQUEST), failure)

    def forget_after_fork(self) -> None:
        """What the parent process has queued is the parent's to write."""
        self._outbox = Outbox()
        self._keeper.forget_owners()
        self._doubt = None

    # Planning a write.

    def _fill(self, plan: Plan, room: int) -> None:
        keeper = self._keeper
        holds_requests = False
        # Both a lease that is due and a request cause a read, so plain events skip this.
        if self._must_check_leases or keeper.is_closing_lost_runs:
            if self._needs_renewal():
                plan.apply(keeper.renew, *self._times())
            error = keeper.close_lost_runs(self._stored.state, self._clock, self._close)
            if isinstance(error, Exception):
                self._outbox.fail([EditKind.REQUEST], error)
            # A request must not find the channel busy with a run that died.
            holds_requests = keeper.is_closing_lost_runs
        held: list[Operation] = []
        room += plan.size
        while plan.size < room and (operation := self._outbox.take()):
            if isinstance(operation, Append):
                plan.add_append(operation)
            elif holds_requests and operation.kind is EditKind.REQUEST:
                held.append(operation)
            else:
                plan.add_edit(operation, *self._times())
                if plan.is_complete:
                    break
        if held:
            self._outbox.put_back(held)

    def _times(self) -> tuple[float, float]:
        now = self._clock.earliest()
        return now, now + self._surroundings.leases.term

    def _write_for(self, plan: Plan) -> Write | None:
        version = self._stored.version
        if plan.erases_channel:
            return Write(channel=self.key, expect=version, erase=True)
        if not (plan.entries or plan.is_edited):
            return None
        record = None
        if plan.is_edited:
            retention = self._surroundings.retention
            record = retention.record(plan.epoch, plan.head, plan.document, plan.state)
        is_deleting = plan.state.deleting_until and plan.state.deleting_until > self._times()[0]
        return Write(
            channel=self.key,
            expect=version,
            entries=plan.entries,
            record=record,
            marks=plan.marks,
            blob=plan.blob,
            drop_blobs=plan.dropped_blobs,
            even_if_full=bool(
                is_deleting or not plan.takes_room or self._outbox.has(EditKind.ERASURE)
            ),
        )

    def _erasure_of_damage(self) -> Write | None:
        if not self._outbox.has(EditKind.ERASURE):
            return None
        return Write(channel=self.key, expect=None, erase=True)

    def _needs_renewal(self) -> bool:
        return self._keeper.needs_renewal(self._stored.state, self._clock)

    def _close(self, lost_runs: Sequence[str]) -> Future[None]:
        closing = self._surroundings.close_lost_runs(self.key, lost_runs)
        closing.add_done_callback(lambda _: self._surroundings.wake(self))
        return closing

    # What came of it.

    def _commit(self, plan: Plan, write: Write, head: int) -> None:
        stored = self._stored
        record = write.record
        self._note_progress(plan)
        if write.erase:
            self._failure = None
            self._stored = Stored()
            self._is_stale = True
        elif record:
            self._stored = Stored(record.epoch, record.version, head, record.state, plan.state)
        else:
            stored.head = head
        if not write.erase and head < plan.head:
            self._on_lost_writes()
        batch = Batch(self._stored.epoch, head, write.entries, self._stored.is_idle)
        self.feed.on_written(batch)
        self._surroundings.on_stored(self.key, batch, is_edit=plan.is_edited)
        if write.erase:
            self._surroundings.refresh_feed(self.key)  # The store may have dropped our watch too.
        if record or write.erase:
            self.feed.note_orphans(self._stored.state)
            self._tell_owners(plan)
        plan.tell_outcomes()

    def _note_progress(self, plan: Plan) -> None:
        # A renewal that goes through says nothing about the write that is being held back.
        if plan.operations or not self._outbox:
            self._failure = None
            self._lost_replies = 0

    def _end_doubt(self, plan: Plan, *, has_landed: bool) -> None:
        self._doubt = None
        self._is_stale = True
        self._surroundings.refresh_feed(self.key)
        if has_landed:
            self._lost_replies = 0
            self._tell_owners(plan)
            plan.tell_outcomes()
            return
        self._tell_owners()
        given_up = [edit for edit in plan.operations if type(edit) is Edit and edit.is_given_up]
        for edit in given_up:
            plan.operations.remove(edit)
            edit.future.set_exception(StoreUnavailable("The request never reached the store."))
        self._outbox.put_back(plan.operations)
        if self._lost_replies > _SUSPECT_AFTER:  # It has failed alone too.
            self.on_outage(StoreUnavailable("The store keeps failing on this channel's write."))
            self._back_off(min(RETRY_SECONDS * 2 ** min(self._lost_replies, 9), _LONGEST_BACK_OFF))

    def _tell_owners(self, landed: Plan | None = None) -> None:
        new = landed.new_owners() if landed else ()
        self._keeper.tell_owners(self._stored.state, self._clock, new)

    def _on_lost_writes(self) -> None:
        announce = partial(announce_lost_writes, epoch=self._stored.epoch)
        self._outbox.put_back([Edit(announce, EditKind.QUEUED)])

    def _back_off(self, seconds: float) -> None:
        if not self._is_backing_off():
            self._retry_at = time.monotonic() + seconds
            timers.call_later(seconds, partial(self._surroundings.wake, self))

    def _is_backing_off(self) -> bool:
        return self._retry_at > 0 and time.monotonic() < self._retry_at
