"""The server's tables, in SQL that SQLite and PostgreSQL share."""

from sandhost.store.schema import Migrations


def migrations(serial: str) -> Migrations:
    """`serial` is the database's type for a key that counts up. Append only: a released migration never changes."""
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
    ]
