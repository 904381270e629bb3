"""What a search reads: the paths that it is given, and the files that its filters pick among them."""

import re

from sandhost.library import globs
from sandhost.library.shell.model import Command

# By program: the options whose value is a glob of the files to take.
_GLOB_OPTIONS = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "zgrep", "rgrep", "rsync"), "--include"),
    "rg": "-g --glob --iglob",
    "ugrep": "-g --glob --iglob --include",
    "zip": "-i --include",
}
_ALWAYS_RECURSIVE = ("rg", "ag", "ack", "rgrep", "git grep")
_PATHSPEC = re.compile(r":(?:\(([^)]*)\)|([!^/]*):?)(.*)", re.DOTALL)


def is_recursive(command: Command) -> bool:
    if command.program in _ALWAYS_RECURSIVE or command.value("-d --directories") == "recurse":
        return True
    return command.has("-r -R --recursive --dereference-recursive")


def only_lists(command: Command) -> bool:
    return command.has({"rg": "--files", "ag": "-g", "ack": "-f -g"}.get(command.program, ""))


def _own_types(command: Command) -> list[str]:
    """The globs of the file types that the command both defines and selects."""
    selected, found = {*command.flags.all("-t --type"), *(flag.lstrip("-") for flag in command.flags)}, []
    for definition in command.flags.all("--type-add --type-set"):
        name, _, rest = definition.partition(":")
        kind, _, value = rest.partition(":")
        if name not in selected and "all" not in selected:
            continue
        if command.program == "rg":
            found += [rest] if "{" in rest else rest.split(",")
        elif kind == "match":
            found += globs.from_regex(value.strip("/")) or []
        else:
            found += [f"*.{ending}" for ending in value.split(",")] if kind == "ext" else [value]
    return found


def filtered(command: Command, folders: list[str]) -> list[str]:
    """A glob below each folder for each filter that includes files. Those that exclude narrow nothing."""
    names = command.flags.all(_GLOB_OPTIONS.get(command.program, "")) + _own_types(command)
    if command.program in ("ag", "ack"):
        regexes = command.flags.all("-G --file-search-regex -g")
        names += [glob for regex in regexes for glob in globs.from_regex(regex) or []]
    names = [name.removeprefix("./").lstrip("/").removeprefix("**/") for name in names if name[:1] not in "!^"]
    return [f"{folder.rstrip('/')}/**/{name}" for folder in folders[:16] for name in names[:64]]


def searched(command: Command) -> list[str]:
    """The paths after the pattern, or else the working folder if the program then searches that."""
    has_pattern = not (only_lists(command) or command.has("-e --regexp -f --file"))
    paths = [word.text for word in command.arguments[has_pattern:]]
    if command.program == "git grep":
        return pathspecs(command, paths) or ["."]
    has_input = command.stdin is not None and ("<", "/dev/null") not in command.redirects
    reads_input = has_input and command.program in ("rg", "ag", "ack") and not only_lists(command)
    return paths or ["."] * (is_recursive(command) and not reads_input)


def pathspecs(command: Command, texts: list[str]) -> list[str]:
    """Git's pathspecs and `COMMIT:PATH` as globs, without those that exclude."""
    paths = []
    for text in texts:
        top = ""
        if magic := _PATHSPEC.fullmatch(text):
            words, text = magic[1] or magic[2] or "", magic[3]
            if re.search(r"[!^]|exclude", words):
                continue
            top = f"{command.top}/" if re.search(r"/|top", words) else ""
        text = text.rpartition(":")[2]
        # In a pathspec a star matches slashes too.
        paths.append(top + (f"**/{text}" if re.match(r"\*(?!\*/)", text) else text))
    return paths
