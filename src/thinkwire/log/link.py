"""One connection to the store, and the thread that works on it."""

import logging
import threading
import time
from abc import ABC, abstractmethod

from thinkwire import metrics
from thinkwire.errors import StoreUnavailable
from thinkwire.log import forks, timers
from thinkwire.stores.contract import Connection, Store

logger = logging.getLogger("thinkwire")

IDLE_SECONDS = 20
RETRY_SECONDS = 0.25


class Link(ABC):
    """Works off a queue in rounds, each one batch of calls. Safe from any thread.

    A blocking store is called on the link's own thread. Any other is called by whoever has just
    queued something, which spares each event two thread switches.
    """

    def __init__(self, name: str, store: Store, hub_id: str, *, stays_open: bool) -> None:
        self._name = name
        self._store = store
        self._hub_id = hub_id
        self._stays_open = stays_open
        self._is_down = False
        self._connection: Connection | None = None
        self._round_lock = threading.Lock()
        self._thread_lock = threading.RLock()
        self._wake_thread: threading.Event | None = None
        forks.guard(self)

    @abstractmethod
    def _has_work(self) -> bool: ...

    @abstractmethod
    def _is_in_use(self) -> bool:
        """Whether anything here needs to hear of changes, or has yet to be written."""

    @abstractmethod
    def _run_round(self, connection: Connection) -> None:
        """Raises only if the store is out of reach, and then leaves the work queued."""

    @abstractmethod
    def _refresh(self, key: str | None) -> None:
        """Queue a read of a channel that may have changed, or with `None`, of all of them."""

    @abstractmethod
    def _on_outage(self, error: StoreUnavailable) -> None:
        """Fail the work that somebody is waiting for."""

    @abstractmethod
    def _on_recovery(self) -> None: ...

    def start(self) -> None:
        """Start on what is queued. Never waits, for I/O or for another thread."""
        if self._store.blocking:
            if self._has_work():
                wake = self._wake_thread or self._start_thread()
                if not wake.is_set():
                    wake.set()
            return
        # A thread that is in a round already will see our work when it checks again.
        while self._has_work() and self._round_lock.acquire(blocking=False):
            try:
                if not self._try_round():
                    return
            finally:
                self._round_lock.release()

    def close(self) -> None:
        """Finish what is queued and let go of the store. Later use opens it again."""
        with self._round_lock:
            while self._has_work() and self._try_round():
                pass
            self._disconnect()
            wake = self._wake_thread
            self._wake_thread = None
        if wake:
            wake.set()

    def _start_thread(self) -> threading.Event:
        with self._thread_lock:
            wake = self._wake_thread
            if wake is None:
                wake = self._wake_thread = threading.Event()
                name = f"thinkwire-{self._name}"
                threading.Thread(target=self._serve, args=[wake], name=name, daemon=True).start()
            return wake

    def _serve(self, wake: threading.Event) -> None:
        while self._wake_thread is wake:
            was_woken = wake.wait(IDLE_SECONDS)
            if not (was_woken or self._stays_open or self._is_in_use()):
                # Close when idle, so that a hub nobody closes doesn't keep its threads.
                self.close()
                if self._has_work():
                    self.start()
                return
            wake.clear()
            while self._has_work():
                with self._round_lock:
                    # A closing may have held the lock, done the work and dismissed this thread.
                    succeeded = not self._has_work() or self._try_round()
                    if self._wake_thread is None:
                        self._disconnect()
                if not succeeded:
                    if self._wake_thread is not wake:
                        return
                    time.sleep(RETRY_SECONDS)

    def _try_round(self) -> bool:
        failure = self._round()
        # A connection that idled may have been cut, so only a second failure is an outage.
        if failure and not self._is_down:
            failure = self._round()
            if failure:
                logger.error("The store failed for %s.", self._name, exc_info=failure)
        elif self._is_down and not failure:
            logger.warning("The store is back for %s.", self._name)
        self._is_down = failure is not None
        if failure:
            self._on_outage(StoreUnavailable(f"The store is unavailable: {failure}"))
        return failure is None

    def _round(self) -> Exception | None:
        began = time.monotonic()
        try:
            self._run_round(self._connection or self._connect())
        except Exception as failure:
            self._disconnect()
            return failure
        finally:
            if self._store.blocking:
                metrics.store_duration.record(time.monotonic() - began, {"operation": self._name})
        return None

    def _connect(self) -> Connection:
        self._connection = self._store.connect(self._hub_id, self._on_change)
        if self._is_down:
            self._on_recovery()
        self._refresh(None)  # What changed while we had no connection went unreported.
        return self._connection

    def _disconnect(self) -> None:
        connection = self._connection
        self._connection = None
        if connection:
            try:
                connection.close()
            except Exception:
                logger.debug("Closing the store's connection failed.", exc_info=True)

    def _on_change(self, key: str | None) -> None:
        self._refresh(key)
        if not self._has_work():
            return
        if not self._store.blocking:
            timers.call_later(0, self.start)  # We are inside another connection's write.
        elif self._wake_thread:
            self.start()

    def before_fork(self) -> None:
        # SQLite's locks and any socket are unsafe to carry into a child.
        self._round_lock.acquire()
        self._disconnect()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._wake_thread = None
            self._thread_lock = threading.RLock()
        self._round_lock.release()
        if not in_child:
            self._refresh(None)
            if self._has_work():
                timers.call_later(0, self.start)
