"""PowerShell's own commands: their names and parameters, and what they do to files."""

import posixpath
import re
from typing import NamedTuple

from sandhost.library.shell.cmd import as_path
from sandhost.library.shell.files import destinations, written
from sandhost.library.shell.model import NOTHING, UNKNOWN, Access, Command, File, Word, join


class Cmdlet(NamedTuple):
    aliases: str = ""
    # Its parameters that can be given by position, in order, and the others that take a value.
    positional: str = "path"
    valued: str = ""
    # What it does to `-Path`.
    access: Access | None = None


_FILTERS = "filter include exclude"
_CONTENT = f"{_FILTERS} encoding stream"
_WEB = "outfile infile method headers body contenttype timeoutsec useragent"
CMDLETS = {
    "remove-item": Cmdlet("rm ri del erase rd rmdir", "path", _FILTERS, "delete"),
    "move-item": Cmdlet("mv mi move", "path destination", _FILTERS, "move"),
    "rename-item": Cmdlet("ren rni", "path newname", "", "move"),
    "copy-item": Cmdlet("cp cpi copy", "path destination", _FILTERS, "read"),
    "new-item": Cmdlet("ni", "path", "name itemtype type value target", "edit"),
    "get-content": Cmdlet("cat gc type", "path", f"{_CONTENT} totalcount tail head first last delimiter", "read"),
    "set-content": Cmdlet("sc", "path value", _CONTENT, "write"),
    "add-content": Cmdlet("ac", "path value", _CONTENT, "edit"),
    "clear-content": Cmdlet("clc", "path", _FILTERS, "empty"),
    "out-file": Cmdlet("", "path encoding", "inputobject width", "write"),
    "tee-object": Cmdlet("tee", "path", "inputobject variable encoding", "write"),
    "select-string": Cmdlet("sls", "pattern path", f"{_CONTENT} context inputobject", "read"),
    "compress-archive": Cmdlet("", "path destinationpath", "compressionlevel", "read"),
    "expand-archive": Cmdlet("", "path destinationpath", "", "read"),
    **dict.fromkeys(("import-csv", "import-clixml", "format-hex"), Cmdlet("", "path", "delimiter encoding", "read")),
    **dict.fromkeys(("export-csv", "export-clixml"), Cmdlet("", "path", "delimiter encoding inputobject", "write")),
    "set-acl": Cmdlet("", "path aclobject", "", "attributes"),
    "get-childitem": Cmdlet("ls gci dir", "path filter", f"{_FILTERS} depth attributes"),
    "get-item": Cmdlet("gi", "path", _FILTERS),
    "resolve-path": Cmdlet("rvpa"),
    "join-path": Cmdlet("", "path childpath"),
    **dict.fromkeys(("test-path", "split-path", "convert-path", "get-filehash", "get-acl"), Cmdlet()),
    "set-location": Cmdlet("cd sl chdir"),
    "push-location": Cmdlet("pushd"),
    "pop-location": Cmdlet("popd"),
    "get-location": Cmdlet("pwd gl"),
    "write-output": Cmdlet("echo write", "inputobject"),
    **dict.fromkeys(("write-host", "write-error", "write-warning", "write-verbose"), Cmdlet("", "inputobject")),
    "foreach-object": Cmdlet("% foreach", "process"),
    "where-object": Cmdlet("? where", "property"),
    "select-object": Cmdlet("select", "property", "first last skip expandproperty"),
    "sort-object": Cmdlet("sort", "property"),
    "out-string": Cmdlet(),
    "invoke-expression": Cmdlet("iex", "command"),
    "invoke-webrequest": Cmdlet("iwr", "uri", _WEB),
    "invoke-restmethod": Cmdlet("irm", "uri", _WEB),
    "start-process": Cmdlet("start saps", "path argumentlist", "args workingdirectory verb windowstyle"),
    "set-alias": Cmdlet("sal new-alias nal", "name value"),
    "stop-process": Cmdlet("spps", "id", "name"),
}
ALIASES = {alias: name for name, cmdlet in CMDLETS.items() for alias in cmdlet.aliases.split()}
# Outside Windows these are the system's programs, which their flags give away.
_ALSO_PROGRAMS = frozenset("rm mv cp cat ls tee sort rmdir".split())
_SWITCHES = "recurse force whatif confirm verbose append noclobber raw file directory hidden name passthru wait".split()
_COMMON = "literalpath filepath pspath lp erroraction ea errorvariable warningaction outvariable".split()
_SAME = {**dict.fromkeys(("literalpath", "filepath", "pspath", "lp"), "path"), "args": "argumentlist", "wi": "whatif"}
_PROVIDER = re.compile(r"[A-Za-z]{2,}:")
_TAKE_ITEMS = ("remove-item", "move-item", "rename-item", "clear-content")
_VERBS = "add clear convertfrom convertto export format get import invoke measure new out remove restart set stop test"
_CMDLET = re.compile(rf"(?:{_VERBS.replace(' ', '|')})-[a-z]+")
_PASS_ON = ("where-object", "select-object", "sort-object", "out-string", "tee-object")


class Argument(NamedTuple):
    # A parameter's name, without its dash. Then `values` are what follows a colon.
    parameter: str | None
    values: list[Word]


Bound = dict[str, list[Word]]


def _parameter(given: str, cmdlet: Cmdlet) -> tuple[str | None, bool]:
    """The full name of a parameter, which may be cut short, and whether it takes a value."""
    valued = [*cmdlet.positional.split(), *cmdlet.valued.split(), *_COMMON]
    names = [*_SWITCHES[:2], *valued, *_SWITCHES[2:], "wi"]
    name = given if given in names else next((name for name in names if name.startswith(given)), None)
    return _SAME.get(name or "", name), name in valued


