"""A record of the decision log: commands, paths and URLs with secrets masked, and never prompts or file contents."""

import json
import time
from collections.abc import Sequence

import msgspec

from sandhost.detection import has_secrets
from sandhost.model.decisions import STOPS, Audit, Fault, Lift, Verdict
from sandhost.model.events import Event
from sandhost.storage.cutting import LONGEST_TEXT, MOST_ITEMS, is_cut, safe_text, safe_texts
from sandhost.util import jsonio
from sandhost.util.text import one_line

# Those that repeat a part of the record, to search by.
COLUMNS = ("agent", "session", "hook", "verdict", "policy")
# The rows that sandhost writes for itself, such as `doctor`'s probe. Only a query that names this shows them.
HIDDEN_AGENT = "sandhost-probe"

_LONGEST_COLUMN = 256
# The texts of a `LoggedTool`.
_NAMES, _LISTS = ("name", "cwd", "server", "server_tool"), ("commands", "paths", "urls")


class LoggedTool(msgspec.Struct, omit_defaults=True):
    name: str
    kind: str
    commands: Sequence[str] = ()
    paths: list[str] = []
    urls: list[str] = []
    cwd: str | None = None
    # An MCP tool's server, and its name there.
    server: str | None = None
    server_tool: str | None = None
    # Whether a text or a list has been shortened.
    cut: bool = False

    @property
    def summary(self) -> str:
        return "; ".join(self.commands) or " ".join([self.name, *self.paths, *self.urls])


class LoggedTask(msgspec.Struct, omit_defaults=True):
    """A run of a task. Its input and output are not kept."""

    policy: str
    name: str
    duration_ms: float
    code: int | None = None
    error: str | None = None


class ServerVerdict(msgspec.Struct, omit_defaults=True):
    """What the server's own policies said of a call."""

    verdict: Verdict
    policy: str | None = None
    rule: str | None = None
    reason: str | None = None


class Record(msgspec.Struct, omit_defaults=True):
    time: float
    agent: str
    session: str
    hook: str
    verdict: Verdict
    duration_ms: float
    cwd: str | None = None
    home: str | None = None
    tool: LoggedTool | None = None
    policy: str | None = None
    policy_hash: str | None = None
    reason: str | None = None
    rewritten: bool = False
    faults: list[Fault] = []
    audit: list[Audit] = []
    policy_ms: dict[str, float] = {}
    # The project's root, where that is not `cwd`.
    project: str | None = None
    rule: str | None = None
    tasks: list[LoggedTask] = []
    # The policies that took text out of a tool's output.
    redacted: list[str] = []
    lifted: list[Lift] = []
    # For a stop that can be allowed: the digest of the whole call, and the policy's suggestion of a setting.
    call: str | None = None
    unless: dict[str, str] = {}
    # On a server: the name of the token that asked.
    user: str | None = None
    # On a server: the release that was live.
    release: int | None = None
    # The call as it ran, if a policy changed its commands, paths or URLs.
    rewritten_tool: LoggedTool | None = None
    # By policy that faulted: the SHA-256 of its source.
    fault_hashes: dict[str, str] = {}
    # In a server's log: `verdict`, `policy`, `rule` and `reason` are the word of the user's machine, as `lifted` is.
    reported: bool = False
    # With `reported`, if the server judged the call.
    server_verdict: ServerVerdict | None = None
    # The server did not judge the call. In its log, the whole record came later from the client, `time` included.
    offline: bool = False
    # In a user's log: the URL of the server whose verdict this is.
    server: str | None = None
    # Set when it is read, and on SQLite when it has been written.
    id: int | None = None

    @classmethod
    def of(cls, hook: str, event: Event, verdict: Verdict, milliseconds: float) -> "Record":
        place = (event.cwd, event.home)
        return cls(time.time(), event.agent, event.session, hook, verdict, milliseconds, *place, user=event.user)


def column_text(text: str) -> str:
    """PostgreSQL takes no NUL. The record has the text whole."""
    return one_line(text, _LONGEST_COLUMN)


def masked_tool(tool: LoggedTool, record: Record) -> LoggedTool:
    stop = None
    if record.verdict in STOPS or record.audit or record.lifted:
        stop = " ".join(filter(None, (record.reason, *(each.reason for each in record.audit))))
    names = {name: safe_text(text) for name in _NAMES if (text := getattr(tool, name))}
    lists = {name: safe_texts(texts, stop) for name in _LISTS if (texts := getattr(tool, name))}
    is_shorter = any(is_cut(text) and text not in getattr(tool, name) for name in lists for text in lists[name])
    return msgspec.structs.replace(tool, **names, **lists, cut=tool.cut or is_shorter)


def masked(record: Record) -> Record:
    """Copies what it masks, as the decision shares its lists with the record."""
    own = record.server_verdict
    return msgspec.structs.replace(
        record,
        tool=record.tool and masked_tool(record.tool, record),
        rewritten_tool=record.rewritten_tool and masked_tool(record.rewritten_tool, record),
        server_verdict=own and msgspec.structs.replace(own, reason=own.reason and safe_text(own.reason)),
        reason=record.reason and safe_text(record.reason),
        unless={key: entry for key, entry in record.unless.items() if not has_secrets(entry)},
        faults=[Fault(fault.policy, fault.kind, safe_text(fault.message)) for fault in record.faults],
        audit=[msgspec.structs.replace(each, reason=each.reason and safe_text(each.reason)) for each in record.audit],
    )


def is_plain(record: Record) -> bool:
    """Whether one search shows that there is nothing to mask or cut, as in most records."""
    texts = [record.reason or "", *record.unless.values()]
    if tool := record.tool:
        texts += (tool.name, *tool.commands, *tool.paths, *tool.urls)
        if tool.cwd or tool.server:
            texts += filter(None, (tool.cwd, tool.server, tool.server_tool))
    if record.server_verdict or record.rewritten_tool:
        return False
    if record.faults or record.audit or len(texts) > MOST_ITEMS or sum(map(len, texts)) > LONGEST_TEXT:
        return False
    return not has_secrets("\n".join(texts))


def row_of(record: Record) -> tuple[float, str, str, str, str, str | None, str]:
    """The time, the `COLUMNS`, and the whole."""
    try:
        text = jsonio.encode(record if is_plain(record) else masked(record)).decode()
    except UnicodeEncodeError:
        # Python keeps a file name that is not UTF-8 as lone surrogates, and one such row would stop all after it.
        mended = json.dumps(msgspec.to_builtins(record), ensure_ascii=False).encode(errors="replace")
        return row_of(msgspec.json.decode(mended, type=Record))
    return record.time, record.agent, record.session, record.hook, record.verdict, record.policy, text
