"""The `thinkwire` command."""

import argparse
from collections.abc import Sequence
from typing import get_args

from starlette.applications import Starlette

from thinkwire import Hub
from thinkwire.capture.visibility import Detail
from thinkwire.cli.chat import load_agent, local_chat
from thinkwire.cli.demo import demo_app
from thinkwire.cli.server import serve
from thinkwire.cli.view import view_app


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="thinkwire", description="Watch an agent work, live.")
    commands = parser.add_subparsers(dest="command", required=True)

    demo = commands.add_parser("demo", help="chat with a support bot for an invented VPN")
    demo.add_argument("--model", metavar="PROVIDER:NAME", help="default: a scripted model")

    chat = commands.add_parser("serve", help="chat with your own agent")
    chat.add_argument("agent", metavar="MODULE:AGENT")
    chat.add_argument("--store", metavar="URL", default="memory://", help="default: memory://")
    chat.add_argument("--detail", type=str.lower, choices=get_args(Detail), default="steps")

    view = commands.add_parser("view", help="inspect the runs in a store")
    view.add_argument("store", metavar="STORE_URL", help="such as sqlite:///chat.db")

    for command, port in [(demo, 8000), (chat, 8000), (view, 8001)]:
        command.add_argument("--port", type=int, default=port, help=f"default: {port}; 0 for any")
    return parser


def _app(arguments: argparse.Namespace) -> Starlette:
    if arguments.command == "demo":
        return demo_app(arguments.model)
    if arguments.command == "view":
        return view_app(arguments.store)
    hub = Hub(arguments.store, detail=arguments.detail, grace=1)
    return local_chat(hub, load_agent(arguments.agent), arguments.agent)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    try:
        app = _app(arguments)
    except (ValueError, TypeError, OSError, ImportError) as error:
        raise SystemExit(f"thinkwire: {error}") from None
    serve(app, arguments.port)
