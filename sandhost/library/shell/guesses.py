"""What a program probably writes, going by the options and names that programs have in common.

A guess is reason enough to keep a copy, and never to stop a call.
"""

import re
from collections.abc import Iterator

from sandhost.library.shell.model import UNKNOWN, Command

_OUTPUT = re.compile(r"-o|--?(?:out|output|dest|save|export|result)(?:[-_]?(?:file|path|to))?")
_IN_PLACE = "-i -w --write --fix --in-place --inplace --overwrite --autocorrect"
# As a program or its subcommand, these rewrite the files that they are given, or else the working folder.
_FORMATTERS = frozenset("format fmt black isort rustfmt mogrify dos2unix unix2dos".split())
# The last operand of these programs, and of these subcommands, is what they make.
_CONVERTERS = frozenset("ffmpeg convert magick sox qpdf pdfunite pdftotext".split())
_TRANSFERS = frozenset(("cp", "copy", "copyto", "sync", "rsync", "download"))
_REMOVES_SOURCES = {"rsync": "--remove-source-files", "zip": "-m --move"}
_LIKE_A_PATH = re.compile(r"\.[A-Za-z]\w*$|/|^\.$")
_DIFF_HEADER = re.compile(r"^(?:\+\+\+|---) (?:[ab]/)?([^\t\n]+)", re.MULTILINE)
_MOST_PATHS = 200


def _named_outputs(command: Command) -> Iterator[str]:
    texts = [word.text for word in command.words[1:]]
    for text, following in zip(texts, [*texts[1:], ""], strict=False):
        option, has_value, value = text.partition("=")
        if _OUTPUT.fullmatch(option) or ("dump" in command.name and option in ("-f", "--file")):
            yield value if has_value else following


def _patched(command: Command) -> list[str]:
    """A patch that the line does not show may change anything."""
    if command.has("--check --stat --cached --dry-run"):
        return []
    return (command.stdin and _DIFF_HEADER.findall(command.stdin.text)) or ["."]


def _guesses(command: Command) -> Iterator[str]:
    operands = [word.text for word in command.arguments]
    if command.program in ("patch", "git apply"):
        yield from _patched(command)
    elif command.has(_REMOVES_SOURCES.get(command.name, "")):
        yield from (file.path for file in command.files if file.access == "read")
    elif command.name == "sed":
        endings = [word.text[2:] for word in command.words if word.text.startswith("-i.")]
        yield from (file.path + ending for ending in endings for file in command.files if file.access == "edit")
    elif command.name == "git" and command.program != "git commit":
        yield from _named_outputs(command)
    elif not operands or any(file.access == "use" for file in command.files):
        yield from _named_outputs(command)
        paths = list(filter(_LIKE_A_PATH.search, operands))
        if command.name in _CONVERTERS or (_TRANSFERS.intersection(operands[:-1][:2]) and ":" not in operands[-1]):
            yield from operands[-1:]
        elif _FORMATTERS.intersection([command.name, *operands[:1]]):
            yield from () if command.has("--check --diff") else paths or ["."]
        elif command.has(_IN_PLACE) and not command.code:
            yield from paths


def may_write(command: Command) -> list[str]:
    """Files, and folders in which it may rewrite any file."""
    if command.remote or not command.words:
        return []
    texts = [text for text in _guesses(command) if text[:1] not in ("", "-") and "://" not in text]
    paths = dict.fromkeys(map(command.path, texts[:_MOST_PATHS]))
    return [path for path in paths if UNKNOWN not in path and not path.startswith("/dev/")]
