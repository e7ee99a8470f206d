"""The store contract as a test suite. It needs pytest and Hypothesis.

class TestMyStore(StoreContract):
    @pytest.fixture
    def store(self):
        return MyStore(...)  # An empty one.
"""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import pytest
from hypothesis import HealthCheck, settings, stateful
from hypothesis import strategies as st

from thinkwire.ids import fresh_id
from thinkwire.stores.contract import Blob, Connection, OnChange, Page, Read, Record, Store, Write

_counter = itertools.count(1)
_text = st.text(st.characters(codec="utf-8", min_codepoint=32), min_size=1).map(str.encode)


def _record(state: bytes = b"{}", **fields: Any) -> Record:
    number = next(_counter)
    return Record(epoch="e1", version=f"v{number}", state=state, touched=10**15 + number, **fields)


def _create(
    store: Connection, channel: str, entries: Sequence[bytes] = (), **fields: Any
) -> Record:
    record = _record(**fields)
    blob = Blob("b", b"\0\xff")
    write = Write(
        channel=channel, expect="", entries=entries, record=record, marks=["m"], blob=blob
    )
    assert list(store.write([write])) == [len(entries)]
    return record


def _read(store: Connection, channel: str, after: int = 0, max_bytes: int = 2**24) -> Page:
    [page] = store.read([Read(channel, after, max_bytes, watch=True, marks=("m", "z"))])
    assert isinstance(page, Page), page
    return page


def _erase(store: Connection, channel: str) -> None:
    assert list(store.write([Write(channel=channel, expect=None, erase=True)])) == [0]


def _connect(store: Store, on_change: OnChange = lambda _: None) -> closing[Connection]:
    return closing(store.connect(fresh_id(), on_change))


def _eventually(check: Callable[[], object]) -> None:
    deadline = time.monotonic() + 10
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class StoreContract:
    @pytest.fixture
    def one(self, store: Store) -> Iterator[Connection]:
        with _connect(store) as connection:
            yield connection

    def test_reading_creates_nothing(self, one: Connection) -> None:
        page = _read(one, "c")
        assert page == Page(now=page.now) and abs(page.now - time.time()) < 60
        assert not one.channels(None, None, 9)

    def test_a_batch_is_judged_write_by_write(self, one: Connection) -> None:
        versions = {name: _create(one, name, [b"1"]).version for name in "abc"} | {"b": "stale"}
        writes = [Write(channel=c, expect=v, entries=[b"2", b"3"]) for c, v in versions.items()]
        assert list(one.write(writes)) == [3, None, 3]
        pages = one.read([Read(name, 1, 99) for name in "abzc"])
        assert [len(page.entries) for page in pages if isinstance(page, Page)] == [2, 0, 0, 2]

    def test_each_write_of_a_batch_keeps_its_own_blob(self, one: Connection) -> None:
        data = {"a": bytes(range(256)) * 1024, "b": b"", "c": b"\0c"}
        one.write(
            [Write(channel=c, expect="", record=_record(), blob=Blob("x", data[c])) for c in data]
        )
        assert {channel: one.blob(channel, "x") for channel in data} == data

    def test_pages_are_bounded_and_add_up_to_the_log(self, one: Connection) -> None:
        entries = [b"%d" % n for n in range(3000)] + [b"x" * 2**21, b"last"]
        _create(one, "c", entries)
        found: list[bytes] = []
        while page := _read(one, "c", len(found), 4000).entries:
            assert sum(map(len, page[:-1])) < 4000
            found += page
        assert found == entries

    def test_writers_that_race_each_win_a_version_once(self, store: Store, one: Connection) -> None:
        def count_up(_: int) -> None:
            with _connect(store) as mine:
                while (page := _read(mine, "c", max_bytes=0)).head < 100:
                    entry = b"%d" % page.head
                    mine.write(
                        [Write(channel="c", expect=page.version, entries=[entry], record=_record())]
                    )

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(count_up, range(4)))
        assert list(_read(one, "c").entries) == [b"%d" % n for n in range(100)]

    def test_a_watcher_is_told_of_others_writes_and_deletes(
        self, store: Store, one: Connection
    ) -> None:
        told: list[str | None] = []
        with _connect(store, told.append) as watcher:
            time.sleep(0.3)  # A new connection may report that anything has changed.
            changes: list[Callable[[], object]] = [
                lambda: _create(one, "c"),
                lambda: _erase(one, "c"),
            ]
            for change in changes:
                _read(watcher, "c")
                told.clear()
                change()
                _eventually(lambda: told)
                assert told[0] in ("c", None)

    def test_a_channel_goes_when_its_last_record_says(self, one: Connection) -> None:
        _create(one, "u/gone", [b"1"], keep=0.5)
        reprieved = _create(one, "u/kept", [b"1"], keep=0.5)
        one.write([Write(channel="u/kept", expect=reprieved.version, record=_record())])
        _eventually(lambda: not _read(one, "u/gone").epoch)
        time.sleep(0.1)
        assert list(_read(one, "u/kept").entries) == [b"1"] and _read(one, "u/kept").marks
        assert [listing.channel for listing in one.channels("u", None, 9)] == ["u/kept"]
        assert not _read(one, "u/gone").marks
        assert (one.blob("u/gone", "b"), one.blob("u/kept", "b")) == (None, b"\0\xff")
        _create(one, "u/gone", [b"new"])

    def test_it_behaves_like_a_simple_model(self, store: Store, one: Connection) -> None:
        with _connect(store) as other:
            options = settings(
                max_examples=25,
                derandomize=True,
                deadline=None,
                database=None,
                suppress_health_check=list(HealthCheck),
            )
            run: Any = stateful.run_state_machine_as_test
            run(lambda: _Model([one, other]), settings=options)


