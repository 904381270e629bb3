"""`sandhost stats`: which rules stop most, and which the person keeps allowing."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from sandhost.stops.allowing import why_not
from sandhost.stops.explaining import setting_lines
from sandhost.stops.finding import STOPS_QUERY, project_of
from sandhost.storage.query import LogReader, Query
from sandhost.storage.records import Record
from sandhost.storage.sqlite_file import SqliteFile

# A rule that has been allowed this often is in the person's way.
OFTEN = 2
# How far after a question its call's result is sought.
_NEARBY_RECORDS = 200


class RuleCount(msgspec.Struct, omit_defaults=False):
    policy: str
    rule: str | None
    stops: int = 0
    # How often the person let such a call through: by `sandhost allow`, or by answering yes.
    allowed: int = 0
    # The calls that passed under an allowance for a project or for everywhere.
    lifted: int = 0
    # What it would have stopped, in audit mode.
    audited: int = 0
    # What would end the stops that the person keeps allowing.
    command: str | None = None
    settings: list[str] = []


def _was_run(file: SqliteFile, asked: Record) -> bool:
    assert asked.id
    after = Query(session=(asked.session,), hook=("tool:post",), after=asked.id, before=asked.id + _NEARBY_RECORDS)
    return any(
        each.tool and asked.tool and each.tool.summary == asked.tool.summary for each in LogReader(file, after).read()
    )


def _records(file: SqliteFile, since: float) -> Iterator[Record]:
    return LogReader(file, Query(hook=STOPS_QUERY.hook, since=since, objected=True)).read()


def count_rules(file: SqliteFile, since: float) -> list[RuleCount]:
    """Those that stop most come first."""
    counts: dict[tuple[str, str | None], RuleCount] = {}
    stops: dict[int | None, Record] = {}
    allowed: dict[tuple[str, str | None], dict[int | None, Record | None]] = {}

    def count(policy: str, rule: str | None) -> RuleCount:
        return counts.setdefault((policy, rule), RuleCount(policy, rule))

    for record in _records(file, since):
        for entry in record.audit:
            count(entry.policy, entry.rule).audited += entry.verdict in STOPS_QUERY.verdict
        for lift in record.lifted:
            count(lift.policy, lift.rule).lifted += lift.scope in ("project", "always")
            allowed.setdefault((lift.policy, lift.rule), {})[lift.id] = stops.get(lift.id)
        if record.policy and record.verdict in STOPS_QUERY.verdict:
            count(record.policy, record.rule).stops += 1
            stops[record.id] = msgspec.structs.replace(record, tool=None, reason=None)
            if record.verdict == "ask" and _was_run(file, record):
                allowed.setdefault((record.policy, record.rule), {})[record.id] = stops[record.id]

    for key, given in allowed.items():
        counts[key].allowed = len(given)
        known = [stop for stop in given.values() if stop and not why_not(stop, "session")]
        if len(given) >= OFTEN and known and not counts[key].lifted:
            roots = {project_of(stop) for stop in known}
            scope = "project" if len(roots) == 1 and None not in roots else "always"
            counts[key].command = f"sandhost allow {known[-1].id} --{scope}"
            tables = Counter(filter(None, map(setting_lines, known)))
            counts[key].settings = [line for table, _ in tables.most_common(1) for line in table]
    found = [each for each in counts.values() if each.stops or each.audited or each.lifted]
    return sorted(found, key=lambda each: (-each.stops, -each.audited, each.policy, each.rule or ""))
