"""What a tool does, where its kind and the names of its arguments do not tell."""

import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

from sandhost.util.jsonio import Json, as_object, as_text
from sandhost.views.vocabulary import by_word

POWERSHELL_TOOLS = ("PowerShell", "powershell", "write_powershell")


class Effect(NamedTuple):
    """A call in the usual words."""

    kind: str
    input: Json
    # A command that does the same as the call.
    command: str = ""


def _monitor(given: Json) -> Effect | None:
    return None if given.get("command") or "ws" not in given else Effect("fetch", as_object(given["ws"]))


def _exit_worktree(given: Json) -> Effect | None:
    discards = given.get("discard_changes") and given.get("action") != "keep"
    return Effect("execute", {}, "git worktree remove --force .") if discards else None


def _exit_named_worktree(given: Json) -> Effect | None:
    folder = shlex.quote(f".qwen/worktrees/{as_text(given.get('name'))}")
    return _exit_worktree(given) and Effect("execute", {}, f"git worktree remove --force {folder}")


def _projects(given: Json) -> Effect:
    # Its `path` names a document on the provider's side. An upload is no mere read, which a policy might approve.
    return Effect("other", {"path": given.get("local_path")})


def _typed(given: Json) -> Effect | None:
    """Text for a running shell. With none, the tool only waits for output."""
    text = given.get("input", given.get("chars", ""))
    if not isinstance(text, str):
        return None
    text = text.replace("{enter}", "\n").replace("\r", "\n").strip()
    return Effect("execute" if text else "other", {}, text)


def _editor(given: Json) -> Effect:
    return Effect("read" if given.get("command") == "view" else "edit", given)


BUILT_IN: dict[str, Callable[[Json], Effect | None]] = {
    "Monitor": _monitor,
    "ExitWorktree": _exit_worktree,
    "exit_worktree": _exit_named_worktree,
    "Projects": _projects,
    "write_bash": _typed,
    "write_powershell": _typed,
    "write_stdin": _typed,
    "str_replace_editor": _editor,
}


# No tool is taken for a read by its name alone, as policies approve those.
_VERBS = by_word(
    other="get read list search find view show",
    move="move mv rename",
    delete="delete remove rm rmdir unlink trash",
    edit="write edit create append copy cp patch replace save mkdir touch update overwrite truncate",
)
_FILE_NOUNS = frozenset(("file", "files", "directory", "directories", "dir", "folder", "path", "paths"))
_RUNS = frozenset(("run", "exec", "execute", "eval", "repl"))
_INTERPRETERS = by_word(
    python="python python3 py ipython ide", node="node nodejs js javascript", bash="bash sh shell zsh"
)
_WORD = re.compile(r"[A-Z]?[a-z0-9]+")
_MCP_WRAPPERS = ("use_mcp_tool", "access_mcp_resource", "ReadMcpResourceTool", "read_mcp_resource")
# As Claude, Codex and Cline name a tool, and as Gemini's title does.
_MCP_NAME = re.compile(r"(?:mcp__)?(?P<server>[\w.-]+?)__(?P<tool>[\w.-]+)")
_MCP_TITLE = re.compile(r"(?P<tool>.+) \((?P<server>.+) MCP Server\)")


def kind_by_name(name: str) -> str:
    """What an MCP tool that is given paths does with them."""
    words = _words(name.rpartition("__")[2])
    verb = next((word for word in words if word in _VERBS), None)
    return _VERBS[verb] if verb and (verb == words[-1] or not _FILE_NOUNS.isdisjoint(words)) else "other"


def mcp_names(name: str, call: Json) -> tuple[str, str]:
    """An MCP tool's server and its name there, or two empty texts. The adapter gives `server` if the agent does."""
    given, server = as_object(call.get("rawInput")), as_text(call.get("server"))
    # Codex over ACP also wraps its calls.
    if name in _MCP_WRAPPERS or (not server and "__" not in name and given.keys() >= {"server", "tool", "arguments"}):
        server = as_text(given.get("server_name") or given.get("server"))
        return server, server and as_text(given.get("tool_name") or given.get("tool"))
    if found := _MCP_NAME.fullmatch(name[:300]) or _MCP_TITLE.fullmatch(name[:300]):
        return server or found["server"], found["tool"]
    # As Gemini, Copilot and OpenCode do.
    prefix = next(filter(name.startswith, (f"mcp_{server}_", f"{server}-", f"{server}_")), "")
    return server, server and name.removeprefix(prefix)


def code_as_command(name: str, given: Json) -> str:
    """For a tool that runs its `code`: the command that would."""
    if not (code := as_text(given.get("code"))) or _RUNS.isdisjoint(words := _words(name)):
        return ""
    language = as_text(given.get("language")).lower()
    program = next(filter(None, map(_INTERPRETERS.get, [language] if language else words)), None)
    return shlex.join([program, "-e" if program == "node" else "-c", code]) if program else ""


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name[:200])]
