"""A bounded soak: real workers on one store and one checkpointer. Each scenario has a module."""

import argparse
import asyncio
import tempfile
from pathlib import Path

from tests.soak.fleet import Fleet
from tests.soak.moves import Deploys, Kills, Takeovers
from tests.soak.troubles import Troubles

SCENARIOS = {"troubles": Troubles, "deploys": Deploys, "kills": Kills, "takeovers": Takeovers}
OPTIONS = {"workers": 3, "chats": 300, "seconds": 60, "times": 200, "lease": 4, "seed": 1}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("store", choices=["sqlite", "redis", "postgres"])
    for name, default in OPTIONS.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        setting = options.store, options.workers, options.seed, options.lease
        with Fleet(Path(folder), *setting) as fleet:
            asyncio.run(SCENARIOS[options.scenario](fleet, options).run())


if __name__ == "__main__":
    main()
