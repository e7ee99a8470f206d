"""How a Redis connection hears of other hubs' changes."""

import logging
import threading
from typing import Any

import redis

from thinkwire.stores.contract import OnChange

logger = logging.getLogger("thinkwire")

_LISTEN_SECONDS = 0.25
_POLL_SECONDS = 0.1


class Inbox:
    """A pub/sub channel of this connection's own, and the thread that listens to it."""

    def __init__(self, client: Any, name: str, on_change: OnChange) -> None:
        self.name = name
        self._client = client
        self._on_change = on_change
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="thinkwire-redis", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                self._listen()
            except redis.exceptions.NoPermissionError:
                self._poll()
            except Exception:
                # In an outage the hub's own calls fail too, and those are logged.
                logger.debug("Listening to Redis failed.", exc_info=True)
                self._closed.wait(_LISTEN_SECONDS)

    def _listen(self) -> None:
        # The script hides a failure to publish, so find out here whether this user may.
        self._client.publish(self.name, "")
        with self._client.pubsub() as subscription:
            subscription.subscribe(self.name)
            while not self._closed.is_set():
                message = subscription.get_message(timeout=_LISTEN_SECONDS)
                if message and message["type"] == "message":
                    self._on_change(self._client.get_encoder().decode(message["data"], force=True))
                elif message and message["type"] == "subscribe":
                    self._on_change(None)  # What was published before this is gone.

    def _poll(self) -> None:
        logger.warning(
            "This Redis user may not use pub/sub, so thinkwire polls for changes, which costs "
            "more. Allow it with: ACL SETUSER <name> +@pubsub &%s:*",
            self.name.rsplit(":", 2)[0],
        )
        while not self._closed.wait(_POLL_SECONDS):
            self._on_change(None)
