"""How a request reaches the app's agent."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable
from starlette.requests import Request

from thinkwire.errors import ChannelDamaged, StoreUnavailable, UnknownMessage
from thinkwire.hub import Arguments, Hub, Job, SentMessage, TurnMessage
from thinkwire.web.access import Access, Grant, call_hook, check_hook
from thinkwire.web.bodies import BODY_BYTES
from thinkwire.web.refusals import Refusal

type TurnHook = Callable[[Request, str, str], Any]

MOST_FILES = 10
_LONGEST_MESSAGE_ID = 256


class Agent:
    def __init__(
        self,
        hub: Hub,
        access: Access,
        runnable: Runnable[Any, Any],
        hooks: dict[str, TurnHook | None],
        **options: Any,
    ) -> None:
        self._access = access
        self._hooks = {name: hook for name, hook in hooks.items() if hook}
        for name, hook in self._hooks.items():
            check_hook(name, hook, "request", "channel_id", "text")
        self.served = hub.serve(
            runnable,
            has_input_hook="input" in self._hooks,
            resumes_without_request=self._hooks.keys() <= {"input"},
            # With `user=`, a channel has one sender. With no hooks, it does not matter who it is.
            knows_senders=access.has_users or not self._hooks,
            **options,
        )

    async def send(self, grant: Grant, sent: SentMessage) -> str:
        """Returns the id of its run."""
        check_message(sent)
        if sent.when_busy == "interrupt":
            await self._access.require(grant, "cancel")
        await self.take_over(grant, only_queued=sent.when_busy == "interrupt")
        known_run = await self.served.known_run(grant.key, sent.request_id)
        try:
            return known_run or await self._send_new(grant, sent)
        except UnknownMessage:
            # The same request, sent twice at once, may have just replaced that message.
            known_run = await self.served.known_run(grant.key, sent.request_id)
            if known_run is None:
                raise
            return known_run

    async def take_over(self, grant: Grant, *, only_queued: bool = False) -> None:
        """Continue the channel's turns whose worker has gone, if this request may."""

        async def call_hooks(message: TurnMessage) -> Arguments:
            own = replace(grant, request=grant.request.without_body())
            own.request.state.message = message
            own.request.state.resumed = True
            return await self._call_hooks_but_input(own, message.text)

        with suppress(StoreUnavailable, ChannelDamaged):  # The request will say so, if it must.
            orphans = await self.served.orphans(grant.key, grant.mount)
            if orphans and await self._access.allows(grant.request, grant.channel_id, "send"):
                await self.served.take_over(grant.key, orphans, call_hooks, only_queued=only_queued)

    async def resuming_job(self, grant: Grant) -> Job:
        """A resumed turn has no new message, so its hooks get an empty text."""
        grant.request.state.resumed = True
        if not self.served.resumes_without_request:
            grant.request.state.message = await self.served.latest_message(grant.key)
        return self.served.job(grant.key, await self._call_hooks(grant, "", "config", "context"))

    async def _send_new(self, grant: Grant, sent: SentMessage) -> str:
        request = await self.served.request_for(grant.key, sent)
        if request.replacement and not request.retries_a_failure:
            await self._access.require(grant, "delete")
        grant.request.state.message = request.message
        grant.request.state.resumed = False
        text = request.message.text
        # An `input` hook may load the history, which the turns ahead of this one will add to.
        may_wait = "input" in self._hooks and sent.when_busy != "reject"
        if may_wait and await self.served.would_wait(grant.key):
            arguments = await self._call_hooks_but_input(grant, text)
        else:
            arguments = await self._call_hooks(grant, text, "config", "context", "input")
        await self.served.send(grant.key, request, arguments)
        return request.run_id

    async def _call_hooks_but_input(self, grant: Grant, text: str) -> Arguments:
        """That one is left until the turn begins."""
        arguments = await self._call_hooks(grant, text, "config", "context")
        if "input" not in self._hooks:
            return arguments
        late_input = partial(call_hook, self._hooks["input"], grant.request, grant.channel_id, text)
        return replace(arguments, late_input=late_input)

    async def _call_hooks(self, grant: Grant, text: str, *names: str) -> Arguments:
        results = {
            name: await call_hook(self._hooks[name], grant.request, grant.channel_id, text)
            for name in names
            if name in self._hooks
        }
        return Arguments(**results, mount=grant.mount, reconnects=grant.reconnects)


def check_message(sent: SentMessage) -> None:
    if len(sent.text or "") > BODY_BYTES:
        raise Refusal(413, "too_large", "A message may hold 1 MB at most.")
    if not (sent.is_repeat or sent.file_ids):
        if sent.text is None:
            raise Refusal(422, "invalid_body", "A message needs text, files or replaces.")
        if not sent.text.strip():
            raise Refusal(422, "blank_text", "The message has no text.")
    if len(sent.file_ids) > MOST_FILES:
        raise Refusal(422, "invalid_body", f"A message may have {MOST_FILES} files at most.")
    for given_id in (sent.request_id, sent.message_id, sent.replaces):
        if given_id is not None and not 0 < len(given_id) <= _LONGEST_MESSAGE_ID:
            message = f"A message's id has 1 to {_LONGEST_MESSAGE_ID} characters."
            raise Refusal(422, "invalid_body", message)
