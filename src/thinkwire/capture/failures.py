"""Exceptions as the user sees them: a fixed sentence, and a reference to the server's log."""

import logging
import re
import secrets
from collections.abc import Iterator
from itertools import islice

from langchain_core.exceptions import ContextOverflowError, ModelRefusalError

from thinkwire.capture.display import display_text
from thinkwire.events import Error

logger = logging.getLogger("thinkwire")

_GAVE_UP = re.compile(r"Model call failed after \d+ attempt")
_SENTENCES = {
    "model_error": "The model call failed.",
    "tool_error": "The tool failed.",
    "retriever_error": "The search failed.",
    "agent_error": "Something went wrong.",
    "context_overflow": (
        "This conversation is too long for the model. Send a shorter message, or start a new chat."
    ),
    "refused": "The model declined this request.",
}


def causes(error: BaseException) -> Iterator[BaseException]:
    """The exception, then those that it was raised from."""

    def walk(link: BaseException | None) -> Iterator[BaseException]:
        while link is not None:
            yield link
            link = link.__cause__

    return islice(walk(error), 16)


class Failures:
    """Gives one failure one reference, however many levels it passes through."""

    def __init__(self, *, debug: bool) -> None:
        self._debug = debug
        self._seen: dict[int, tuple[BaseException, Error]] = {}
        self._gave_up: dict[str, Error] = {}

    def of_exception(self, exception: BaseException, code: str = "agent_error") -> Error:
        for cause in causes(exception):
            if seen := self._seen.get(id(cause)):
                return seen[1]
        code = _own_code(exception) or code
        error = self.of_text(f"{type(exception).__name__}: {_text(exception)}", code, exception)
        self._seen[id(exception)] = exception, error
        return error

    def of_text(self, text: str, code: str, exception: BaseException | None = None) -> Error:
        reference = secrets.token_hex(4)
        logger.error("%s (reference %s): %.2000s", code, reference, text, exc_info=exception)
        sentence = display_text(text) if self._debug else _SENTENCES[code]
        return Error(code, f"{sentence} (reference {reference})")

    def scrub(self, text: str) -> str:
        """Retry middleware gives up by replying with the exception's text."""
        if not self._debug:
            for exception, error in reversed(self._seen.values()):
                if (secret := _text(exception)) and secret in text:
                    return error.message
            if _GAVE_UP.match(text):  # What failed was other middleware, which no callback sees.
                if text not in self._gave_up:
                    self._gave_up[text] = self.of_text(text, "model_error")
                return self._gave_up[text].message
        return text

    def clear(self) -> None:
        self._seen.clear()
        self._gave_up.clear()


def _own_code(exception: BaseException) -> str | None:
    # langchain-openai looks for this code in the message, where newer SDKs no longer put it.
    is_openais = getattr(exception, "code", None) == "context_length_exceeded"
    if isinstance(exception, ContextOverflowError) or is_openais:
        return "context_overflow"
    return "refused" if isinstance(exception, ModelRefusalError) else None


def _text(exception: BaseException) -> str:
    try:
        return str(exception)
    except Exception:
        return ""
