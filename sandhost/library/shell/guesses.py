"""What a program may write, going by the files that it is given and the options that programs have in common.

A guess is reason enough to keep a copy, and never to stop a call.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from sandhost.library.shell.model import UNKNOWN, Command, join
from sandhost.library.shell.names import INTERPRETERS, is_known

_OUTPUT = re.compile(
    r"-o|(?i:-{0,2}(?:\w{1,30}[-_.]){0,3}"
    r"(?:(?:out|output|dest|destination|save|export|results?|report)(?:[-_]?(?:file|path|to|json|csv))?"
    r"|[a-z]{0,12}(?:dir|directory|folder|temp)))"
)
# With one of these, a program changes the files and folders that it is given.
_CHANGES = re.compile(r"-[iwU]|--(?:force|clobber|clean|clear|replace|rewrite|update|apply|empty|delete|remove)[\w-]*")
# With one of these, it changes the working folder if it is given none.
_REWRITES = re.compile(r"--(?:write|(?:auto-?)?fix|in-?place|overwrite|auto-?correct|(?:update|apply|replace)-all)")
# As a program, a subcommand or a script, these rewrite the files that they are given, or else the working folder.
_REWRITING_ACTION = re.compile(
    r"[\w:-]*(?:format|fmt)|(?:[\w-]*[:-])?fix|revert|black|isort|mogrify|dos2unix|unix2dos|pre-commit|lint-staged"
    r"|spotless:?[aA]pply"
)
# By program: the word with which it unpacks an archive over the working folder.
_UNPACKS = {
    **dict.fromkeys(("7z", "7za", "7zz", "unrar", "rar", "jar", "ar"), re.compile(r"-?[xe][a-z]{0,3}")),
    "cpio": re.compile(r"-i[a-z]*|--extract"),
    "pax": re.compile(r"-r[a-z]*"),
}
# The last operand of these programs, and of these subcommands, is what they make.
_CONVERTERS = frozenset("ffmpeg convert magick sox qpdf pdfunite pdftotext ditto cpx".split())
_TRANSFERS = frozenset(("cp", "copy", "copyto", "sync", "rsync", "download", "pull"))
_RENAMERS = frozenset(("rename", "rename.ul", "prename", "perl-rename", "mmv"))
_REMOVES_SOURCES = {"rsync": "--remove-source-files", "zip": "-m --move"}
_READS_SETTINGS = ("-c", "--config", "--rules", "--settings")
_RUN_PACKAGES = frozenset(("npx", "bunx", "pnpx", "uvx", "pipx"))
_ONLY_CHECKS = "--check --diff"
# Agents run these all day, on files that they only read.
_TAKE_ONLY_INPUTS = frozenset(
    "pytest jest vitest mypy pyright pylint flake8 ruff eslint tsc go cargo npm pnpm yarn make docker kubectl".split()
)
_SED_OUTPUT = re.compile(r"(?:^|[^A-Za-z]|/[gpi])w +([\w./-]+)$", re.MULTILINE)
_SQLITE_OUTPUT = re.compile(r"\.(?:output|once|backup|save) '?([^']+)'?")
_LIKE_A_PATH = re.compile(r"\.[A-Za-z]\w*$|/|^\.$")
_NAME = re.compile(r"[\w.*/@ -]{1,200}")
_FILE = re.compile(r"(?:[\w.*/-]{0,200}[\w*])\.[A-Za-z]\w{0,7}")
# Not the top folders of the system, which would take long to look through.
_FILE_OR_FOLDER = re.compile(r"(?!/[\w.-]*/?$|[./]*$)[\w.*/-]{3,200}")
_OPTION = re.compile(r"^(?:[\w.-]+=|-[A-Za-z])")
_TEXT_IN_CODE = re.compile(r"""["'`]([\w.*/-]{3,}+)["'`]""")
_READS = re.compile(r"\b(?:read\w*|load\w*|open|require|import|from|exists\w*)[( ]$")
_DIFF_HEADER = re.compile(r"^(?:\+\+\+|---) (?:[ab]/)?([^\t\n]+)", re.MULTILINE)
_MOST_PATHS = 200
_LONGEST_WORD = 4096


def _named_outputs(command: Command) -> Iterator[str]:
    """The values of the options, settings and variables that are named for what is written."""
    yield from (value for name, value in command.env.items() if _OUTPUT.fullmatch(name))
    for index, (text, _) in enumerate(command.words):
        if index and (text.startswith("-") or "=" in text):
            option, has_value, value = text.partition("=")
            if _OUTPUT.fullmatch(option) or ("dump" in command.name and option in ("-f", "--file")):
                yield value if has_value else join(command.words[index + 1 : index + 2]).text
            elif text.startswith("-o") and not is_known(command.name):
                yield text[2:]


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
        yield from (name for word in command.words for name in _SED_OUTPUT.findall(word.text[:_LONGEST_WORD]))
    elif command.program == "git merge-file":
        yield from operands[:1]
    elif command.name in _UNPACKS and any(_UNPACKS[command.name].fullmatch(word.text) for word in command.words[1:2]):
        yield from (".", *_named_outputs(command))
    elif command.name in _RENAMERS:
        # The new names follow from a pattern, and mostly lie beside the old ones.
        yield from (posixpath.dirname(text) or "." for text in operands[1:])
    elif command.name in ("xxd", "uniq"):
        yield from operands[1:][-1:]
    elif command.name in ("git", "iconv", "base64", "hyperfine") and command.program != "git commit":
        yield from _named_outputs(command)
    elif command.name == "gh" and "download" in operands[:2]:
        yield command.value("-D --dir -O --output") or "."
    elif all("://" in text for text in operands) or any(file.access == "use" for file in command.files):
        yield from _named_outputs(command)
        yield from (found[1] for text in operands if (found := _SQLITE_OUTPUT.fullmatch(text)))
        yield from _by_habits(command, operands)


def _changed_by_flags(command: Command, operands: list[str]) -> list[str]:
    """What a flag such as `--fix` or `--force` lets the program change."""
    # What follows `--` is for the program that this one starts.
    flags = [*command.flags, *(text for text in operands if text.startswith("--"))]
    action = operands[1:2] if operands[:1] == ["run"] else operands[:1]
    rewrites = any(map(_REWRITING_ACTION.fullmatch, [command.name, *action])) or any(map(_REWRITES.fullmatch, flags))
    if not (rewrites or (command.name not in _TAKE_ONLY_INPUTS and any(map(_CHANGES.fullmatch, flags)))):
        return []
    texts = [word.text for word in command.words]
    settings = {value for option, value in pairwise(texts) if option in _READS_SETTINGS}
    # To Go's tools, `./...` is all below a folder.
    names = [text.removesuffix("...") for text in operands if _NAME.fullmatch(text) and text not in settings]
    paths = list(filter(_LIKE_A_PATH.search, names))
    if not rewrites and is_known(command.name):
        return paths
    # A bare word may be a folder. It may as well be a subcommand, and then the working folder is meant.
    means_here = rewrites or (len(operands) < 2 and "-i" not in flags) or command.has("-r --rewrite")
    return [".", *names] if means_here and not paths else names


def _by_habits(command: Command, operands: list[str]) -> Iterator[str]:
    """What a program that has no table is likely to write."""
    if command.has(_ONLY_CHECKS):
        return
    if command.name in _CONVERTERS or (_TRANSFERS.intersection(operands[:-1][:2]) and ":" not in operands[-1]):
        yield from operands[-1:]
        yield from (f"./{posixpath.basename(source)}" for source in operands[-2:-1] if operands[-1] in (".", "./"))
    if command.code:
        return
    yield from _changed_by_flags(command, operands)
    if command.name in _TAKE_ONLY_INPUTS:
        return
    # An interpreter's first operand is its script.
    texts = [word.text for word in command.words[2 if command.program in INTERPRETERS else 1 : _MOST_PATHS]]
    files = list(filter(_FILE.fullmatch, (_OPTION.sub("", text) for text in texts)))
    yield from files
    yield from (file for text in texts if "'" in text for file in guessed_in(text[:_LONGEST_WORD], (), False))
    yield from list(filter(_LIKE_A_PATH.search, operands))[1:][-1:]
    if not is_known(command.name):
        # A compiler or a converter puts what it makes beside its source, under another ending.
        yield from (f"{file.rpartition('.')[0]}.*" for file in files[-1:] if "*" not in file)
        # What a project runs from a package mostly works on a folder of its own.
        if command.has("-f -r -R --recursive") or not _RUN_PACKAGES.isdisjoint(command.via):
            yield from filter(_NAME.fullmatch, operands[-1:])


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
