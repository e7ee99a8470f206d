"""The `thinkwire` command."""

import argparse
import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any, get_args

from starlette.applications import Starlette

from thinkwire import Hub
from thinkwire.capture.visibility import Detail
from thinkwire.cli.chat import local_chat
from thinkwire.cli.demo import demo_app
from thinkwire.cli.loading import as_agent, load
from thinkwire.cli.server import serve
from thinkwire.cli.view import view_app


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="thinkwire", description="Watch an agent work, live.")
    commands = parser.add_subparsers(dest="command", required=True)

    demo = commands.add_parser("demo", help="chat with a support bot for an invented VPN")
    demo.add_argument("--model", metavar="PROVIDER:NAME", help="default: a scripted model")

    chat = commands.add_parser("serve", help="chat with your own agent")
    chat.add_argument(
        "agent",
        nargs="?",
        default="langgraph.json",
        metavar="TARGET",
        help="module:name, path/to/file.py:name or langgraph.json[:name], which is the default",
    )
    chat.add_argument("--store", metavar="URL", default="memory://", help="default: memory://")
    chat.add_argument("--detail", type=str.lower, choices=get_args(Detail), default="steps")

    view = commands.add_parser("view", help="inspect the runs in a store")
    view.add_argument("store", metavar="STORE_URL", help="such as sqlite:///chat.db")

    for command, port in [(demo, 8000), (chat, 8000), (view, 8001)]:
        command.add_argument("--port", type=int, default=port, help=f"default: {port}; 0 for any")
    return parser


async def _app(arguments: argparse.Namespace, found: Any, cleanup: AsyncExitStack) -> Starlette:
    if arguments.command == "demo":
        return demo_app(arguments.model)
    if arguments.command == "view":
        return view_app(arguments.store)
    hub = Hub(arguments.store, detail=arguments.detail, grace=1)
    return local_chat(hub, await as_agent(found, cleanup), arguments.agent)


async def _serve(arguments: argparse.Namespace, found: Any) -> None:
    async with AsyncExitStack() as cleanup:
        await serve(await _app(arguments, found, cleanup), arguments.port)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    try:
        # Before the loop starts, since a module may run one of its own.
        found = load(arguments.agent) if arguments.command == "serve" else None
        with suppress(KeyboardInterrupt):
            asyncio.run(_serve(arguments, found))
    except (ValueError, TypeError, OSError, ImportError) as error:
        raise SystemExit(f"thinkwire: {error}") from None