def cmdlet_named(name: str, arguments: list[Argument]) -> str | None:
    full = ALIASES.get(name, name)
    if name in _ALSO_PROGRAMS:
        flags = [each.parameter.lower() for each in arguments if each.parameter]
        if flags and not any(len(flag) > 1 and _parameter(flag, CMDLETS[full])[0] for flag in flags):
            return None
    return full if full in CMDLETS or _CMDLET.fullmatch(full) else None


def bind(command: Command, arguments: list[Argument]) -> Bound:
    """The arguments by parameter. It fills in the command's flags and operands too."""
    cmdlet, bound, loose = CMDLETS.get(command.name, Cmdlet()), Bound(), []
    remaining = arguments[::-1]
    while remaining:
        given, values = remaining.pop()
        if given is None:
            loose.append(values)
            continue
        name, is_valued = _parameter(given.lower(), cmdlet)
        if is_valued and not values and remaining:
            values = remaining.pop().values
        if is_valued or [word.text for word in values] != ["False"]:
            bound[name or given.lower()] = values
            command.flags.add(f"-{name or given.lower()}", join(values, ",").text if is_valued else True)
    free = [name for name in cmdlet.positional.split() if name not in bound] or cmdlet.positional.split()
    for index, values in enumerate(loose):
        bound.setdefault(free[min(index, len(free) - 1)], []).extend(values)
        command.operands += values
    return bound


def paths_of(words: list[Word], home: str) -> list[str]:
    """Without `Env:NAME` and the like, which are no files."""
    return [as_path(word.text, home) for word in words if word.text and not _PROVIDER.match(word.text)]


def _narrowed(paths: list[str], bound: Bound, lists: bool) -> list[str]:
    """The items that `-Filter`, `-Include` and `-Recurse` pick. With `lists`, a folder stands for what it holds."""
    names = [word.text for word in bound.get("include") or bound.get("filter") or []][:64]
    deep = "**/" * ("recurse" in bound or "depth" in bound)
    everything = ["*", ".*"] if "force" in bound else ["*"]
    found = []
    for path in paths[:64] if names else paths:
        folder, name = posixpath.split(path)
        if "*" in name and (names or lists):
            found += [posixpath.join(folder, deep + each) for each in names or [name]]
        elif names or (lists and "." not in name.rstrip(".")):
            found += [posixpath.join(path, deep + each) for each in names or everything]
        else:
            found.append(posixpath.join(folder, deep + name) if lists and name[:1] != "." else path)
    return found


def _access(command: Command, bound: Bound, piped: list[Word] | None) -> Access | None:
    access = CMDLETS[command.name].access if command.name in CMDLETS else "use"
    if command.name == "new-item" and "force" in bound and (command.value("-itemtype -type") or "f")[0] in "fF":
        access = "write"
    if access != "write":
        return access
    content = bound.get("value", bound.get("inputobject", piped))
    return "edit" if "append" in bound or "noclobber" in bound else written(join(content or [NOTHING]))


def files_of(command: Command, bound: Bound, piped: list[Word] | None, home: str) -> list[File]:
    access, named = _access(command, bound, piped), bound.get("path")
    if named is None and command.name == "select-string":
        # Its input is text, unless that came from a listing.
        named = [word for word in piped or [] if "get-childitem" in word.origins]
    elif named is None:
        named = (piped or []) if access == "read" or command.name in _TAKE_ITEMS else []
    paths = _narrowed(paths_of(named, home), bound, lists=False)
    if command.name == "new-item" and "name" in bound:
        paths = [posixpath.join(path, name) for path in paths or ["."] for name in paths_of(bound["name"], home)]
    is_recursive = access == "move" or ("recurse" in bound and not command.has("-include -filter"))
    files = [File(path, access, is_recursive) for path in paths] if access else []
    for target in paths_of(bound.get("destination", []), home)[:1]:
        files += [File(path, "write") for path in destinations(paths, target)]
    for name in paths_of(bound.get("newname", []), home)[:1]:
        files += [File(posixpath.join(posixpath.dirname(path), name), "write") for path in paths]
    files += [File(path, "write") for path in paths_of(bound.get("outfile", []), home)]
    files += [File(path, "edit") for path in paths_of(bound.get("destinationpath", []), home)]
    files += [File(path, "read") for path in paths_of(bound.get("infile", []), home)]
    return [] if "whatif" in bound else [file._replace(path=command.path(file.path)) for file in files]


def output_of(command: Command, bound: Bound, piped: list[Word] | None, home: str) -> list[Word]:
    """What it puts out. Items are given as their paths, or as globs."""
    name, paths = command.name, paths_of(bound.get("path", piped or []), home)
    if name in _PASS_ON:
        return piped or []
    if name == "write-output":
        return bound.get("inputobject", piped or [])
    if name == "get-location":
        return [Word(command.cwd)]
    if name == "join-path":
        return [Word("/".join([path, *paths_of(bound.get("childpath", []), home)])) for path in paths]
    if name in ("get-childitem", "get-item", "resolve-path", "convert-path"):
        items = _narrowed(paths or ["."] * ("path" not in bound), bound, lists=name == "get-childitem")
        return [Word(command.path(path), frozenset({"get-childitem"})) for path in items]
    origins = join([*command.words, *(piped or [])]).origins - {"get-childitem"}
    return [Word(UNKNOWN, origins | {"cat" if name == "get-content" else name})]
