"""`ctx.run`: the person's task, with the files and the stdin that a policy gives it."""

import asyncio
import errno
import os
import signal
import time
from collections.abc import Callable
from typing import Any

from sandhost.broker.call import BrokeredCall, unavailable
from sandhost.broker.task_process import Outcome, TaskProcess, TaskProcesses
from sandhost.config.tasks import FILES, LONGEST_TASK_SECONDS, Task
from sandhost.errors import BadInput, CallFailed
from sandhost.library.path import contains
from sandhost.library.patterns import covered
from sandhost.storage.records import LoggedTask
from sandhost.util.jsonio import Json, as_object
from sandhost.util.text import quoted, unknown

_OPTIONS = ("files", "changed", "stdin")
_MOST_FILES = 4096
_LONGEST_PATH = 4096
# Of its own time. A task with the longest limit never gets quite all of it.
_NEARLY_ALL = 0.95
_SKIPPED = {"ok": True, "code": 0, "output": "", "skipped": True}
_CANCELLED = {
    "ok": False,
    "output": "",
    "cancelled": True,
    "error": "it was stopped: the turn or the session has ended",
}


class Run(BrokeredCall):
    def check(self) -> None:
        super().check()
        self._name, options = self.arguments
        for key in options.keys() - set(_OPTIONS):
            raise BadInput(unknown("option", str(key), _OPTIONS))
        self._are_changes = options.get("changed") is not None
        if self._are_changes and options.get("files") is not None:
            raise BadInput("give files or changed, not both")
        self._files = _read_files(options.get("changed" if self._are_changes else "files"))
        stdin = "" if options.get("stdin") is None else options["stdin"]
        if not isinstance(stdin, (str, bytes)):
            raise BadInput("stdin must be a string")
        self._stdin = stdin.encode() if isinstance(stdin, str) else stdin

    async def perform(self) -> Json:
        if self.caller.is_trial:
            return unavailable("no task runs in a dry run, or for a policy in audit mode") | {"output": ""}
        started = time.perf_counter()
        try:
            result = await self._run()
        except CallFailed as error:
            result = _failure(str(error))
        if not result.get("skipped"):
            milliseconds = round(1000 * (time.perf_counter() - started), 1)
            # What follows a colon names a policy's path, which may hold a secret.
            problem = result.get("error", "").partition(": ")[0] or None
            logged = LoggedTask(self.broker.policy, self._name, milliseconds, result.get("code"), problem)
            self.caller.done.setdefault("run", []).append(logged)
        return result

    async def _run(self) -> Json:
        root, event = self.caller.root, self.caller.event
        assert root
        assert event
        task = self.broker.network.tasks(root).get(self._name)
        if task is None:
            return self._undefined()
        files = await asyncio.to_thread(self._files_for, task, root) if self._files or self._are_changes else []
        if files is None:
            return _SKIPPED
        agents = os.environ if event.environment is None else event.environment
        environment = {"PATH": os.defpath} | {name: agents[name] for name in ("PATH", *task.env) if name in agents}
        argv = task.argv(files, event.home)
        with self.caller.running_task(task.seconds) as (seconds, stop):
            if stop.is_set() or (self.caller.abort and self.caller.abort.is_set()):
                return _CANCELLED
            outcome = await self._start(argv, environment, seconds, stop) if seconds else Outcome("timed out")
        if outcome.end != "timed out" or seconds > task.seconds * _NEARLY_ALL:
            return _result(outcome, argv[0], task.seconds)
        # This is not the task's own failure, so a policy should tell the person and not the model.
        return _failure(f"it was cut short, as {_whose_limit(event.task_seconds)}", output=outcome.output)

    async def _start(
        self, argv: list[str], environment: dict[str, str], seconds: float, stop: asyncio.Event
    ) -> Outcome:
        assert self.caller.root
        processes = self.broker.resource(TaskProcesses)
        try:
            process = TaskProcess(processes.take_reaper(), argv, environment, self.caller.root, self._stdin, seconds)
        except OSError as error:
            return Outcome("not started", error.errno)
        processes.add(process)
        return await _unless_stopped(process, stop, self.caller.abort)

    def _files_for(self, task: Task, root: str) -> list[str] | None:
        """None if the task has nothing to do."""
        files = self._inside(root, os.path.realpath)
        if task.files:
            top, *names = (os.fsencode(path).decode(errors="replace") for path in (os.path.realpath(root), *files))
            wanted = set(covered(task.files, names, {"root": top}))
            files = [path for path, name in zip(files, names, strict=True) if name in wanted]
        if self._are_changes and FILES in task.command:
            files = list(filter(os.path.isfile, files))
        return files or None

    def _inside(self, root: str, resolve: Callable[[str], str]) -> list[str]:
        """Each file as an absolute path, which no program takes for an option."""
        top, inside = resolve(root), []
        for path in self._files:
            if not path or "\0" in path or len(path) > _LONGEST_PATH:
                raise CallFailed(f"one of its files is not a path: {quoted(path)}")
            if contains(top, resolved := resolve(os.path.join(root, path))):
                inside.append(resolved)
            elif not self._are_changes:
                raise CallFailed(f"one of its files is outside the project: {quoted(path)}")
        return list(dict.fromkeys(inside))

    def _undefined(self) -> Json:
        return _failure(f"it is not defined; add [tasks.{self._name}] with a command to sandhost's config.toml")

    def describe(self) -> str:
        return " ".join(["run", self._name, *self._files, self._stdin.decode(errors="replace")]).rstrip()

    def mocked(self, results: Json) -> Json:
        try:
            if not self._inside(self.caller.root or "/", os.path.normpath) and self._are_changes:
                return _SKIPPED
        except CallFailed as error:
            return _failure(str(error))
        if self._name not in results:
            return self._undefined()
        given = as_object(results[self._name])
        code = given.get("code", None if "error" in given else int(given.get("ok") is False))
        return {"output": ""} | given | {"ok": code == 0} | ({} if code is None else {"code": code})


