"""A real Postgres server of the test's own."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from glob import glob
from pathlib import Path

from tests.support.servers import free_port, needed


@contextmanager
def postgres_server():
    """Gives its URL."""
    # Debian keeps the server's programs off the path.
    found = shutil.which("initdb") or max(glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    programs = Path(needed(found, "Postgres", "apt-get install postgresql")).resolve().parent
    owner = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, owner)

        def run(program, *arguments):
            command = [programs / program, "-D", folder, *arguments]
            subprocess.run(command, check=True, user=owner, cwd="/", stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8")
        options = f"-p {port} -h 127.0.0.1 -k {folder} -c fsync=off"
        run("pg_ctl", "start", "--wait", "-o", options, "-l", f"{folder}/log")
        try:
            yield f"postgresql://test@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
