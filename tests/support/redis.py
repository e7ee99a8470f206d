"""Real Redis servers, and a relay that can lose a reply."""

import selectors
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import redis

from tests.support.servers import free_port, process, program


class RedisServer:
    def __init__(self, folder, *flags):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._command = [program("redis-server", "apt-get install redis-server")]
        self._command += ["--port", self.port, "--bind", "127.0.0.1", "--dir", folder, "--save", ""]
        self._command += flags
        self._running = ExitStack()

    def __enter__(self):
        self._running.enter_context(process(self._command, self.port, stdout=subprocess.DEVNULL))
        return self

    def __exit__(self, *_):
        self._running.close()

    start, kill = __enter__, __exit__

    def command(self, *words):
        with redis.Redis.from_url(self.url) as client:
            return client.execute_command(*words)

    def save_and_stop(self):
        with suppress(redis.ConnectionError):
            self.command("SHUTDOWN", "SAVE")
        self.kill()


@contextmanager
def cluster(folder):
    with ExitStack() as stack:
        nodes, buses = [], [free_port() for _ in range(3)]
        for n, bus in enumerate(buses):
            flags = ["--cluster-enabled", "yes", "--cluster-config-file", f"{n}.conf"]
            nodes.append(stack.enter_context(RedisServer(folder, *flags, "--cluster-port", bus)))
            nodes[n].command("CLUSTER", "ADDSLOTSRANGE", n * 16384 // 3, (n + 1) * 16384 // 3 - 1)
            nodes[n].command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
        deadline = time.monotonic() + 30
        while not all("cluster_state:ok" in str(node.command("CLUSTER", "INFO")) for node in nodes):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        yield nodes


class LossyRelay:
    """Passes everything on, but hangs up instead of replying to a request that holds `trigger`."""

    def __init__(self, port):
        self.trigger, self.losses, self._target = None, 0, port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._relay)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._thread.join()

    def _relay(self):
        doomed = set()
        with selectors.DefaultSelector() as selector, self._listener, ExitStack() as sockets:
            selector.register(self._listener, selectors.EVENT_READ)
            while not self._closed.is_set():
                for key, _ in selector.select(0.02)[:1]:
                    source, sink = key.fileobj, key.data
                    if source is self._listener:
                        near = sockets.enter_context(source.accept()[0])
                        far = sockets.enter_context(
                            socket.create_connection(("127.0.0.1", self._target))
                        )
                        selector.register(near, selectors.EVENT_READ, far)
                        selector.register(far, selectors.EVENT_READ, near)
                        continue
                    with suppress(OSError):
                        if (data := source.recv(2**16)) and source not in doomed:
                            if self.trigger and self.trigger in data and b"EVALSHA" in data:
                                self.trigger, self.losses = None, self.losses + 1
                                doomed.add(sink)
                            sink.sendall(data)
                            continue
                    for end in (source, sink):
                        selector.unregister(end)
                        end.close()
