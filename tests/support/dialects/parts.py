"""A reply in no provider's terms."""

import base64
import json
from dataclasses import dataclass

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)
PNG_BASE64 = base64.b64encode(PNG).decode()
TITLE, URL, QUOTE = "Tides", "https://example.org/tides", "Twice daily."


@dataclass
class Part:
    kind: str
    """text, cited, thought, search, failed code, image, refusal, or call."""
    text: str = ""

    @property
    def pieces(self):
        return [self.text[n : n + 3] for n in range(0, len(self.text), 3)]


def whole(body, status=200, **headers):
    return status, {"Content-Type": "application/json", **headers}, json.dumps(body).encode()


def sse(events):
    frames = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    ]
    return 200, {"Content-Type": "text/event-stream"}, "".join(frames).encode()
