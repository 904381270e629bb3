"""Opens the database that `--database` names."""

import re
from pathlib import Path

from sandhost.errors import BadInput
from sandhost.storage.database import Database
from sandhost.storage.schema import server_migrations
from sandhost.storage.sqlite import Sqlite
from sandhost.storage.sqlite_file import SqliteFile

# Another kind of URL, one that has lost its scheme or a slash, or the key=value pairs of libpq or ODBC.
_NOT_A_FILE = re.compile(r"://|^[^/]*:[^/]*@|^\s*(?i:postgres(?:ql)?|jdbc):|^\s*[A-Za-z_ ]+=")
_HOST = re.compile(r"(?:\[[^]]*\]|[^][:#]*)(?::\d*)?")
_PARAMETER = re.compile(r"[\w.]+=.*")


def open_database(url: str, must_exist: bool = False) -> Database:
    """No error repeats `url`, which may hold a password."""
    if url.lower().startswith(("postgresql://", "postgres://")):
        from sandhost.storage.postgres import Postgres

        return Postgres(_checked_postgres_url(url))
    if not url.startswith("sqlite:///") and _NOT_A_FILE.search(url):
        raise BadInput(
            "a database is postgresql://USER:PASSWORD@HOST/NAME, or the path of a SQLite file;"
            " write sqlite:///PATH for a path that looks like a URL or like key=value pairs"
        )
    path = Path(url.removeprefix("sqlite:///"))
    if must_exist and not path.is_file():
        raise BadInput("there is no SQLite file at the database's path")
    return Sqlite(SqliteFile(path, server_migrations("INTEGER")))


def _checked_postgres_url(url: str) -> str:
    """A character that should have been encoded ends the password early, and the rest is taken for a host or a name."""
    address, _, query = url.partition("://")[2].partition("?")
    authority, _, name = address.partition("/")
    hosts = authority.rpartition("@")[2].split(",")
    is_query = all(_PARAMETER.fullmatch(pair) for pair in query.split("&") if pair)
    is_address = "@" not in name and authority.count("@") < 2 and all(map(_HOST.fullmatch, hosts))
    if not (is_query and is_address) or re.search(r"[][#]", authority.rpartition("@")[0]):
        raise BadInput(
            "the database's URL is not postgresql://USER:PASSWORD@HOST:PORT/NAME;"
            " in a password, write / as %2F, @ as %40, ? as %3F, # as %23, [ as %5B and ] as %5D"
        )
    return url
