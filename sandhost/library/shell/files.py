"""What a command does to the files that it names."""

import posixpath
import re
from collections.abc import Callable, Iterator

from sandhost.library.patches import patched_files
from sandhost.library.shell import searching
from sandhost.library.shell.copies import is_remote, transfer_of
from sandhost.library.shell.model import Access, Command, File, Word

_Effects = Iterator[tuple[str, Access] | tuple[str, Access, bool]]

# Reading from these gives nothing worth keeping, so writing it to a file destroys the file.
_VOIDS = ("/dev/null", "/dev/zero", "/dev/urandom", "/dev/random")
_CLEARS = re.compile(r"(?:1,\$|/\^/|/\.\*/)?d|s/\^?\.\*\$?//g?")
_RECURSIVE = "-r -R --recursive"


def _each(access: Access, skip: int = 0) -> Callable[[Command], _Effects]:
    def effects(command: Command) -> _Effects:
        recursive = command.has(_RECURSIVE)
        return iter([(word.text, access, recursive) for word in command.arguments[skip:]])

    return effects


_use = _each("use")


def _nothing(_: Command) -> _Effects:
    return iter(())


def _remove(command: Command) -> _Effects:
    recursive = command.has(_RECURSIVE) or command.name in ("rimraf", "del-cli")
    return ((word.text, "delete", recursive) for word in command.arguments if word.text)


def _transfer(command: Command) -> _Effects:
    texts, target, is_into, keeps, deletes = transfer_of(command)
    if command.name == "rsync" and command.has("-n --dry-run"):
        return
    for source in texts:
        if command.name == "mv":
            yield source, "delete" if target == "/dev/null" else "move", True
        elif not is_remote(command, source):
            yield source, "read", command.has(f"{_RECURSIVE} -a")
    yield from ((glob, "read") for glob in searching.filtered(command, texts))
    if is_remote(command, target):
        return
    for source in texts if deletes else ():
        yield target if source.endswith(("/", ".")) else f"{target}/{posixpath.basename(source)}", "delete", True
    access: Access = "edit" if keeps else "empty" if texts and texts[0] in _VOIDS else "write"
    paths = destinations(texts, f"{target}/" if is_into else target)
    yield from ((path, access) for path in paths if access != "empty" or path == target)


def destinations(sources: list[str], target: str) -> list[str]:
    """What a copy or a move may write. The target may be a folder, unless it is named like a file."""
    paths = [] if target.endswith(("/", ".")) or len(sources) > 1 else [target]
    if "." not in posixpath.basename(target.rstrip(".")).lstrip("."):
        paths += [f"{target}/{posixpath.basename(source.rstrip('/'))}" for source in sources]
    return paths


def _dd(command: Command) -> _Effects:
    settings = dict(word.text.partition("=")[::2] for word in command.arguments)
    if "if" in settings:
        yield settings["if"], "read"
    if "of" in settings:
        yield settings["of"], "empty" if settings.get("if") in _VOIDS else "write"


def _truncate(command: Command) -> _Effects:
    shrinks = re.fullmatch(r"0+\w*|[-<].*", command.value("-s --size") or "")
    return _each("empty" if shrinks else "edit")(command)


def _tee(command: Command) -> _Effects:
    return _each("edit" if command.has("-a --append") else written(command.stdin))(command)


def _with_script(command: Command) -> _Effects:
    """The first operand is a program, unless an option gave that."""
    edits = command.name in ("sed", "yq") and command.has("-i --in-place --inplace")
    edits = edits or (command.program == "awk" and command.value("-i --include") == "inplace")
    texts = [word.text for word in command.arguments]
    is_given = command.has("-e --expression -f --file --from-file")
    program = command.value("-e --expression") if is_given else "".join(texts[:1])
    access: Access = "read" if not edits else "empty" if _CLEARS.fullmatch(program or "") else "edit"
    for text in texts[0 if is_given else 1 :]:
        yield text, access
    if script := command.value("-f --file --from-file"):
        yield script, "read"


def _search(command: Command) -> _Effects:
    if searching.only_lists(command):
        return
    paths, is_recursive = searching.searched(command), searching.is_recursive(command)
    yield from ((path, "read", is_recursive) for path in paths)
    yield from ((glob, "read") for glob in searching.filtered(command, paths))
    yield from ((script, "read") for script in command.flags.all("-f --file"))


def _zip(command: Command) -> _Effects:
    yield from _each("read", skip=1)(command)
    yield from ((glob, "read") for glob in searching.filtered(command, [word.text for word in command.arguments[1:]]))


def _download(command: Command) -> _Effects:
    for word in command.words:
        if sent := re.fullmatch(r"(?:[^@:/\s]*=|-d)?[@<]([^;]+).*|file://(.+)|--(?:post|body)-file=(.+)", word.text):
            yield sent[sent.lastindex or 0], "read"
    if upload := command.value("-T --upload-file --post-file --body-file"):
        yield upload, "read"
    if target := download_target(command):
        yield target, "write"


def download_target(command: Command) -> str | None:
    target = command.value("-o --output" if command.name == "curl" else "-O --output-document")
    if target is None and command.arguments and (command.name == "wget" or command.has("-O --remote-name")):
        name = posixpath.basename(command.arguments[-1].text.partition("?")[0])
        target = posixpath.join(command.value("-P --directory-prefix") or "", name or "index.html")
    return None if target == "-" else target