class _Model(stateful.RuleBasedStateMachine):
    names = st.sampled_from(["a", "A", "u/a", "u/b", "u%2F/a"])
    sides = st.integers(0, 1)

    def __init__(self, connections: list[Connection]) -> None:
        super().__init__()
        self.connections = connections
        self.records: dict[str, Record] = {}
        self.logs: dict[str, list[bytes]] = {}
        self.marks: set[tuple[str, str]] = set()
        self.blobs: dict[tuple[str, str], bytes] = {}

    def teardown(self) -> None:
        for name in self.records:
            _erase(self.connections[0], name)

    @stateful.rule(
        side=sides,
        name=names,
        entries=st.lists(_text, max_size=4),
        state=st.none() | _text,
        expect=st.sampled_from([None, None, None, "", "stale"]),
        marks=st.lists(st.sampled_from("mn"), max_size=2),
        blob=st.none() | st.builds(Blob, st.sampled_from("bc"), st.binary()),
        drop_blobs=st.lists(st.sampled_from("bc"), max_size=1),
    )
    def write(
        self, side: int, name: str, state: bytes | None, expect: str | None, **fields: Any
    ) -> None:
        version = self.records[name].version if name in self.records else ""
        record = _record(state or b"{}") if state or not version or expect == "" else None
        expected = version if expect is None else expect
        write = Write(channel=name, expect=expected, record=record, **fields)
        [head] = self.connections[side].write([write])
        if expected != version:
            assert head is None
            return
        self.records[name] = record or self.records[name]
        self.logs[name] = [*self.logs.get(name, []), *write.entries]
        self.marks |= {(name, mark) for mark in write.marks}
        for dropped in write.drop_blobs:
            self.blobs.pop((name, dropped), None)
        if write.blob:
            self.blobs[name, write.blob.name] = write.blob.data
        assert head == len(self.logs[name])

    @stateful.rule(side=sides, name=names, after=st.integers(0, 9))
    def read(self, side: int, name: str, after: int) -> None:
        page = _read(self.connections[side], name, after)
        log = self.logs.get(name, [])
        assert (page.first, page.head, list(page.entries)) == (1, len(log), log[after:])
        record = self.records.get(name) or Record(epoch="", version="", state=b"", touched=0)
        assert (page.epoch, page.version, page.state) == (
            record.epoch,
            record.version,
            record.state,
        )
        assert page.touched == record.touched
        assert set(page.marks) == ({"m"} if (name, "m") in self.marks else set())
        for blob in "bc":
            assert self.connections[side].blob(name, blob) == self.blobs.get((name, blob))

    @stateful.rule(side=sides, name=names, expect=st.sampled_from([None, "current", "stale"]))
    def erase(self, side: int, name: str, expect: str | None) -> None:
        if expect == "current":
            expect = self.records[name].version if name in self.records else ""
        [head] = self.connections[side].write([Write(channel=name, expect=expect, erase=True)])
        assert head == (None if expect == "stale" else 0)
        if head is None:
            return
        self.records.pop(name, None)
        self.logs.pop(name, None)
        self.marks = {mark for mark in self.marks if mark[0] != name}
        self.blobs = {key: data for key, data in self.blobs.items() if key[0] != name}

    @stateful.rule(side=sides, folder=st.sampled_from([None, "u"]))
    def list_one_by_one(self, side: int, folder: str | None) -> None:
        names = [name for name in self.records if not folder or name.startswith("u/")]
        before = None
        for name in sorted(names, key=lambda name: self.records[name].touched, reverse=True):
            [listing] = self.connections[side].channels(folder, before, 1)
            assert (listing.channel, listing.state) == (name, self.records[name].state)
            assert listing.head == len(self.logs[name])
            before = listing.touched
        assert not self.connections[side].channels(folder, before, 1)
