"""Futures that any thread can complete and any event loop can await."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any

type Steps = Generator[Future[Any], Any]
"""Code that yields each future that it waits for, and is sent that future's result."""


def new_future() -> Future[Any]:
    future: Future[Any] = Future()
    # Marked as running, so that a waiter who is cancelled does not cancel the work.
    future.set_running_or_notify_cancel()
    return future


async def result_of[T](future: Future[T]) -> T:
    return future.result() if future.done() else await asyncio.wrap_future(future)


def settle[T](future: Future[T], outcome: T | Exception) -> None:
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)


def on_own_thread(function: Callable[[], None]) -> Future[None]:
    """For users' code, which may be slow: no pool means that nobody waits behind it."""
    done: Future[None] = new_future()

    def run() -> None:
        try:
            function()
        finally:
            done.set_result(None)

    context = contextvars.copy_context()
    threading.Thread(target=run, context=context, name="thinkwire-user", daemon=True).start()
    return done


def drive(steps: Steps) -> Future[None]:
    """Run steps with no thread or event loop: each goes on where its future was completed."""
    done: Future[None] = new_future()

    def go_on(awaited: Future[Any] | None) -> None:
        try:
            while awaited is None or awaited.done():
                if awaited and (error := awaited.exception()):
                    awaited = steps.throw(error)
                else:
                    awaited = steps.send(awaited.result() if awaited else None)
        except StopIteration:
            done.set_result(None)
        except Exception as failure:
            done.set_exception(failure)
        else:
            awaited.add_done_callback(go_on)

    go_on(None)
    return done