def _read_files(given: Any) -> list[str]:
    # In Lua an empty list is an empty table.
    if given is None or given == {}:
        return []
    if not isinstance(given, list | tuple) or not all(isinstance(path, str | bytes | os.PathLike) for path in given):
        raise BadInput("the files must be a list of paths")
    if len(given) > _MOST_FILES:
        raise BadInput(f"a task takes at most {_MOST_FILES} files")
    return list(map(os.fsdecode, given))


async def _unless_stopped(process: TaskProcess, *signals: asyncio.Event | None) -> Outcome:
    waits = [asyncio.create_task(each.wait()) for each in signals if each]
    try:
        await asyncio.wait([process.outcome, *waits], return_when=asyncio.FIRST_COMPLETED)
    finally:
        process.stop()
        for wait in waits:
            wait.cancel()
    return await asyncio.shield(process.outcome)


def _failure(why: str, **more: object) -> Json:
    return {"ok": False, "output": "", "error": why} | more


def _whose_limit(agents_seconds: float | None) -> str:
    if agents_seconds and agents_seconds < LONGEST_TASK_SECONDS:
        return f"the agent waits only {agents_seconds:g} s for this hook (`sandhost doctor` says if that can be raised)"
    return f"the tasks of one event have {LONGEST_TASK_SECONDS} s together"


def _result(outcome: Outcome, program: str, seconds: float) -> Json:
    printed = {"output": outcome.output} | ({"truncated": True} if outcome.left_out else {})
    status = outcome.status or 0
    match outcome.end:
        case "exited" if status >= 0:
            return {"ok": status == 0, "code": status} | printed
        case "exited":
            return (
                _failure(f"it was ended by signal {-status} ({signal.strsignal(-status)})", code=128 - status) | printed
            )
        case "timed out":
            return _failure(f"it timed out after {seconds:g} s", timedOut=True) | printed
        case "stopped":
            return _CANCELLED | printed
        case "not started" if status == errno.ENOENT:
            return _failure(f"{quoted(program)} was not found" + " in the agent's PATH" * (os.sep not in program))
        case "not started":
            return _failure(f"{quoted(program)} could not be started ({os.strerror(status)})")
    return _failure("the process that watched it was killed")
