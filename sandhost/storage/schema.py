"""A user's tables and a server's. A schema's version is the number of its migrations that have been applied."""

import sqlite3
import time

from sandhost.errors import NewerStore

Migrations = list[tuple[str, ...]]

# Has the records that are there masked again, as `remask.py` does in the background. `done` is the last id that it did.
# A later migration that asks for it must also empty the index, which is made of the records' texts.
_REMASK = ("CREATE TABLE remasking (done BIGINT NOT NULL)", "INSERT INTO remasking SELECT 0 FROM decisions LIMIT 1")

# The log's index, as `index/segment.py` describes it. It starts empty, so a large log opens at once.
_INDEX = (
    """CREATE TABLE log_segments (
        id BIGINT PRIMARY KEY, tenant TEXT NOT NULL, after_id BIGINT NOT NULL, last_id BIGINT NOT NULL,
        records BIGINT NOT NULL, earliest DOUBLE PRECISION NOT NULL, latest DOUBLE PRECISION NOT NULL)""",
    "CREATE INDEX log_segments_of_tenant ON log_segments (tenant, last_id)",
    """CREATE TABLE log_parts (
        segment BIGINT NOT NULL, part INTEGER NOT NULL, data BYTEA NOT NULL, PRIMARY KEY (segment, part))""",
)

# Append only: a released migration never changes.
USER_MIGRATIONS: Migrations = [
    (
        """CREATE TABLE state (
            policy TEXT NOT NULL, agent TEXT NOT NULL, session TEXT NOT NULL,
            data TEXT NOT NULL, updated REAL NOT NULL,
            PRIMARY KEY (policy, agent, session))""",
        "CREATE TABLE last_good (path TEXT PRIMARY KEY, version TEXT NOT NULL)",
        # `record` has everything, as JSON. The other columns repeat what is searched by.
        """CREATE TABLE decisions (
            id INTEGER PRIMARY KEY, time REAL NOT NULL, agent TEXT NOT NULL, session TEXT NOT NULL,
            hook TEXT NOT NULL, verdict TEXT NOT NULL, policy TEXT, record TEXT NOT NULL)""",
    ),
    _REMASK,
    ("CREATE TABLE allowances (id INTEGER PRIMARY KEY, policy TEXT NOT NULL, expires REAL, data TEXT NOT NULL)",),
    _INDEX,
]
# By table: the column that holds JSON.
JSON_COLUMNS = {"state": "data", "last_good": "version", "decisions": "record", "allowances": "data"}


def server_migrations(serial: str) -> Migrations:
    """`serial` is the database's type for a key that counts up."""
    return [
        (
            # `id` is random, so a new tenant never has the data of an old one with its name. `revision` is random
            # too, and new with each change. `library` has its files and their settings, as JSON.
            """CREATE TABLE tenants (
                id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, token TEXT NOT NULL, admin_token TEXT NOT NULL,
                revision BIGINT NOT NULL, library TEXT NOT NULL)""",
            """CREATE TABLE state (
                tenant TEXT NOT NULL, session TEXT NOT NULL, policy TEXT NOT NULL, size BIGINT NOT NULL,
                updated DOUBLE PRECISION NOT NULL, data TEXT NOT NULL, PRIMARY KEY (tenant, session, policy))""",
            f"""CREATE TABLE decisions (
                id {serial} PRIMARY KEY, tenant TEXT NOT NULL, size BIGINT NOT NULL, time DOUBLE PRECISION NOT NULL,
                agent TEXT NOT NULL, session TEXT NOT NULL, hook TEXT NOT NULL, verdict TEXT NOT NULL, policy TEXT,
                record TEXT NOT NULL)""",
            "CREATE INDEX decisions_of_tenant ON decisions (tenant, id)",
        ),
        _REMASK,
        (
            """CREATE TABLE tokens (
                tenant TEXT NOT NULL, name TEXT NOT NULL, role TEXT NOT NULL, hash TEXT NOT NULL,
                created DOUBLE PRECISION, created_by TEXT, PRIMARY KEY (tenant, name))""",
            "INSERT INTO tokens (tenant, name, role, hash) SELECT id, 'token', 'agent', token FROM tenants",
            "INSERT INTO tokens (tenant, name, role, hash) SELECT id, 'admin_token', 'admin', admin_token FROM tenants",
            "ALTER TABLE tenants DROP COLUMN token",
            "ALTER TABLE tenants DROP COLUMN admin_token",
            "ALTER TABLE tenants ADD COLUMN tokens_revision BIGINT NOT NULL DEFAULT 0",
            # `description` and `library` are JSON, and `size` is the library's.
            """CREATE TABLE releases (
                tenant TEXT NOT NULL, number BIGINT NOT NULL, description TEXT NOT NULL, size BIGINT NOT NULL,
                library TEXT, PRIMARY KEY (tenant, number))""",
            # The number of the release that `library` repeats.
            "ALTER TABLE tenants ADD COLUMN live BIGINT NOT NULL DEFAULT 0",
            "UPDATE tenants SET live = 1 WHERE library != '{}'",
            f"""INSERT INTO releases SELECT id, 1,
                '{{"number":1,"time":{time.time()},"changes":[],"message":"What was live at the upgrade"}}',
                length(library), library FROM tenants WHERE live = 1""",
        ),
        (
            *_INDEX,
            # On PostgreSQL: the last batch of records that each process has committed.
            "CREATE TABLE log_writers (id TEXT PRIMARY KEY, batch BIGINT NOT NULL, time DOUBLE PRECISION NOT NULL)",
            # The records that clients have delivered late, with their times and ids.
            "CREATE TABLE deliveries (key TEXT PRIMARY KEY, time DOUBLE PRECISION NOT NULL, decision BIGINT)",
        ),
    ]


def pending(migrations: Migrations, version: int) -> list[str]:
    if version > len(migrations):
        raise NewerStore(f"its schema is version {version}, from a newer sandhost; upgrade this one")
    return [statement for statements in migrations[version:] for statement in statements]


def migrate(database: sqlite3.Connection, migrations: Migrations) -> None:
    def statements() -> list[str]:
        return pending(migrations, database.execute("PRAGMA user_version").fetchone()[0])

    if not statements():
        return
    with database:
        # Another host may be migrating too, so the version is read again under the write lock.
        database.execute("BEGIN IMMEDIATE")
        for statement in statements():
            database.execute(statement)
        database.execute(f"PRAGMA user_version = {len(migrations)}")
