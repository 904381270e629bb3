"""Finds the commands, paths, URLs and content of a tool call, whatever the agent calls its arguments."""

import re
from typing import Any

from sandhost.errors import BadInput, PolicyFault
from sandhost.library.patches import added_text, patched_files
from sandhost.library.path import normalise
from sandhost.util import jsonio
from sandhost.util.jsonio import Json, as_list, as_object, as_text
from sandhost.views.commands import COMMAND_KEYS, Command, CommandSearch, Place, replace_command
from sandhost.views.effects import BUILT_IN, POWERSHELL_TOOLS, code_as_command, kind_by_name, mcp_names
from sandhost.views.encoded import DEEPEST, unwrapped
from sandhost.views.vocabulary import by_word

KINDS = ("read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode", "other")
_FILE_KINDS = ("read", "edit", "delete", "move", "search")
CHANGING_KINDS = ("edit", "delete", "move")

_ROLES = by_word(
    path="path paths file_path file_paths filePath filePaths filepath file files filename fileName absolutePath "
    "absolute_path abs_path notebook_path target_file target_notebook old_path new_path oldPath newPath local_path "
    "localPath scriptPath relative_path source_path sourcePath destination_path destinationPath src_path dest_path "
    "dst_path target_path targetPath from_path to_path output_path outputPath out_dir "
    "inputPath outputDir workspacePath",
    move="source sources destination src dest dst",
    end="from to target",
    folder="cwd workdir working_directory dir_path directory target_directory",
    url="url urls uri",
    content="content contents file_text new_text newText new_string newString new_str new_source diff",
    patch="input patch patchText command",
    nested="edits requests",
    include="include",
    filter="glob globs include_pattern includePattern file_pattern filePattern",
    prompt="prompt",
)
INPUT_KEYS = frozenset((*_ROLES, *COMMAND_KEYS))
# A tool that calls an MCP tool has that tool's input under one of these.
_WRAPPERS = ("arguments", "args", "params", "parameters", "input")
ATTACHMENTS = frozenset(("locations", "path", "content"))
_URL = re.compile(r"https?://[^\s<>\"'`]+", re.IGNORECASE)
_LIKE_A_PATH = re.compile(r"(?!\w+://)[^\n./~]*[./~][^\n]*")
# Claude takes several globs in one text, apart by spaces or by commas outside braces.
_GLOB = re.compile(r"(?:\{[^{}]*\}|[^\s,])+")
_MOST_GLOBS = 1024


