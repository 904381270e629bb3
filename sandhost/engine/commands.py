"""Slash commands: who owns a verb, and what its handler may return."""

from typing import Any, NamedTuple

from sandhost.decisions import Message
from sandhost.engine.effects import CommandSpec
from sandhost.engine.policy import Policy
from sandhost.errors import PolicyFault
from sandhost.jail.frames import readable
from sandhost.logs import log
from sandhost.text import plain_lines

_LONGEST_MESSAGE = 50_000


class CommandResult(NamedTuple):
    ok: bool
    message: str
    messages: list[Message]


class Verbs:
    """A verb stays with the policy that has it, through reloads. A free one goes to the first policy in order."""

    def __init__(self) -> None:
        self.owners: dict[str, Policy] = {}
        self._refused: set[tuple[str, str]] = set()

    def update(self, policies: list[Policy]) -> None:
        by_name = {policy.name: policy for policy in policies}
        owners = {
            verb: by_name[owner.name]
            for verb, owner in self.owners.items()
            if owner.name in by_name and verb in by_name[owner.name].commands
        }
        refused = {
            (policy.name, verb)
            for policy in policies
            for verb in policy.commands
            if owners.setdefault(verb, policy) is not policy
        }
        for name, verb in refused - self._refused:
            log.warning('[%s] the command "%s" belongs to the policy "%s"', name, verb, owners[verb].name)
        self.owners, self._refused = owners, refused

    def specs(self) -> list[CommandSpec]:
        return [owner.commands[verb] for verb, owner in sorted(self.owners.items())]


def read_result(value: Any) -> tuple[bool, str]:
    if value is None:
        return True, ""
    if isinstance(value, dict) and value.keys() <= {"ok", "message"}:
        ok, message = value.get("ok", True), readable(value.get("message", ""))
        if isinstance(ok, bool) and isinstance(message, str):
            return ok, plain_lines(message[:_LONGEST_MESSAGE])
    raise PolicyFault("error", "a command must return nothing, or a table with ok (a boolean) and message (a string)")
