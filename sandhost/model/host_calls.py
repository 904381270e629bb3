"""Each call from a script to the host, declared once.

From a declaration come the member of `ctx` in Lua, Starlark and Python with its checks of the arguments, the
permission, the key that mocks it in a test case, and the editor's annotation. A class in `broker/` does the work.
"""

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from sandhost.errors import BadInput
from sandhost.model.urls import Address
from sandhost.util.text import quoted

# These ask for whichever URL prefixes or tasks the user grants. They cannot themselves be granted.
ANY_URL = "fetch:*"
ANY_TASK = "run:*"
WILDCARDS = frozenset((ANY_URL, ANY_TASK))
ANY_FILE = "read:/**"

# The host speaks these itself: with them a policy could answer for the host or take it off a session.
_HOST_METHODS = (
    "initialize",
    "session/attach",
    "session/detach",
    "hydra-acp/transformer/",
    "hydra-acp/message/",
    "hydra-acp/connection/",
    "hydra-acp/commands/",
)


class Parameter(NamedTuple):
    name: str
    # A table is a dict in Starlark and Python, where keyword arguments that name no parameter go into it.
    type: Literal["string", "number", "table", "list", "any"]
    # How an error message names it.
    label: str
    is_optional: bool = False
    annotation: str = ""


class HostCall(NamedTuple):
    """Its permission has its name. With a `subject`, that is `NAME:SUBJECT`, and covers the first argument.

    A name such as `shared.get` puts it in a group.
    """

    name: str
    parameters: tuple[Parameter, ...]
    # The annotation of its result.
    returns: str
    # `module:class`, imported when it is first called.
    implementation: str
    # Given the subject: completes "It could ...", for the person who is asked to grant it. None if it needs no grant.
    risk: Callable[[str], str] | None
    # What the subject is, and an example.
    subject: tuple[str, str] | None = None
    # Raises `BadInput` for a subject that cannot be granted.
    check_subject: Callable[[str], None] = lambda subject: None
    # It uses the disk or the programs of the machine that the session is on, and elsewhere says that it cannot.
    is_local: bool = False

    @property
    def is_mocked(self) -> bool:
        """Whether a test case gives its results under its name. A group has data of its own."""
        return "." not in self.name

    @property
    def annotation(self) -> str:
        """Its line in the class `sandhost.Context`, or in that of its group."""
        typed = (f"{each.name}{'?' * each.is_optional}: {each.annotation or each.type}" for each in self.parameters)
        return f"---@field {self.name.rpartition('.')[2]} fun({', '.join(typed)}): {self.returns}"


def _check_prefix(prefix: str) -> None:
    if Address.parse(prefix).url.raw_query_string or "*" in prefix:
        raise BadInput(f"{quoted(f'fetch:{prefix}')} must be a plain URL prefix, with no query or wildcard")


def _risk_of_fetch(prefix: str) -> str:
    if prefix.startswith("/"):
        return f"read and change {prefix} on the hydra daemon, in your name"
    place = "each URL that you grant" if prefix == "*" else prefix
    return f"send all that it sees (prompts, commands, file contents) to {place}"


def _check_method(method: str) -> None:
    if method.startswith(_HOST_METHODS):
        raise BadInput(f"{quoted(method)} belongs to the host and cannot be granted")


def _check_glob(glob: str) -> None:
    if ".." in glob.split("/"):
        raise BadInput(f'{quoted(f"read:{glob}")} must not hold "..": start it with / or ~/ to leave the project')


def _risk_of_read(glob: str) -> str:
    if f"read:{glob}" == ANY_FILE:
        return "read any file that you can, keys and passwords included"
    return f"read every file that matches {glob}{'' if glob.startswith(('/', '~/')) else ' in each of your projects'}"


def _check_task(name: str) -> None:
    if not re.fullmatch(r"\w[\w.:-]{0,63}", name, re.ASCII):
        raise BadInput(f'{quoted(name)} cannot be the name of a task: use letters, digits, "-" and "_", as in "lint"')


def _risk_of_run(name: str) -> str:
    task = "each task that you grant" if name == "*" else f'your task "{name}"'
    return f"start {task} and read what it prints. A task runs the project's code as you, outside any sandbox"


_KEY = Parameter("key", "string", "the key")
_SECONDS = Parameter("seconds", "number", "seconds", True)
_PATHS = Parameter("paths", "list", "the paths", annotation="(string|sandhost.Selection)[]")

HOST_CALLS = {
    call.name: call
    for call in (
        HostCall(
            "fetch",
            (
                Parameter("url", "string", "the URL"),
                Parameter("options", "table", "the options", True, "sandhost.Request"),
            ),
            "sandhost.Reply",
            "sandhost.broker.fetch:Fetch",
            _risk_of_fetch,
            ("a URL prefix", "https://example.com/api/"),
            _check_prefix,
        ),
        HostCall(
            "rpc",
            (Parameter("method", "string", "the method"), Parameter("params", "table", "the params", True)),
            "any",
            "sandhost.broker.daemon:Rpc",
            lambda method: f"call {method} on the hydra daemon, in your name, for its own session",
            ("a method", "hydra-acp/agents/list"),
            _check_method,
        ),
        HostCall(
            "inspect",
            (_PATHS,),
            "sandhost.Inspection",
            "sandhost.broker.disk:Inspect",
            lambda _: "learn the names and sizes of all your files, and which have changes that are not committed",
            is_local=True,
        ),
        HostCall(
            "keep",
            (_PATHS,),
            "sandhost.Kept",
            "sandhost.broker.disk:Keep",
            lambda _: "fill the store of `sandhost undo` with copies of your files, and so push older copies out",
            is_local=True,
        ),
        HostCall(
            "read",
            (
                Parameter("path", "string", "the path"),
                Parameter("options", "table", "the options", True, "{ committed?: boolean }"),
            ),
            "sandhost.Text",
            "sandhost.broker.disk:Read",
            _risk_of_read,
            ("a glob", "docs/*.md"),
            _check_glob,
            is_local=True,
        ),
        HostCall(
            "run",
            (
                Parameter("task", "string", "the task"),
                Parameter("options", "table", "the options", True, "sandhost.TaskInput"),
            ),
            "sandhost.TaskResult",
            "sandhost.broker.tasks:Run",
            _risk_of_run,
            ("a task", "lint"),
            _check_task,
            is_local=True,
        ),
        HostCall(
            "allowed", (Parameter("rule", "string", "the rule"),), "boolean", "sandhost.broker.allowed:Allowed", None
        ),
        HostCall("shared.get", (_KEY,), "any", "sandhost.broker.shared:Get", None),
        HostCall(
            "shared.set",
            (_KEY, Parameter("value", "any", "the value", True), _SECONDS),
            "nil",
            "sandhost.broker.shared:Set",
            None,
        ),
        HostCall(
            "shared.add",
            (_KEY, Parameter("amount", "number", "the amount"), _SECONDS),
            "number",
            "sandhost.broker.shared:Add",
            None,
        ),
    )
}


def signatures() -> dict[str, Any]:
    """What a worker needs to make the members of `ctx`: by name, a call's parameters, or a group's own signatures."""
    members: dict[str, Any] = {}
    for call in HOST_CALLS.values():
        group, _, name = call.name.rpartition(".")
        (members.setdefault(group, {}) if group else members)[name] = [list(each[:4]) for each in call.parameters]
    return members
