"""Who may do what."""

import hashlib
import inspect
import re
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

import anyio
from starlette.requests import Request
from starlette.responses import Response

from thinkwire.ids import digest
from thinkwire.keys import User, key_of
from thinkwire.web.bodies import ChatRequest
from thinkwire.web.refusals import Refusal

Action = Literal["read", "send", "answer", "cancel", "delete"]
type UserHook = Callable[[Request], User | Awaitable[User]]
type AuthorizeHook = Callable[[Request, str, Action], bool | Awaitable[bool]]

_COOKIE = "thinkwire_session"
_COOKIE_VALUE = re.compile(r"[\w-]{43}", re.ASCII)
_COOKIE_SECONDS = 400 * 86400
"""The longest that browsers allow."""
_NEW_COOKIE = "thinkwire.new_session"


def check_hook(name: str, hook: Any, *parameters: str) -> None:
    try:
        if hook is not None:
            inspect.signature(hook).bind(*parameters)
    except TypeError:
        raise TypeError(f"{name}= must be a function of ({', '.join(parameters)}).") from None


async def call_hook(hook: Callable[..., Any], *arguments: Any) -> Any:
    if hook is browser_session or inspect.iscoroutinefunction(hook):
        result = hook(*arguments)
    else:
        # With a limit of its own, no call waits for a thread behind others that are slow.
        alone = anyio.CapacityLimiter(1)
        result = await anyio.to_thread.run_sync(
            hook, *arguments, abandon_on_cancel=True, limiter=alone
        )
    return await result if inspect.isawaitable(result) else result


async def allow_all(request: Request, channel_id: str, action: Action) -> bool:
    """For `authorize=`: whoever knows a channel's id may do anything with it."""
    return True


def browser_session(request: Request) -> str:
    """For `user=`: each browser is a user, known by a random HttpOnly cookie."""
    secret = request.cookies.get(_COOKIE, "")
    if not _COOKIE_VALUE.fullmatch(secret):
        secret = request.scope.setdefault(_NEW_COOKIE, secrets.token_urlsafe(32))
    # The id ends up in the store and in traces, so it must not be the credential.
    return hashlib.sha256(secret.encode()).hexdigest()[:32]


def has_new_session(request: Request) -> bool:
    return _NEW_COOKIE in request.scope


def set_session_cookie(request: Request, response: Response) -> None:
    if secret := request.scope.get(_NEW_COOKIE):
        secure = request.url.scheme == "https"
        response.set_cookie(_COOKIE, secret, _COOKIE_SECONDS, secure=secure, httponly=True)


@dataclass(frozen=True)
class Grant:
    """Proof that a request may act on a channel."""

    request: ChatRequest
    channel_id: str
    user: User
    key: str
    reconnects: bool = True
    """Whether the client follows the channel by itself, and not only this response."""

    @property
    def viewer(self) -> str | None:
        """For a client that asks: a name to keep drafts under, which no other person has."""
        if "viewer" not in self.request.query_params:
            return None
        if self.user is not None:
            return f"user-{digest(str(self.user))}"
        headers = self.request.headers
        return f"login-{digest(headers.get('authorization'), headers.get('cookie'))}"

    @property
    def mount(self) -> str:
        return str(self.request.scope.get("root_path", ""))


class Access:
    def __init__(self, user: UserHook | None, authorize: AuthorizeHook | None) -> None:
        if user is None and authorize is None:
            raise TypeError(
                "create_app needs user=, authorize= or both, since the host app's dependencies "
                "don't run under a mount. With no logins, pass user=browser_session."
            )
        check_hook("user", user, "request")
        check_hook("authorize", authorize, "request", "channel_id", "action")
        self._user = user
        self._authorize = authorize

    @property
    def has_users(self) -> bool:
        return self._user is not None

    async def identify(self, request: Request) -> User:
        if self._user is None:
            return None
        user: User = await call_hook(self._user, request)
        if user is None or user == "":
            raise Refusal(401, "unauthenticated", "Log in first.")
        return user

    async def allows(self, request: Request, channel_id: str, action: Action) -> bool:
        return self._authorize is None or bool(
            await call_hook(self._authorize, request, channel_id, action)
        )

    async def grant(
        self, request: ChatRequest, user: User, channel_id: str, action: Action
    ) -> Grant:
        try:
            key_of(channel_id, None)
        except ValueError as error:
            raise Refusal(400, "invalid_channel_id", str(error)) from None
        grant = Grant(request, channel_id, user, key_of(channel_id, user))
        await self.require(grant, action)
        return grant

    async def require(self, grant: Grant, action: Action) -> None:
        if not await self.allows(grant.request, grant.channel_id, action):
            raise Refusal(403, "forbidden", f"You have no {action} access to this channel.")
