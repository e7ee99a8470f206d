"""Real Postgres and PgBouncer servers of the test's own."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from glob import glob
from pathlib import Path

import psycopg

from tests.support.servers import free_port, needed, process
from thinkwire.ids import fresh_id

OWNER = "postgres" if os.geteuid() == 0 else None  # Neither will run as root.


class PostgresServer:
    def __init__(self, *, fsync=False):
        # Debian keeps the server's programs off the path.
        found = shutil.which("initdb") or max(glob("/usr/lib/postgresql/*/bin/initdb"), default="")
        self._programs = Path(needed(found, "Postgres", "apt-get install postgresql")).resolve()
        self._fsync = "on" if fsync else "off"
        self.port = free_port()
        self.url = f"postgresql://test@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        self._folder = tempfile.mkdtemp()
        if OWNER:
            shutil.chown(self._folder, OWNER)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8")
        self.start()
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "--wait", "-o", options, "-l", f"{self._folder}/log")

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "stop", f"--mode={mode}")

    @contextmanager
    def database(self, options=""):
        """Gives the URL of a new, empty one."""
        name = f"test_{fresh_id()}"
        execute(self.url, f"CREATE DATABASE {name} {options}")
        yield f"{self.url.removesuffix('postgres')}{name}"
        execute(self.url, f"DROP DATABASE {name} WITH (FORCE)")

    def client(self, program, url, *arguments):
        subprocess.run([self._programs.with_name(program), "-d", url, *arguments], check=True)

    def _run(self, program, *arguments):
        command = [self._programs.with_name(program), "-D", self._folder, *arguments]
        subprocess.run(command, check=True, user=OWNER, cwd="/", stdout=subprocess.DEVNULL)


def execute(url, statement, *parameters):
    with psycopg.connect(url, autocommit=True) as database:
        cursor = database.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def pgbouncer(server, url):
    """Gives the URL of a pool of two connections, in transaction mode."""
    program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    needed(program, "PgBouncer", "apt-get install pgbouncer")
    port = free_port()
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as settings:
        lines = [
            "[databases]",
            f"* = host=127.0.0.1 port={server.port} user=test",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {port}",
            "unix_socket_dir =",
            "auth_type = any",
            "pool_mode = transaction",
            "default_pool_size = 2",
        ]
        print(*lines, sep="\n", file=settings, flush=True)
        os.chmod(settings.name, 0o644)
        with process([program, "-q", settings.name], port, user=OWNER, cwd="/"):
            yield url.replace(f":{server.port}/", f":{port}/")
