"""All that differs between a user's tables and a server's, where each row also names its tenant."""

import hashlib
import time
from abc import ABC, abstractmethod

from sandhost.storage.database import Values
from sandhost.storage.records import COLUMNS, Record, column_text, row_of
from sandhost.util import jsonio

# The two columns that name a session in the table `state`.
SessionKey = tuple[str, str]

_LOG_COLUMNS = ("time", *COLUMNS, "record")


class Tables(ABC):
    """One owner's part of them."""

    # Takes a policy, a `SessionKey` and the oldest time that counts. Gives the first three, and the JSON.
    read_state: str
    save_state: str
    # Those of `log_row`.
    log_columns: tuple[str, ...]
    # Its name in the log's index.
    owner = ""
    # In SQL: the size of a row of the log.
    record_size: str
    # Whether its log has the rows of `HIDDEN_AGENT`.
    has_probes = False
    # The columns that pick this owner's rows, with their values.
    scope: dict[str, str]
    # In place of a session's, for `ctx.shared`.
    shared_key: SessionKey
    # For quotas: the size of the owner's state, and the bytes written since that was last measured.
    state_bytes = written = 0

    @abstractmethod
    def session_key(self, agent: str, session: str) -> SessionKey: ...

    @abstractmethod
    def state_row(self, policy: str, key: SessionKey, data: str) -> Values: ...

    @abstractmethod
    def log_row(self, record: Record) -> Values: ...

    def lock_number(self, key: SessionKey, name: str) -> int:
        return int.from_bytes(hashlib.blake2b("\0".join((*key, name)).encode(), digest_size=8).digest(), signed=True)

    def column_text(self, text: str) -> str:
        """What a column of the log holds for this text."""
        return storable(text)


def storable(text: str) -> str:
    """Python keeps a file name that is not UTF-8 as lone surrogates."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class UserTables(Tables):
    # `json` fails on a damaged row, which has the file mended.
    read_state = (
        "SELECT policy, agent, session, json(data) FROM state"
        " WHERE policy = $1 AND agent = $2 AND session = $3 AND updated >= $4"
    )
    save_state = (
        "INSERT INTO state VALUES ($1, $2, $3, $4, $5) ON CONFLICT (policy, agent, session)"
        " DO UPDATE SET data = excluded.data, updated = excluded.updated"
    )
    log_columns = _LOG_COLUMNS
    record_size, has_probes = "length(record)", True

    def __init__(self) -> None:
        self.scope = {}
        self.shared_key = ("sandhost/shared", "")

    def session_key(self, agent: str, session: str) -> SessionKey:
        return storable(agent), storable(session)

    def state_row(self, policy: str, key: SessionKey, data: str) -> Values:
        return policy, *key, data, time.time()

    def log_row(self, record: Record) -> Values:
        return row_of(record)


class TenantTables(Tables):
    read_state = (
        "SELECT policy, tenant, session, data FROM state"
        " WHERE policy = $1 AND tenant = $2 AND session = $3 AND updated >= $4"
    )
    save_state = (
        "INSERT INTO state VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (tenant, session, policy)"
        " DO UPDATE SET size = excluded.size, updated = excluded.updated, data = excluded.data"
    )
    log_columns = ("tenant", "size", *_LOG_COLUMNS)
    record_size = "size"

    def __init__(self, tenant: str) -> None:
        self.owner = tenant
        self.scope = {"tenant": tenant}
        self.shared_key = (tenant, "shared")

    def session_key(self, agent: str, session: str) -> SessionKey:
        return self.owner, hashlib.sha256(jsonio.encode([self.owner, agent, session])).hexdigest()[:32]

    def state_row(self, policy: str, key: SessionKey, data: str) -> Values:
        return *key, policy, len(data), time.time(), data

    def log_row(self, record: Record) -> Values:
        moment, agent, session, hook, verdict, policy, text = row_of(record)
        self.written += len(text)
        # The server has bounded their lengths.
        if not (agent.isprintable() and session.isprintable()):
            agent, session = column_text(agent), column_text(session)
        # A client can report any text as the name of its own policy.
        policy = policy and column_text(policy)
        return self.owner, len(text), moment, agent, session, hook, verdict, policy, text

    def lock_number(self, key: SessionKey, name: str) -> int:
        """That of the whole session, which has no name, is the start of its key."""
        return super().lock_number(key, name) if name else int.from_bytes(bytes.fromhex(key[1][:16]), signed=True)

    def column_text(self, text: str) -> str:
        return column_text(text)