class ToolReader:
    _folder = ""
    # What a guard would need of this call and cannot be given.
    missing: str | None = None

    def __init__(self, call: Json, name: str, cwd: str | None, home: str | None) -> None:
        self._call = call
        self._kind = kind = call["kind"] if call.get("kind") in KINDS else "other"
        self._paths: list[str] = []
        self._filters: list[str] = []
        self._urls: list[str] = []
        self._contents: list[str] = []
        # Each distinct command, with all the places that hold it.
        self.commands: dict[str, list[Command]] = {}
        name = name or kind
        self._read_call(name, call.get("rawInput"))
        if kind == "fetch" or not ATTACHMENTS.isdisjoint(call):
            self._read_attachments()
        if self._filters:
            self._apply_filters()

        self.view: Json = {"name": name, "kind": self._kind}
        view = self.view
        if self._folder:
            view["cwd"] = cwd = normalise(self._folder, cwd, home)
        view["paths"] = self._paths and list({normalise(path, cwd, home): None for path in self._paths if path})
        view["urls"] = self._urls and list(dict.fromkeys(self._urls))
        if name in POWERSHELL_TOOLS:
            view["language"] = "powershell"
        if self._contents:
            view["content"] = "\n".join(self._contents)
        if self._kind != "execute" and (names := mcp_names(name, call))[0]:
            view["server"], view["serverTool"] = names
        if call.get("rawInput") is not None:
            view["input"] = call["rawInput"]
        if self._kind == "execute" and not self.commands:
            self.missing = "command"
        elif self._kind in CHANGING_KINDS and not view["paths"]:
            self.missing = "path"

    def _read_call(self, name: str, tool_input: Any) -> None:
        if jsonio.deeper_than(tool_input, DEEPEST):
            self.missing = "arguments"
        elif name in BUILT_IN and isinstance(tool_input, dict) and (effect := BUILT_IN[name](tool_input)):
            self._kind = effect.kind
            self._add_command(Command(effect.command, None))
            self._read_input(effect.input)
        elif self._kind == "other":
            self._read_unknown(name, tool_input)
        else:
            if self._kind == "execute":
                self._read_commands(tool_input)
            self._read_input(tool_input)

    def _read_commands(self, tool_input: Any) -> None:
        if not tool_input:
            if title := as_text(self._call.get("title")).strip():
                # Some agents set the command in backticks, as Markdown.
                is_markup = title[0] == title[-1] == "`" and title.count("`") == 2
                self._add_command(Command(title[1:-1] if is_markup else title, ()))
        elif not self._search(tool_input, ()):
            self.missing = "command"

    def _read_unknown(self, name: str, tool_input: Any) -> None:
        """An MCP tool, as a rule: only its name and the names of its arguments tell what it does."""
        inputs: dict[Place, Json] = {}
        try:
            inputs[()] = outer = as_object(unwrapped(tool_input))
            for key in filter(outer.__contains__, _WRAPPERS):
                inputs[key,] = as_object(unwrapped(outer[key]) if key == "arguments" else outer[key])
        except BadInput:
            self.missing = "arguments"
        if len(inputs) > 1:
            name = as_text(outer.get("tool_name") or outer.get("toolName") or outer.get("tool")) or name
        self._kind = kind_by_name(name)
        for place, given in inputs.items():
            self._search(given, place)
            self._add_command(Command(code_as_command(name, given), None))
            self._read_input(given)
        if isinstance(tool_input, list):
            self._read_input(tool_input, "nested")
        if not any(self._paths):
            self._kind = "other"

    def _search(self, value: Any, place: Place) -> bool:
        search = CommandSearch()
        search.read(value, place)
        for command in search.found:
            self._add_command(command)
        return search.is_exact

    def _add_command(self, command: Command) -> None:
        if command.text:
            self.commands.setdefault(command.text, []).append(command)

    def with_command(self, old: str, new: str) -> Json:
        """The fields of the tool call that change when the command `old` becomes `new`."""
        tool_input = self._call.get("rawInput")
        if not tool_input:
            return {"title": new}
        for command in self.commands[old]:
            if command.place is None:
                raise PolicyFault("error", "event.tool.command was changed, but it only stands for what this tool does")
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
            paths = [path for path, _ in patched_files(text)]
            self._paths += paths
            self._contents += [added_text(text)] if paths else []
        elif role == "folder" and kind == "execute":
            self._folder = text
        elif (
            role in ("path", "folder")
            or (role in ("move", None) and kind in _FILE_KINDS)
            or (role == "move" and kind == "other" and _LIKE_A_PATH.fullmatch(text))
            or (role == "end" and kind in CHANGING_KINDS)
            or (role == "include" and kind == "read")
        ):
            self._paths.append(text)
        elif (role == "filter" and kind in ("search", "read", "other")) or (role == "include" and kind == "search"):
            self._filters += [glob for glob in _GLOB.findall(text) if not glob.startswith("!")]
        elif role == "url":
            self._urls.append(text)
        elif role in ("prompt", None) and kind == "fetch":
            self._urls += [url.rstrip(".,;:!?)") for url in _URL.findall(text)]
        elif role == "content" and kind in ("edit", "other"):
            self._contents.append(text)

    def _apply_filters(self) -> None:
        """A search reads the files that its filter names, at any depth below each folder."""
        folders = [path for path in self._paths if path] or ["."]
        if len(folders) * len(self._filters) > _MOST_GLOBS:
            self.missing = "path"
            return
        globs = [glob.removeprefix("./").lstrip("/").removeprefix("**/") for glob in self._filters]
        self._paths = folders + [f"{folder}/**/{glob}" for folder in folders for glob in globs]
        self._paths += [glob for glob in self._filters if glob.startswith(("/", "~/"))]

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
