"""From the URLs that people have to a connection that never hangs."""

import re
from typing import Any

try:
    import psycopg
    from psycopg.abc import PQGen
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise ImportError(
        "A Postgres store needs psycopg 3: pip install 'psycopg[binary]', or thinkwire's "
        "`postgres` extra."
    ) from None

type Settings = dict[str, Any]

_CALL_SECONDS = 5
_DEFAULTS = {"connect_timeout": 3, "fallback_application_name": "thinkwire"}
_WELL_FORMED = re.compile(r"([^@/?]*@)?[^@?]*(\?((user|password)=[^&]*|[^@])*)?")
_OTHER_DRIVERS_OPTIONS = ("pgbouncer", "prepared_statement_cache_size", "statement_cache_size")


def settings_in(url: str) -> Settings:
    """Takes SQLAlchemy's spellings too, such as `postgresql+asyncpg://…?ssl=require`."""
    rest = url.strip().partition("://")[2]
    # libpq would take part of such a password for the host or an option, and quote it in errors.
    if not _WELL_FORMED.fullmatch(rest):
        raise ValueError("In a Postgres URL's password, write @ as %40, / as %2F and ? as %3F.")
    address, _, query = rest.partition("?")
    options = [
        re.sub("^ssl=(?!true)", "sslmode=", option)
        for option in query.split("&")
        if option.partition("=")[0] not in ("", *_OTHER_DRIVERS_OPTIONS)
    ]
    try:
        given = conninfo_to_dict(f"postgresql://{address}?{'&'.join(options)}")
    except psycopg.ProgrammingError as error:
        # What libpq quotes may be the password, unless it is an option's name.
        said = str(error).strip()
        cause = said if said.startswith("invalid URI query parameter") else said.partition('"')[0]
        raise ValueError(
            f"Postgres can't read this URL ({cause.rstrip(': ')}). Use "
            "postgresql://user:password@host:5432/database, with the password percent-encoded."
        ) from None
    return _DEFAULTS | given


class Database(psycopg.Connection[tuple[Any, ...]]):
    """Each statement is a transaction, and leaves nothing behind, as PgBouncer requires."""

    @classmethod
    def open(cls, settings: Settings) -> Database:
        return cls.connect(autocommit=True, prepare_threshold=None, **settings)

    def wait[T](self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        """psycopg would wait for ever for a server that has stopped answering."""
        if timeout is not None:
            return super().wait(gen, interval, timeout)
        try:
            return super().wait(gen, interval, _CALL_SECONDS)
        except psycopg.errors._WaitTimeout:
            self.close()
            raise TimeoutError(f"Postgres gave no answer in {_CALL_SECONDS} seconds.") from None

    def row(self, statement: str, *parameters: object) -> tuple[Any, ...]:
        [row] = self.execute(statement, parameters, binary=True).fetchall()
        return row
