"""The leases on one channel: those of this process's runs, and those whose worker has died."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future

from thinkwire.log.edits import Draft, Owner
from thinkwire.log.leases import Leases, StoreClock
from thinkwire.log.state import State


class LeaseKeeper:
    def __init__(self, leases: Leases) -> None:
        self._leases = leases
        self._owners: dict[str, Owner] = {}
        self._closing: Future[None] | None = None

    @property
    def has_owners(self) -> bool:
        return bool(self._owners)

    @property
    def is_closing_lost_runs(self) -> bool:
        return self._closing is not None

    def tell_owners(self, state: State, clock: StoreClock, new: Iterable[Owner]) -> None:
        """One whose lease is gone is told so once, and forgotten."""
        for owner in new:
            self._owners[owner.id] = owner
        for owner in list(self._owners.values()):
            if owner.lease_in(state) is None:
                del self._owners[owner.id]
            owner.on_state(state, clock)

    def forget_owners(self) -> None:
        self._owners = {}

    def needs_renewal(self, state: State, clock: StoreClock) -> bool:
        return any(
            run_id in self._owners and self._leases.needs_renewal(lease, clock)
            for run_id, lease in state.runs.items()
        )

    def renew(self, draft: Draft) -> None:
        for run_id in self._owners:
            draft.state.runs[run_id].until = draft.lease_end

    def lapsed_runs(self, state: State, clock: StoreClock) -> list[str]:
        if len(state.runs) == len(self._owners):
            return []
        lapsed = self._leases.lapsed(state, clock.earliest())
        return [run_id for run_id in lapsed if run_id not in self._owners]

    def close_lost_runs(
        self, state: State, clock: StoreClock, close: Callable[[Sequence[str]], Future[None]]
    ) -> BaseException | None:
        """Begin to, or see how that is going. Returns the error with which it has failed."""
        if self._closing is None and (lapsed := self.lapsed_runs(state, clock)):
            self._closing = close(lapsed)
        if not (self._closing and self._closing.done()):
            return None
        error = self._closing.exception()
        self._closing = None
        return error
