"""Node, and the real npm packages that judge us."""

import asyncio
import json
import os

from tests.support.servers import ROOT, needed, program

NODE = ROOT / "tests/node"
BUNDLES = ROOT / "src/thinkwire/web/static"


def package(name):
    path = NODE / "node_modules" / name
    return needed(path.exists() and path, name, "npm ci --prefix tests/node")


async def node(*arguments, given=None):
    """What a script prints as JSON. A warning on its stderr is a failure."""
    package("ai")
    child = await asyncio.create_subprocess_exec(
        program("node", "apt-get install nodejs"),
        *map(str, arguments),
        cwd=NODE,
        env=os.environ | {"CLIENT": str(BUNDLES / "client.js")},
        **dict.fromkeys(["stdin", "stdout", "stderr"], asyncio.subprocess.PIPE),
    )
    try:
        async with asyncio.timeout(30):
            out, err = await child.communicate(json.dumps(given).encode())
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    assert child.returncode == 0 and not err, err.decode()
    return json.loads(out or "null")
