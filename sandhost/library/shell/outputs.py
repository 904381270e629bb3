"""What a command prints, where that can be told without running it. A list of files is given as globs."""

import binascii
import posixpath
import re
from collections.abc import Callable

from sandhost.library import globs
from sandhost.library.shell import searching
from sandhost.library.shell.files import is_void
from sandhost.library.shell.model import NOTHING, UNKNOWN, Command, Word, join
from sandhost.library.shell.scanner import unescape

_CONVERSION = re.compile(r"%[-+ #0-9.]*[a-zA-Z%]")
_LONGEST_UNESCAPED = 1 << 16
_MOST_NUMBERS = 10
_ANY_NUMBER = "[0-9]*"
# It means the same in each dialect.
_PLAIN_REGEX = re.compile(r"\^?(?:[\w-]|\\\.|\.\*?)++\$?")
_SILENT = frozenset(": true false cd pushd popd export set unset mkdir touch rm cp mv sleep test [ [[ read".split())
# They print some of the lines that they get.
_FILTERS = frozenset("cat tee grep egrep fgrep rg sort uniq head tail tac shuf pv".split())


def _lines(texts: list[str]) -> Word:
    return Word("".join(f"{text}\n" for text in texts))


def _unescaped(text: str) -> str:
    return unescape(text) if len(text) < _LONGEST_UNESCAPED else text.replace("\\n", "\n")


def _echo(command: Command) -> Word:
    words, flags = command.words[1:], ""
    while words and re.fullmatch(r"-[neE]+", words[0].text):
        flags += words.pop(0).text
    line = join(words)
    # Whether `\n` is expanded without -e depends on the shell, and to expand it is the careful reading.
    return line.but(_unescaped(line.text) + "\n" * ("n" not in flags))


def _printf(command: Command) -> Word | None:
    words = [word for word in command.words[1:] if word.text != "--"]
    if not words or words[0].text == "-v" or len(words) * len(words[0].text) > 16 * _LONGEST_UNESCAPED * 4:
        return None
    template, values = _unescaped(words[0].text), [word.text for word in reversed(words[1:])]

    def convert(found: re.Match[str]) -> str:
        value = "%" if found[0] == "%%" else values.pop() if values else ""
        return _unescaped(value) if found[0] == "%b" else value

    text, left = "", len(values) + 1
    while len(values) < left and (values or not text):
        left = len(values)
        text += _CONVERSION.sub(convert, template) if len(template) < _LONGEST_UNESCAPED else template
    return join(words).but(text.replace("\0", "\n"))


def _decode(command: Command) -> Word | None:
    source = command.stdin
    if not source or not source.known or command.arguments:
        return None
    try:
        if command.name == "base64" and command.has("-d -D --decode"):
            return source.but(binascii.a2b_base64(source.text).decode(errors="replace"))
        if command.name == "xxd" and command.has("-r"):
            return source.but(bytes.fromhex(source.text).decode(errors="replace"))
    except ValueError:
        return None
    return source.but("\n".join(line[::-1] for line in source.text.split("\n"))) if command.name == "rev" else None


def _mktemp(command: Command) -> Word:
    name = command.arguments[0].text if command.arguments else ""
    is_in_tmp = not name or command.has("-t --tmpdir")
    return _lines([posixpath.join(command.value("-p --tmpdir") or "/tmp" * is_in_tmp, name or "tmp.XXXXXXXXXX")])


def _seq(command: Command) -> Word:
    texts = [word.text for word in command.arguments]
    if command.flags or len(texts) not in (1, 2) or not all(re.fullmatch("[0-9]{1,9}", text) for text in texts):
        return _lines([_ANY_NUMBER])
    numbers = range(int(texts[0]) if texts[1:] else 1, int(texts[-1]) + 1)
    return _lines(list(map(str, numbers)) if len(numbers) <= _MOST_NUMBERS else [_ANY_NUMBER])


def _grepped_names(command: Command) -> Word | None:
    """As in `ls | grep '^tmp'`."""
    if not command.stdin or command.stdin.text != "*\n" or len(command.arguments) != 1 or {*command.flags} - {"-E"}:
        return None
    pattern = command.arguments[0].text
    names = globs.from_regex(pattern) if _PLAIN_REGEX.fullmatch(pattern[:_LONGEST_UNESCAPED]) else None
    return _lines(list(dict.fromkeys(names))) if names else None


def _ls(command: Command) -> Word:
    texts = [word.text for word in command.arguments]
    listed = [text if "*" in text or command.has("-d") else "*" for text in texts] or ["*"]
    return _lines(listed + [".*"] * ("*" in listed and command.has("-a -A --all --almost-all")))


def _for_each(change: Callable[[Command, str], str]) -> Callable[[Command], Word]:
    return lambda command: _lines([change(command, word.text) for word in command.arguments[:1]])


def _tracked_files(command: Command) -> Word:
    if {*command.flags} in ({"-d"}, {"--deleted"}):
        return NOTHING
    texts = [word.text for word in command.arguments]
    return _lines(
        [f"**/{text}" if text.startswith("*") else text if "*" in text else f"{text}/**/*" for text in texts]
        or ["**/*"]
    )


_OUTPUTS: dict[str, Callable[[Command], Word | None]] = {
    "echo": _echo,
    "printf": _printf,
    "base64": _decode,
    "xxd": _decode,
    "rev": _decode,
    "mktemp": _mktemp,
    "ls": _ls,
    "grep": _grepped_names,
    "pwd": lambda command: _lines([command.cwd]),
    "seq": _seq,
    "dirname": _for_each(lambda _, text: UNKNOWN if text == UNKNOWN else posixpath.dirname(text.rstrip("/")) or "."),
    "basename": _for_each(lambda _, text: posixpath.basename(text.rstrip("/"))),
    "realpath": _for_each(Command.path),
    "readlink": _for_each(Command.path),
    "which": _for_each(lambda _, text: f"/usr/bin/{text}"),
    "command": _for_each(lambda _, text: f"/usr/bin/{text}"),
    "git ls-files": _tracked_files,
    "git rev-parse": lambda command: _lines([command.top]) if command.has("--show-toplevel") else None,
}


def output_of(command: Command, written: dict[str, Word]) -> Word:
    """`written` has the content of the files that the line has made so far."""
    name, stdin = command.name, command.stdin
    if not name or name in _SILENT or (name in ("cat", "head") and is_void(command)):
        return NOTHING
    if (tell := _OUTPUTS.get(command.program)) and (output := tell(command)) is not None:
        return output
    lists_matches = command.program in ("grep", "rg", "git grep") and command.has(
        "-l -L --files-with-matches --name-only"
    )
    if lists_matches or searching.only_lists(command):
        paths = searching.searched(command) or ["."]
        return _lines(searching.filtered(command, paths) or [path if "*" in path else f"{path}/**/*" for path in paths])
    reads = [file.path for file in command.files if file.access == "read"]
    if name in _FILTERS and not command.has("-c -o --count -l -L"):
        sources = [written.get(path, Word(UNKNOWN, frozenset({"cat"}))) for path in reads]
        if sources or stdin is not None:
            return join(sources, "") if sources else stdin or NOTHING
    inputs = [*command.words, *filter(None, [stdin, *map(written.get, reads)])]
    return Word(UNKNOWN, frozenset({name}).union(*(word.origins for word in inputs)))
