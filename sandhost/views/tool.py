"""`event.tool`: one view of a tool call, whatever the agent calls its arguments."""

import re
from typing import Any

from sandhost import jsonio
from sandhost.jsonio import Json, as_list, as_object, as_text
from sandhost.library.path import normalise
from sandhost.views.commands import COMMAND_KEYS, Command, Unreadable, find_commands, replace_command
from sandhost.views.patches import read_patch

KINDS = ("read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode", "other")
_FILE_KINDS = ("read", "edit", "delete", "move", "search")
CHANGING_KINDS = ("edit", "delete", "move")


def _roles(**keys: str) -> dict[str, str]:
    return {key: role for role, names in keys.items() for key in names.split()}


_ROLES = _roles(
    path="path paths file_path file_paths filePath filePaths filepath file files filename fileName absolutePath "
    "absolute_path abs_path notebook_path target_file old_path new_path oldPath newPath",
    move="source destination",
    folder="cwd workdir working_directory dir_path directory",
    url="url urls uri",
    content="content contents file_text new_text newText new_string newString new_str new_source diff",
    patch="input patch patchText command",
    nested="edits requests",
    include="include",
    prompt="prompt",
)
_OTHER_INPUT = frozenset((*_ROLES, *COMMAND_KEYS)) - {"command"}
_ATTACHMENTS = frozenset(("locations", "path", "content"))
_OUTPUT_KEYS = ("stdout", "stderr", "output", "result", "text", "llmContent", "content", "error")
_URL = re.compile(r"https?://[^\s<>\"'`]+", re.IGNORECASE)


class Tool:
    _folder = ""

    def __init__(self, call: Json, cwd: str | None, home: str | None, finished: bool) -> None:
        """`call` is an ACP `toolCall`, with earlier updates merged in."""
        self._call = call
        self._kind = kind = call["kind"] if call.get("kind") in KINDS else "other"
        self._paths: list[str] = []
        self._urls: list[str] = []
        self._contents: list[str] = []
        self.view: Json = {"name": _name(call) or kind, "kind": kind}
        view = self.view
        tool_input: Any = call.get("rawInput")
        is_plain = kind == "execute" and isinstance(tool_input, dict) and _OTHER_INPUT.isdisjoint(tool_input)
        if is_plain and isinstance(command := tool_input.get("command"), str) and command.strip():
            self.commands = {command: [Command(command, ("command",))]}  # the usual case, with nothing to search
        else:
            self.commands = self._find_commands()
            self._read_input(tool_input)
        if kind == "fetch" or not _ATTACHMENTS.isdisjoint(call):
            self._read_attachments()

        if self._folder:
            view["cwd"] = cwd = normalise(self._folder, cwd, home)
        view["paths"] = self._paths and list({normalise(path, cwd, home): None for path in self._paths if path})
        view["urls"] = self._urls and list(dict.fromkeys(self._urls))
        if self._contents:
            view["content"] = "\n".join(self._contents)
        if finished and (output := _output(call)) is not None:
            view["output"] = output

    @property
    def missing(self) -> str | None:
        """What a guard would need of this call and cannot be given."""
        if self._kind == "execute" and not self.commands:
            return "command"
        return "path" if self._kind in CHANGING_KINDS and not self.view["paths"] else None

    def _find_commands(self) -> dict[str, list[Command]]:
        """Each distinct command, with all the places that hold it."""
        tool_input = self._call.get("rawInput")
        found: list[Command] = []
        if self._kind == "execute" and not tool_input:
            if title := as_text(self._call.get("title")).strip():
                # Some agents set the command in backticks, as Markdown.
                is_markup = title[0] == title[-1] == "`" and title.count("`") == 2
                found = [Command(title[1:-1] if is_markup else title, ())]
        elif self._kind == "execute" or (self._kind == "other" and isinstance(tool_input, dict)):
            try:
                found = find_commands(tool_input)
            except Unreadable:
                return {}
        commands: dict[str, list[Command]] = {}
        for command in found:
            commands.setdefault(command.text, []).append(command)
        return commands

    def with_command(self, old: str, new: str) -> Json:
        """The fields of the tool call that change when the command `old` becomes `new`."""
        tool_input = self._call.get("rawInput")
        if not tool_input:
            return {"title": new}
        for command in self.commands[old]:
            tool_input = replace_command(tool_input, command.place, new)
        return {"rawInput": tool_input}

    def _read_input(self, value: Any, role: str | None = None) -> None:
        if isinstance(value, str):
            self._read_text(value, role)
        elif isinstance(value, list):
            for item in value:
                self._read_input(item, role)
        elif isinstance(value, dict) and role != "content":
            for key, item in value.items():
                if key in _ROLES:
                    self._read_input(item, _ROLES[key])

    def _read_text(self, text: str, role: str | None) -> None:
        kind = self._kind
        if role in ("patch", None) and kind in CHANGING_KINDS:
            patch = read_patch(text)
            self._paths += patch.paths
            self._contents += [patch.added] if patch.paths else []
        elif role == "folder" and kind == "execute":
            self._folder = text
        elif (
            role in ("path", "folder")
            or (role in ("move", None) and kind in _FILE_KINDS)
            or (role == "include" and kind == "read")
        ):
            self._paths.append(text)
        elif role == "url":
            self._urls.append(text)
        elif role in ("prompt", None) and kind == "fetch":
            self._urls += [url.rstrip(".,;:!?)") for url in _URL.findall(text)]
        elif role == "content" and kind in ("edit", "other"):
            self._contents.append(text)

    def _read_attachments(self) -> None:
        call = self._call
        for location in as_list(call.get("locations")):
            self._paths.append(as_text(as_object(location).get("path")))
        # `file:edited` has its path at the top.
        self._paths.append(as_text(call.get("path")))
        has_content = bool(self._contents)
        for item in map(as_object, as_list(call.get("content"))):
            if item.get("type") == "diff":
                self._paths.append(as_text(item.get("path")))
                if not has_content:
                    self._contents.append(as_text(item.get("newText")))
        if self._kind == "fetch" and not self._urls:
            self._read_text(as_text(call.get("title")), None)


def _name(call: Json) -> str:
    claude = as_object(as_object(call["_meta"]).get("claudeCode")) if "_meta" in call else {}
    return as_text(call.get("name") or claude.get("toolName") or call.get("title"))


def _texts(value: Any) -> list[str]:
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    if isinstance(value, dict):
        return [text for key in _OUTPUT_KEYS if key in value for text in _texts(value[key])]
    return [value] if isinstance(value, str) else []


def _output(call: Json) -> str | None:
    raw = call.get("rawOutput")
    if texts := _texts(raw) or _texts(call.get("content")):
        return "\n".join(filter(None, texts))
    return None if raw is None else jsonio.encode(raw).decode()