def _tar(command: Command) -> _Effects:
    names = [word.text for word in command.arguments]
    is_old_style = len(command.words) > 1 and not command.words[1].text.startswith("-")
    modes = names.pop(0) if is_old_style else "".join(flag[1] for flag in command.flags if len(flag) == 2)
    folder = command.value("-C --directory") or "."
    if "x" in modes or command.has("--extract"):
        yield folder, "edit"
    elif "t" not in modes:
        archive = names[0] if is_old_style and "f" in modes and names else command.value("-f --file")
        for name in names[is_old_style and "f" in modes :]:
            yield posixpath.join(folder, name), "delete" if command.has("--remove-files") else "read", True
        if archive and ("c" in modes or command.has("--create")):
            yield archive, "write"


def _compress(command: Command) -> _Effects:
    """Only when it is forced does it replace a file."""
    unpacks = "un" in command.name or command.has("-d --decompress")
    yield from _each("use" if "un" in command.name else "move")(command)
    if command.has("-f --force") and not command.has("-c --stdout"):
        ending = {"gzip": ".gz", "bzip2": ".bz2"}.get(command.name, ".xz")
        for word in command.arguments:
            yield posixpath.splitext(word.text)[0] if unpacks else word.text + ending, "write"


def _cmake(command: Command) -> _Effects:
    action = command.arguments[0].text if command.has("-E") and command.arguments else ""
    if action not in ("rm", "remove", "remove_directory"):
        return _use(command)
    return (
        (word.text, "delete", action == "remove_directory" or command.has("-r -R")) for word in command.arguments[1:]
    )


def _unzip(command: Command) -> _Effects:
    yield from _use(command)
    if command.has("-o"):
        yield command.value("-d") or ".", "edit"


def _apply_patch(command: Command) -> _Effects:
    for word in filter(None, (*command.arguments, command.stdin)):
        yield from patched_files(word.text)


def _sort(command: Command) -> _Effects:
    yield from _each("read")(command)
    if target := command.value("-o --output"):
        yield target, "edit"


def _permissions(command: Command) -> _Effects:
    # In `chmod -x file` the mode looks like an option.
    mode_is_flag = command.name in ("chmod", "chattr") and command.has("-x -w -r -i -a --reference")
    recursive = command.has("-R --recursive")
    return ((word.text, "attributes", recursive) for word in command.arguments[0 if mode_is_flag else 1 :])


def _git_show(command: Command) -> _Effects:
    if command.program != "git log" or command.has("-p -u --patch"):
        yield from ((path, "read") for path in searching.pathspecs(command, [word.text for word in command.arguments]))


# A plus sign joins a program to its subcommand.
_GROUPS: list[tuple[str, Callable[[Command], _Effects]]] = [
    ("rm unlink shred srm wipe rimraf del-cli", _remove),
    ("cp mv ln install scp rsync", _transfer),
    ("dd", _dd),
    ("truncate", _truncate),
    ("tee sponge", _tee),
    ("grep egrep fgrep zgrep rgrep ugrep rg ag ack git+grep", _search),
    ("sed awk jq yq", _with_script),
    ("curl wget", _download),
    ("tar", _tar),
    ("zip", _zip),
    ("apply_patch applypatch", _apply_patch),
    ("unzip", _unzip),
    ("sort", _sort),
    ("chmod chown chgrp chattr setfacl", _permissions),
    ("git+show git+log git+diff git+blame git+cat-file git+add", _git_show),
    ("touch mkdir vi vim nvim nano emacs ed ex patch git+restore git+checkout", _each("edit")),
    ("gzip bzip2 xz gunzip bunzip2 unxz", _compress),
    ("cmake", _cmake),
    ("trash trash-put git+rm git+mv", _each("move")),
    (
        "cat tac nl head tail less more bat strings xxd od hexdump base64 base32 cut paste uniq diff cmp comm fold rev"
        " column zcat iconv envsubst pbcopy xclip",
        _each("read"),
    ),
    (
        "echo printf ls stat file wc du df tree test [ [[ cd pushd which type basename dirname realpath readlink rmdir"
        " export unset set alias trap eval read find fd sha256sum sha1sum md5sum shasum mktemp ssh-add ssh-keygen"
        " ssh-copy-id gh kill pkill pgrep man true false :",
        _nothing,
    ),
]
_EFFECTS = {name.replace("+", " "): effects for names, effects in _GROUPS for name in names.split()}


def written(content: Word | None) -> Access:
    return (
        "empty" if content is not None and not content.text[:64].strip("\n \0") and len(content.text) < 64 else "write"
    )


def is_void(command: Command) -> bool:
    return bool(command.arguments) and all(word.text in _VOIDS for word in command.arguments)


def files_of(command: Command) -> list[File]:
    """What a program does with its operands is `use` where that is not known."""
    if command.program == "git rm" and command.has("--cached"):
        return []
    effects = _EFFECTS.get(command.program, _nothing if command.name == "git" else _use)
    return [_placed(command, *effect) for effect in effects(command) if _is_file(effect[0], effect[1])]


def _is_file(text: str, access: Access) -> bool:
    if text == "-":
        return access == "delete"
    # To `rm`, `a://../b` is no URL: it is `b`, by way of the folder `a:`.
    return "://" not in text or (access != "use" and ".." in text.split("/"))


def _placed(command: Command, text: str, access: Access, recursive: bool = False) -> File:
    path = command.path(text)
    exact = None if access == "use" else command.through_links(text, path)
    return File(path, access, recursive, None if exact == path else exact)
