"""A loopback relay that makes a real server look far away, slow, or mute.

python -m tests.support.network PORT TARGET_PORT SECONDS
"""

import asyncio
import socket
import sys
import threading
import time
from contextlib import suppress

FAR = 0.005
"""Seconds for a round trip to a store that is healthy, but on another host."""


class Relay:
    def __init__(self, target_port, *, round_trip=0.0, bytes_per_second=None, port=0):
        self.round_trip = round_trip
        self.bytes_per_second = bytes_per_second
        """Towards the server, shared by all connections."""
        self.mute_after = None
        """Once a request holds these bytes, every reply is dropped until `unmute`."""
        self.is_muted = False
        self._target_port = target_port
        self._free_at = 0.0
        self._listener = socket.create_server(("127.0.0.1", port))
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}"
        self._closed = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self.serve()))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._thread.join()

    def unmute(self):
        self.is_muted = False

    async def serve(self):
        connections = set()

        def accept(reader, writer):
            connections.add(asyncio.create_task(self._connect(reader, writer)))

        async with await asyncio.start_server(accept, sock=self._listener) as server:
            while not self._closed.is_set():
                await asyncio.sleep(0.02)
            # First, or a client that reconnects at once would keep the server open.
            server.close()
            server.abort_clients()
            for connection in connections:
                connection.cancel()
            await asyncio.gather(*connections, return_exceptions=True)

    async def _connect(self, near_reader, near_writer):
        writers = [near_writer]
        try:
            with suppress(OSError):
                far_reader, far_writer = await asyncio.open_connection(
                    "127.0.0.1", self._target_port
                )
                writers.append(far_writer)
                await asyncio.gather(
                    self._carry(near_reader, far_writer, self._on_request),
                    self._carry(far_reader, near_writer, self._on_reply),
                )
        finally:
            for writer in writers:
                writer.transport.abort()

    async def _carry(self, reader, writer, inspect):
        in_flight = asyncio.Queue()

        async def deliver():
            while piece := await in_flight.get():
                due, data = piece
                await asyncio.sleep(due - time.monotonic())
                if not writer.is_closing():
                    writer.write(data)
            writer.close()

        async with asyncio.TaskGroup() as group:
            group.create_task(deliver())
            with suppress(OSError):
                while data := await reader.read(2**16):
                    if await inspect(data):
                        in_flight.put_nowait((time.monotonic() + self.round_trip / 2, data))
            in_flight.put_nowait(None)

    async def _on_request(self, data):
        if self.mute_after and self.mute_after in data:
            self.mute_after = None
            self.is_muted = True
        if self.bytes_per_second:
            self._free_at = max(self._free_at, time.monotonic()) + len(data) / self.bytes_per_second
            await asyncio.sleep(self._free_at - time.monotonic())
        return True

    async def _on_reply(self, data):
        return not self.is_muted


if __name__ == "__main__":
    port, target_port, round_trip = sys.argv[1:]
    asyncio.run(Relay(int(target_port), round_trip=float(round_trip), port=int(port)).serve())
