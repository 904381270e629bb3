"""Checks the resident host, and that what it decides reaches the log."""

import contextlib
import os
import shlex
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from sandhost.doctor.finding import Finding, fail, ok, warn
from sandhost.errors import SandhostError, StoreError
from sandhost.home import Home
from sandhost.policies.policy import Policy
from sandhost.relay import control
from sandhost.storage.query import LogReader, Query
from sandhost.storage.records import HIDDEN_AGENT
from sandhost.storage.recovery import set_aside_files
from sandhost.storage.user_file import UserFile, find_damage
from sandhost.util.text import byte_size

_PROBE_COMMAND = "echo hello"
_LEAST_FREE_BYTES = 1 << 20


def check_store(home: Home, policies: list[Policy]) -> Iterator[Finding]:
    if damage := find_damage(home.database):
        # A host that met the damage would mend it, and the advice would be stale.
        yield fail(f"{home.database} is damaged ({damage})", "sandhost repair")
        return
    try:
        decision = control.ask(home, "check-own", _PROBE_COMMAND)["decision"]
        status = control.ask(home, "probe", session := str(uuid.uuid4()))
    except SandhostError as error:
        yield fail(str(error), _room_command(home) or "sandhost stop")
        return
    yield ok(f"the host answers, as process {status['pid']}")
    yield _check_log(home, session, status["store_problem"])
    for path in set_aside_files(home.database):
        yield warn(f"a damaged store was set aside as {path}; delete it once you miss nothing")

    # The rest has been reported. Only the host runs `setup`, and a hook.
    known = {policy.problem for policy in policies}
    for policy in (policy for policy in policies if not policy.problem):
        for problem in status["problems"]:
            if problem.startswith(f"{policy.entry.path}:") and problem not in known:
                yield fail(problem, shlex.join(["sandhost", "disable", policy.name]))
    for fault in decision.get("faults", ()):
        if fault["kind"] not in ("load", "permission") and str(home.database) not in fault["message"]:
            yield fail(
                f"on `{_PROBE_COMMAND}`: {fault['message']}", shlex.join(["sandhost", "disable", fault["policy"]])
            )


def _check_log(home: Home, session: str, problem: str | None) -> Finding:
    with contextlib.closing(UserFile(home.database, mends=False)) as store:
        try:
            is_logged = any(LogReader(store, Query(agent=[HIDDEN_AGENT], session=[session])).read())
        except StoreError as error:
            is_logged, problem = False, problem or str(error)
    room = _room_command(home)
    if is_logged and not room:
        return ok(f"a decision reaches the log in {home.database}")
    if room:
        free = byte_size(shutil.disk_usage(home.data).free)
        return fail(f"the disk that holds {home.database} is full, with {free} free; find something to delete", room)
    return fail(f"decisions do not reach the log: {problem or 'the host writes elsewhere'}", _store_command(home))


def _room_command(home: Home) -> str | None:
    """If the disk is full: a command that shows what fills it."""
    folder = next(filter(os.path.isdir, (home.data, *home.data.parents)))
    if shutil.disk_usage(folder).free >= _LEAST_FREE_BYTES:
        return None
    disk = next(filter(os.path.ismount, (folder.resolve(), *folder.resolve().parents)))
    top = Path.home() if Path.home().is_relative_to(disk) else disk
    return f"du -xhd1 {shlex.quote(str(top))} | sort -h"


def _store_command(home: Home) -> str:
    path = home.database
    if not all(os.access(each, os.R_OK | os.W_OK) for each in (home.data, *home.data.glob(f"{path.name}*"))):
        return f'sudo chown -R "$USER" {shlex.quote(str(home.data))} && chmod -R u+rwX {shlex.quote(str(home.data))}'
    return "sandhost stop && sandhost repair --force"
