"""How a request reaches the app's agent."""

from collections.abc import Callable
from typing import Any

from langchain_core.runnables import Runnable
from starlette.requests import Request

from thinkwire.hub import Arguments, Hub, Job
from thinkwire.web.access import Grant, call_hook, check_hook
from thinkwire.web.refusals import BODY_BYTES, Refusal

TurnHook = Callable[[Request, str, str], Any]

_LONGEST_MESSAGE_ID = 256


class Agent:
    def __init__(
        self,
        hub: Hub,
        runnable: Runnable[Any, Any],
        hooks: dict[str, TurnHook | None],
        max_turns_per_user: int | None,
    ) -> None:
        self._hooks = {name: hook for name, hook in hooks.items() if hook}
        for name, hook in self._hooks.items():
            check_hook(name, hook, "request", "channel_id", "text")
        self.served = hub.serve(
            runnable,
            has_input_hook="input" in self._hooks,
            resumes_without_request=self._hooks.keys() <= {"input"},
            max_turns_per_user=max_turns_per_user,
        )

    def check(self, text: str, message_id: str | None) -> None:
        if len(text) > BODY_BYTES:
            raise Refusal(413, "too_large", "A message may hold 1 MB at most.")
        if not text.strip():
            raise Refusal(422, "blank_text", "The message has no text.")
        if message_id is not None and not 0 < len(message_id) <= _LONGEST_MESSAGE_ID:
            message = f"A message's id has 1 to {_LONGEST_MESSAGE_ID} characters."
            raise Refusal(422, "invalid_body", message)

    async def send(self, grant: Grant, text: str, message_id: str | None) -> str:
        self.check(text, message_id)
        arguments = await self._call_hooks(grant, text, "config", "context", "input")
        return await self.served.send(grant.key, text, message_id, arguments)

    async def resuming_job(self, grant: Grant) -> Job:
        """A resumed turn has no new message, so its hooks get an empty text."""
        return self.served.job(grant.key, await self._call_hooks(grant, "", "config", "context"))

    async def _call_hooks(self, grant: Grant, text: str, *names: str) -> Arguments:
        results = {
            name: await call_hook(self._hooks[name], grant.request, grant.channel_id, text)
            for name in names
            if name in self._hooks
        }
        return Arguments(**results)
