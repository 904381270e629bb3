"""`sandhost replay`: what a policy would have said to the tool calls in the log."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple

from sandhost.adapters.agents import support
from sandhost.adapters.agents.dialect import Moment
from sandhost.adapters.agents.dialects import AGENTS
from sandhost.authoring.mocked_host import MockedHost
from sandhost.detection import MASK
from sandhost.engine.merge import STRICTNESS
from sandhost.errors import BadInput
from sandhost.model.catalogue import TOOL_PERMISSION
from sandhost.model.decisions import Decision
from sandhost.model.events import Event
from sandhost.policies.policy import LoadedPolicy
from sandhost.storage.cutting import LONGEST_TEXT, MOST_ITEMS
from sandhost.storage.records import LoggedTool, Record
from sandhost.storage.versions import Version

USED_THE_HOST = "the policy used the network, the disk or a task"

# A policy whose code has none of these words cannot read more of a call than the log keeps.
_READS_MORE = re.compile(r"\b(?:content|rawInput|raw)\b")


class Change(NamedTuple):
    record: Record
    decision: Decision


class Replay:
    def __init__(self, mocked: MockedHost) -> None:
        self._mocked = mocked
        self.replayed = 0
        # By reason: how many decisions could not be reproduced.
        self.skipped: Counter[str] = Counter()

    async def changes(self, records: Iterable[Record]) -> AsyncIterator[Change]:
        async with self._mocked.host as host:
            policy = host.policies[-1]
            if host.problems or not isinstance(policy, LoadedPolicy):
                raise BadInput(host.problems[0])
            needs_more = reads_more(policy.version)
            for record in (record for record in records if record.hook in policy.hooks):
                if record.hook != TOOL_PERMISSION.name or record.tool is None:
                    self.skipped[f"{record.hook} events are not kept"] += 1
                elif any(lift.policy == policy.name for lift in record.lifted):
                    self.skipped["you had allowed it"] += 1
                elif gap := gap_in(record.tool, needs_more):
                    self.skipped[gap] += 1
                else:
                    self._mocked.mocks.sent.clear()
                    decision = await host.decide(event_of(record, record.tool))
                    if self._mocked.mocks.sent:
                        self.skipped[USED_THE_HOST] += 1
                        continue
                    self.replayed += 1
                    if _would_change(record, decision, policy.name):
                        yield Change(record, decision)


def reads_more(version: Version) -> bool:
    return any(map(_READS_MORE.search, (version.source, *version.modules.values())))


def gap_in(tool: LoggedTool, needs_more: bool) -> str | None:
    """Why the log's record of this call will not do."""
    texts = (*tool.commands, *tool.paths, *tool.urls)
    if any(MASK in text for text in texts):
        return "a secret was masked"
    # Records from before `cut` show it only by their length.
    if tool.cut or any(len(text) == LONGEST_TEXT + 1 for text in texts) or len(texts) >= MOST_ITEMS:
        return "it was cut short"
    return "file contents and tool arguments are not kept" if needs_more and tool.kind in ("edit", "other") else None


def event_of(record: Record, tool: LoggedTool) -> Event:
    commands = {"command": tool.commands[0]} if len(tool.commands) == 1 else {"commands": tool.commands or None}
    arguments = {**commands, "paths": tool.paths, "urls": tool.urls, "cwd": tool.cwd}
    call = {"name": tool.name, "kind": tool.kind, "rawInput": {key: value for key, value in arguments.items() if value}}
    can_ask = record.agent not in AGENTS or support.can(record.agent, Moment.BEFORE_TOOL, "ask")
    place = (record.session, record.cwd, record.home, record.agent)
    return Event(record.hook, {"toolCall": call}, *place, can_ask=can_ask, project=record.project)


def _would_change(record: Record, decision: Decision, name: str) -> bool:
    """The policy takes the place of its namesake. What other policies decided stands, unless it is stricter."""
    if record.policy == name:
        return decision.verdict != record.verdict
    return STRICTNESS[decision.verdict] > STRICTNESS[record.verdict]
