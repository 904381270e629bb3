"""Checks the resident host and its store."""

from collections.abc import Iterator

from sandhost.doctor.finding import Finding, fail, ok
from sandhost.engine.policy import Slot
from sandhost.errors import SandhostError
from sandhost.home import Home
from sandhost.resident import control

_PROBE_COMMAND = "echo hello"


def check_store(home: Home, policies: list[Slot]) -> Iterator[Finding]:
    try:
        decision = control.ask(home, "check", _PROBE_COMMAND)["decision"]
        status = control.status(home) or {}
    except SandhostError as error:
        yield fail(str(error), "sandhost stop")
        return
    yield ok(f"the host answers, as process {status.get('pid')}")
    known_problems = {policy.problem for policy in policies}
    for problem in status.get("problems", ()):
        if problem not in known_problems and str(home.config) not in problem:
            yield fail(problem, "sandhost reload")
    for fault in decision.get("faults", ()):
        if fault["kind"] not in ("load", "permission"):
            yield fail(f"on `{_PROBE_COMMAND}`: {fault['message']}", f"sandhost disable {fault['policy']}")
