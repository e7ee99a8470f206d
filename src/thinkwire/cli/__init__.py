"""The `thinkwire` command."""

import argparse
from collections.abc import Sequence

from thinkwire.cli.demo import demo_app
from thinkwire.cli.server import serve


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="thinkwire", description="Watch an agent work, live.")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="chat with a support bot for an invented VPN")
    demo.add_argument("--model", metavar="PROVIDER:NAME", help="default: a scripted model")
    demo.add_argument("--port", type=int, default=8000, help="0 picks a free one")
    arguments = parser.parse_args(argv)
    serve(demo_app(arguments.model), arguments.port)
