"""Finding out whether a write whose reply was lost has landed.

First a new version shuts the write out, should it still be on its way. Then the log is searched
for its first entry. A write with no entries is safe to make twice, so it counts as not landed.
"""

import time

from thinkwire.errors import StoreUnavailable
from thinkwire.log.batches import PAGE_BYTES
from thinkwire.log.edits import Edit, Plan
from thinkwire.stores.contract import Page, Read

PATIENCE_SECONDS = 5
"""How long a request waits to learn its fate, before it is answered with an error."""


class Doubt:
    def __init__(self, plan: Plan, after: int, sent_at: float) -> None:
        self.plan = plan
        self.head = 0
        """Once it is known to have landed, the offset of its last entry."""
        self._searched_to = after
        self._sent_at = sent_at
        self._is_shut_out = False

    def on_shut_out(self) -> None:
        self._is_shut_out = True

    def next_read(self, key: str) -> Read | None:
        """`None` until the write has been shut out."""
        return Read(key, self._searched_to, PAGE_BYTES, watch=True) if self._is_shut_out else None

    def has_landed(self, page: Page) -> bool | None:
        """`None` if the search needs another page."""
        if not self.plan.entries or not page.entries:
            return False
        before_page = max(self._searched_to, page.first - 1)
        if self.plan.entries[0] in page.entries:
            place = page.entries.index(self.plan.entries[0])
            self.head = before_page + place + len(self.plan.entries)
            return True
        self._searched_to = before_page + len(page.entries)
        return None if self._searched_to < page.head else False

    def on_failure(self, error: StoreUnavailable) -> None:
        if time.monotonic() >= self._sent_at + PATIENCE_SECONDS:
            for edit in self.plan.operations:
                if type(edit) is Edit and edit.is_request:
                    edit.give_up(error)
