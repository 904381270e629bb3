"""`event.tool`: one view of a tool call, the same for every agent."""

from sandhost.util.jsonio import Json, as_object, as_text
from sandhost.views.effects import POWERSHELL_TOOLS
from sandhost.views.tool_reader import ATTACHMENTS, INPUT_KEYS, ToolReader

_BESIDE_A_COMMAND = INPUT_KEYS - {"command"}


class Tool:
    __slots__ = ("_call", "commands", "missing", "view")

    view: Json
    # Each distinct one.
    commands: tuple[str, ...]
    # What a guard would need of this call and cannot be given.
    missing: str | None

    def __init__(self, call: Json, cwd: str | None, home: str | None) -> None:
        """`call` is an ACP `toolCall`, with earlier updates merged in."""
        self._call, given, name = call, call.get("rawInput"), _name(call)
        # The usual call is one shell command, with nothing else to search.
        if (
            type(given) is dict
            and type(command := given.get("command")) is str
            and call.get("kind") == "execute"
            and _BESIDE_A_COMMAND.isdisjoint(given)
            and ATTACHMENTS.isdisjoint(call)
            and command.strip()
            and name not in POWERSHELL_TOOLS
        ):
            self.view = {"name": name or "execute", "kind": "execute", "paths": [], "urls": [], "input": given}
            self.commands, self.missing = (command,), None
        else:
            reader = ToolReader(call, name, cwd, home)
            self.view, self.commands, self.missing = reader.view, tuple(reader.commands), reader.missing

    def with_command(self, old: str, new: str) -> Json:
        """The fields of the tool call that change when the command `old` becomes `new`."""
        return ToolReader(self._call, _name(self._call), None, None).with_command(old, new)


def _name(call: Json) -> str:
    claude = as_object(as_object(call["_meta"]).get("claudeCode")).get("toolName") if "_meta" in call else None
    return as_text(call.get("name") or claude or call.get("title"))
