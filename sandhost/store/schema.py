"""The database's tables. A schema's version is the number of migrations applied, kept in `PRAGMA user_version`."""

import sqlite3

from sandhost.errors import NewerStore

Migrations = list[tuple[str, ...]]

# Append only: a released migration never changes.
MIGRATIONS: Migrations = [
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
]
# By table: the column that holds JSON.
JSON_COLUMNS = {"state": "data", "last_good": "version", "decisions": "record"}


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
