"""`sandhost test`: evaluates a test file in the jail, and puts its cases to the policy through the real engine."""

import contextlib
import logging
import shlex
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import NamedTuple

from sandhost.authoring.cases import Case, Step, read_cases
from sandhost.authoring.mocked_host import MockedHost
from sandhost.authoring.returns import wrong_returns
from sandhost.config.entry import Entry
from sandhost.config.folder import policy_files, policy_name
from sandhost.config.schema import PolicySettings
from sandhost.config.settings import configured, named_permissions
from sandhost.errors import BadInput
from sandhost.model.decisions import HOST, Decision, Message
from sandhost.model.host_calls import ANY_TASK, WILDCARDS
from sandhost.model.permissions import check_permission, covers
from sandhost.policies.inspection import inspect, read_data
from sandhost.policies.policy import LoadedPolicy
from sandhost.storage.shared import SharedValues
from sandhost.util import jsonio
from sandhost.util.logs import log
from sandhost.util.text import one_line

_DROPPED = "takes no result; it was dropped"


class Outcome(NamedTuple):
    case: str
    # Empty if the case passed.
    mismatches: list[str]


async def run_file(path: Path, checks_returns: bool = True) -> AsyncIterator[Outcome]:
    """Raises `BadInput` if the test file or its policy does not load. The user's config plays no part."""
    policy = path.with_stem(policy_name(path))
    policy = next((file for file in policy_files(path.parent) if file.name.lower() == policy.name.lower()), policy)
    cases = read_cases(await read_data(Entry(policy.stem, path, "own", PolicySettings())), str(path))
    entry = Entry(policy.stem, policy, "own", PolicySettings())
    (declared,) = await inspect([entry])
    if not isinstance(declared, LoadedPolicy):
        raise BadInput(declared.problem)
    if checks_returns and (problems := wrong_returns(declared)):
        yield Outcome("what its hooks return", problems)

    def entry_for(case: Case) -> Entry:
        grants = _usual_grants(declared, case) if case.allow is None else case.allow
        for grant in grants:
            check_permission(grant)
        return entry._replace(settings=PolicySettings(grants=tuple(grants), config=case.config))

    mocked = MockedHost([entry_for(cases[0])])
    mocked.mocks.results = cases[0].mocks
    async with contextlib.AsyncExitStack() as stack:
        with _captured_log():
            host = await stack.enter_async_context(mocked.host)
        for number, case in enumerate(cases, 1):
            mocked.mocks.results, mocked.mocks.shared = case.mocks, SharedValues.of(case.shared)
            if mocked.entries != [entry_for(case)] or host.problems:
                mocked.entries = [entry_for(case)]
                with _captured_log():
                    await host.reload()
            mismatches = list(host.problems)
            for position, step in enumerate(case.steps, 1):
                where = f"step {position}: " if len(case.steps) > 1 else ""
                found = await _run_step(mocked, case, step, f"case-{number}", checks_returns)
                mismatches += [where + each for each in found]
            yield Outcome(f"case {number}: {one_line(case.name or case.steps[0].label, 100)}", mismatches)


def _usual_grants(policy: LoadedPolicy, case: Case) -> list[str]:
    """All that it asks for. A wildcard stands for what is mocked, and for the tasks in its settings."""
    asked, settings = policy.permissions.asked, policy.manifest.settings
    mocks = [each.mocks for each in (case, *case.steps)]
    named = [f"fetch:{url.partition('?')[0]}" for each in mocks for url in each.get("fetch", ())]
    named += [f"run:{task}" for each in mocks for task in each.get("run", ())]
    with contextlib.suppress(BadInput):  # the case then fails, as the policy does not load
        named += named_permissions(settings, configured(settings, case.config)).get(ANY_TASK, ())
    return sorted(
        {*asked - WILDCARDS, *(each for each in named if any(covers(wide, each) for wide in asked & WILDCARDS))}
    )


async def _run_step(mocked: MockedHost, case: Case, step: Step, session: str, checks_returns: bool) -> list[str]:
    mocks = mocked.mocks
    mocks.sent.clear()
    mocks.results = mocks.results | {name: mocks.results.get(name, {}) | given for name, given in step.mocks.items()}
    event = case.event_of(step, session)
    with _captured_log() as logged:
        if step.slash is None:
            decision = await mocked.host.decide(event)
        else:
            verb, *argv = shlex.split(step.slash) or [""]
            result = await mocked.host.run_command(verb, argv, event)
            reply = Message("", "notify", "info", result.message)
            decision = Decision("continue" if result.ok else "block", messages=[*result.messages, reply])
    mismatches = list(_compare(step, decision, mocks.sent, logged))
    if checks_returns and not step.message and any(line.endswith(_DROPPED) for line in logged):
        mismatches.append(f"{event.hook} {_DROPPED}")
    return mismatches and mismatches + [f"log: {line}" for line in logged]


@contextlib.contextmanager
def _captured_log() -> Iterator[list[str]]:
    lines: list[str] = []

    def capture(record: logging.LogRecord) -> bool:
        # The host's own lines repeat the faults, which are reported anyway.
        if not (line := record.getMessage()).startswith(f"[{HOST} "):
            lines.append(line)
        return False

    log.addFilter(capture)
    try:
        yield lines
    finally:
        log.removeFilter(capture)


def _compare(step: Step, decision: Decision, sent: list[str], logged: list[str]) -> Iterator[str]:
    if step.expect and step.expect != decision.verdict:
        yield f"expected {step.expect}, got {decision.verdict}" + (f": {decision.reason}" if decision.reason else "")
    # A fault can give the expected verdict by accident.
    yield from (
        f"unexpected {fault.kind} fault: {fault.message}" for fault in decision.faults if fault.kind != step.fault
    )
    if step.fault and not decision.faults:
        yield f"expected a fault of kind {step.fault}, got none"
    replies = [str(block.get("text", "")) for block in decision.reply or ()]
    found = {
        "reason": decision.reason,
        "rule": decision.rule,
        "context": decision.context,
        "rewritten": decision.event and "\n".join(_strings(decision.event)),
        "message": "\n".join([*(message.text for message in decision.messages), *replies, *logged]),
        "sent": "\n".join(sent),
        "shown": step.output if decision.output is None else decision.output,
    }
    for field, actual in found.items():
        wanted, got = getattr(step, field), _shown(actual) if actual else "nothing"
        if isinstance(wanted, str) and wanted not in (actual or ""):
            yield f"expected {field} to contain {_shown(wanted)}, got {got}"
        elif isinstance(wanted, bool) and wanted != bool(actual):
            yield f"expected {field} to be {'something' if wanted else 'nothing'}, got {got}"
    if step.hidden is not None and step.hidden not in (step.output or ""):
        yield f"{_shown(step.hidden)} is not in the output, so it cannot be hidden"
    elif step.hidden is not None and step.hidden in (found["shown"] or ""):
        yield f"expected {_shown(step.hidden)} to be hidden, but the model reads it"


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value


def _shown(text: str) -> str:
    return jsonio.encode(text[:300]).decode()
