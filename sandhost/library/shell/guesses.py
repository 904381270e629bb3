"""What a program may write, going by the files that it is given and the options that programs have in common.

A guess is reason enough to keep a copy, and never to stop a call.
"""

import re
from collections.abc import Iterator, Sequence

from sandhost.library.shell.model import UNKNOWN, Command, join
from sandhost.library.shell.names import INTERPRETERS

_OUTPUT = re.compile(r"-o|(?i:--?(?:out|output|dest|destination|save|export|result|report)(?:[-_]?(?:file|path|to))?)")
_IN_PLACE = "-i -w --write --fix --in-place --inplace --overwrite --autocorrect"
# As a program or its subcommand, these rewrite the files that they are given, or else the working folder.
_FORMATTERS = frozenset("format fmt black isort rustfmt mogrify dos2unix unix2dos".split())
# The last operand of these programs, and of these subcommands, is what they make.
_CONVERTERS = frozenset("ffmpeg convert magick sox qpdf pdfunite pdftotext".split())
_TRANSFERS = frozenset(("cp", "copy", "copyto", "sync", "rsync", "download", "pull"))
_REMOVES_SOURCES = {"rsync": "--remove-source-files", "zip": "-m --move"}
_ONLY_CHECKS = "--check --diff"
_FORCED = "--force --clobber"
# Agents run these all day, on files that they only read.
_TAKE_ONLY_INPUTS = frozenset("pytest jest vitest mypy ruff eslint go cargo npm pnpm yarn make docker kubectl".split())
_SQLITE_OUTPUT = re.compile(r"\.(?:output|once|backup|save) '?([^']+)'?")
_LIKE_A_PATH = re.compile(r"\.[A-Za-z]\w*$|/|^\.$")
_FILE = re.compile(r"(?:[\w.*/-]{0,200}[\w*])\.[A-Za-z]\w{0,7}")
# Not the top folders of the system, which would take long to look through.
_FILE_OR_FOLDER = re.compile(r"(?!/[\w.-]*/?$|[./]*$)[\w.*/-]{3,200}")
_OPTION = re.compile(r"^(?:--?[\w-]+=|-[A-Za-z])")
_TEXT_IN_CODE = re.compile(r"""["'`]([\w.*/-]{3,}+)["'`]""")
_READS = re.compile(r"\b(?:read\w*|load\w*|open|require|import|from|exists\w*)[( ]$")
_DIFF_HEADER = re.compile(r"^(?:\+\+\+|---) (?:[ab]/)?([^\t\n]+)", re.MULTILINE)
_MOST_PATHS = 200


def _named_outputs(command: Command) -> Iterator[str]:
    for index, (text, _) in enumerate(command.words):
        if index and text.startswith("-"):
            option, has_value, value = text.partition("=")
            if _OUTPUT.fullmatch(option) or ("dump" in command.name and option in ("-f", "--file")):
                yield value if has_value else join(command.words[index + 1 : index + 2]).text


def _patched(command: Command) -> list[str]:
    """A patch that the line does not show may change anything."""
    if command.has("--check --stat --cached --dry-run"):
        return []
    return (command.stdin and _DIFF_HEADER.findall(command.stdin.text)) or ["."]


def _guesses(command: Command) -> Iterator[str]:
    operands = [word.text for word in command.arguments]
    yield from command.guesses
    if command.program in ("patch", "git apply"):
        yield from _patched(command)
    elif command.has(_REMOVES_SOURCES.get(command.name, "")):
        yield from (file.path for file in command.files if file.access == "read")
    elif command.name == "sed":
        endings = [word.text[2:] for word in command.words if word.text.startswith("-i.")]
        yield from (file.path + ending for ending in endings for file in command.files if file.access == "edit")
    elif command.name in ("xxd", "uniq"):
        yield from operands[1:][-1:]
    elif command.name in ("git", "iconv", "base64") and command.program != "git commit":
        yield from _named_outputs(command)
    elif not operands or any(file.access == "use" for file in command.files):
        yield from _named_outputs(command)
        yield from (found[1] for text in operands if (found := _SQLITE_OUTPUT.fullmatch(text)))
        paths = list(filter(_LIKE_A_PATH.search, operands))
        if command.name in _CONVERTERS or (_TRANSFERS.intersection(operands[:-1][:2]) and ":" not in operands[-1]):
            yield from operands[-1:]
        elif _FORMATTERS.intersection([command.name, *operands[:1]]):
            yield from () if command.has(_ONLY_CHECKS) else paths or ["."]
        elif command.has(_IN_PLACE) and not command.code:
            yield from paths or ["."] * command.has("--write --fix --overwrite")
        if not (command.code or command.name in _TAKE_ONLY_INPUTS or command.has(_ONLY_CHECKS)):
            yield from operands[-1:] if command.has(_FORCED) else paths[1:][-1:]
            # An interpreter's first operand is its script.
            words = command.words[2 if command.program in INTERPRETERS else 1 :]
            yield from filter(_FILE.fullmatch, (_OPTION.sub("", word.text) for word in words))


def guessed_in(code: str, arguments: Sequence[str], has_unknown_target: bool) -> list[str]:
    """The files that code names other than to read them. If it changes a path that it computes, folders too."""
    is_path = (_FILE_OR_FOLDER if has_unknown_target else _FILE).fullmatch
    named = (found for found in _TEXT_IN_CODE.finditer(code) if is_path(found[1]))
    texts = [found[1] for found in named if not _READS.search(code, max(0, found.start() - 20), found.start())]
    return list(dict.fromkeys([*texts, *filter(is_path, arguments)]))[:_MOST_PATHS]


def may_write(command: Command) -> list[str]:
    """Files, and folders in which it may rewrite any file."""
    if command.remote or not command.words:
        return []
    texts = [text for text in _guesses(command) if text[:1] not in ("", "-") and "://" not in text]
    if not texts:
        return []
    paths = dict.fromkeys(map(command.path, texts[:_MOST_PATHS]))
    return [path for path in paths if UNKNOWN not in path and not path.startswith("/dev/")]
