"""`sandhost push --dry-run`: which logged tool calls a release would judge otherwise than the live one does."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple

from sandhost.authoring.mocked_host import MockedHost
from sandhost.authoring.replay import USED_THE_HOST, event_of, gap_in, reads_more
from sandhost.config.entry import Entry
from sandhost.engine.merge import STRICTNESS
from sandhost.errors import BadInput
from sandhost.model.decisions import HOST, STOPS, Decision
from sandhost.policies.sources import read_version
from sandhost.storage.records import Record


class Difference(NamedTuple):
    record: Record
    # Each is a verdict, "rewrite", or "audit" for a stop that is only recorded.
    before: str
    after: str
    # From the policy that objects or, if none does any more, from the one that did.
    reason: str


def _only_in(these: list[Entry], others: list[Entry]) -> list[Entry]:
    known = {entry.name: (read_version(entry), entry.settings) for entry in others}
    return [entry for entry in these if known.get(entry.name) != (read_version(entry), entry.settings)]


def _outcome(decision: Decision) -> tuple[str, str]:
    audited = [each for each in decision.audit if each.verdict in STOPS]
    if decision.verdict != "continue":
        return decision.verdict, f"{decision.policy}: {decision.reason or decision.verdict}"
    if audited:
        return "audit", f"{audited[0].policy} would {audited[0].verdict}: {audited[0].reason or ''}"
    return "rewrite" if decision.event else "continue", ""


class DryRun:
    """It runs only the policies that differ. What the others decided is in the log."""

    def __init__(self, live: list[Entry], new: list[Entry]) -> None:
        self._entries = (_only_in(live, new), _only_in(new, live))
        self.replayed = 0
        # By reason: how many calls could not be reproduced.
        self.skipped: Counter[str] = Counter()

    async def differences(self, records: Iterable[Record]) -> AsyncIterator[Difference]:
        live, new = (MockedHost(entries) for entries in self._entries)
        changed = [entry for entries in self._entries for entry in entries]
        needs_more = any(reads_more(read_version(entry)) for entry in changed)
        replaced = {HOST, None, *(entry.name for entry in changed)}
        async with live.host, new.host:
            if problems := live.host.problems + new.host.problems:
                raise BadInput(f"a dry run has no network, and cannot load this: {problems[0]}")
            for record in records:
                if record.tool is None:
                    continue
                if gap := gap_in(record.tool, needs_more):
                    self.skipped[gap] += 1
                    continue
                live.mocks.sent.clear()
                new.mocks.sent.clear()
                decisions = [await each.host.decide(event_of(record, record.tool)) for each in (live, new)]
                if live.mocks.sent or new.mocks.sent:
                    self.skipped[USED_THE_HOST] += 1
                    continue
                self.replayed += 1
                if (logged := record.server_verdict or record).policy not in replaced:
                    other = Decision(logged.verdict, logged.policy, logged.reason)
                    decisions = [max(other, each, key=lambda one: STRICTNESS[one.verdict]) for each in decisions]
                (before, old_reason), (after, new_reason) = map(_outcome, decisions)
                if before != after:
                    yield Difference(record, before, after, new_reason or (old_reason and f"no longer {old_reason}"))
