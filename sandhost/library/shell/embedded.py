"""Commands inside another's words: behind a wrapper that no table knows, in an option's value, or in a git alias."""

import re
import shlex
from itertools import pairwise

from sandhost.library.shell import package_managers
from sandhost.library.shell.model import Command, Shell, Word, join
from sandhost.library.shell.names import INTERPRETERS, command_name, program_name

_FARTHEST = 12
_TAKE_CODE = frozenset(("sh", "pwsh", "cmd", *INTERPRETERS))
# Their operands are packages and targets. The others also run the programs that a project has installed.
_TAKE_NAMES = package_managers.VALUED.keys() - {"yarn", "pnpm", "bun", "bun run"}
# As a word among another program's operands, these hardly ever mean anything but themselves.
_UNMISTAKABLE = frozenset(
    "git printenv sudo doas xargs npx ssh rsync curl wget shred rimraf wipefs blkdiscard crontab psql mysql mariadb"
    " sqlite3 mongosh redis-cli dropdb prisma docker kubectl helm terraform aws gcloud az gh".split()
) | {*_TAKE_CODE, "docker compose"}
# These may be a subcommand instead, so they count only as the first operand, or where a command is expected.
_AS_FIRST_OPERAND = frozenset("rm find dd chmod chown tee sed cat head tail grep rg".split())
_WHERE_EXPECTED = _AS_FIRST_OPERAND | {"cp", "mv", "ln", "truncate", "unlink", "env", "timeout", "rails", "rake"}
_EXPECTS_A_COMMAND = frozenset(("--", "run", "exec", "x", "proxy", "-c", "--command", "-x", "--exec"))
# With one of these as its name or subcommand, a program talks about the words that follow.
_ONLY_MENTIONS = frozenset(
    "add install uninstall remove upgrade update use search info show list help explain check test completion create"
    " new init config set alias log commit note ask why tldr whatis whereis apropos cheat hash history logger say"
    " notify-send cowsay figlet yes sandhost".split()
)
_LINE_FLAGS = ("-c", "-s", "--command", "--cmd", "--exec", "--run", "--shell")
_SSH_COMMAND = r"(?:proxy|local|knownhosts)command[ =]+"
_GIT_COMMAND = r"(?:core\.(?:sshcommand|pager|editor|fsmonitor)|sequence\.editor|diff\.external)="
# By program: the options whose value can be a command for this machine, and what comes before that in the value.
_RUNS_A_VALUE = {
    name: (options, re.compile(before, re.IGNORECASE))
    for name, options, before in (
        ("ssh", "-o", _SSH_COMMAND),
        ("scp", "-o", _SSH_COMMAND),
        ("git", "-c", _GIT_COMMAND),
        ("rsync", "-e --rsh", ""),
        ("tar", "-I --use-compress-program --to-command --info-script", ""),
    )
}
_RUN_VARIABLES = ("GIT_SSH_COMMAND", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GIT_PAGER", "RSYNC_RSH")
RUN_VALUES = frozenset(_RUNS_A_VALUE)


def _program(word: Word) -> str:
    folder = word.text.rpartition("/")[0]
    return program_name(command_name(word.text)) if not folder or folder.endswith("bin") else ""


def _gives_code(word: Word) -> bool:
    return bool(re.fullmatch(r"-[a-z]{0,3}[cemE]|--eval|-[Cc]ommand|/+[cCkK]", word.text))


def _is_unmistakable(program: str) -> bool:
    return program in _UNMISTAKABLE or program.startswith("mkfs")


def behind_unknown(command: Command) -> tuple[int, list[Word]] | None:
    """For a program that may run the rest of its line: where in its words that starts, and what it would run."""
    words, is_first, is_expected = command.words, True, False
    if command.name in _ONLY_MENTIONS or command.program in _TAKE_NAMES:
        return None
    for index, word in enumerate(words[1:_FARTHEST], 1):
        text, rest = word.text, words[index + 1 : index + 4]
        if text in _ONLY_MENTIONS and not any(later.text == "--" for later in words[index:_FARTHEST]):
            return None
        if " " in text:
            program = _program(word.but(text.partition(" ")[0]))
            if words[index - 1].text in _LINE_FLAGS and (_is_unmistakable(program) or program in ("rm", "cd", "dd")):
                return index, [Word("sh"), Word("-c"), word]
        elif rest and text[:1] != "-" and rest[0].text != "--":
            program = _program(word)
            # A folder may well be named `cmd` or `python`.
            if program in _TAKE_CODE and not is_expected and not any(map(_gives_code, rest)):
                program = ""
            is_sweeping = program == "rm" and any(re.fullmatch(r"-[rRfv]*(?:[rR]f|f[rR])v?", w.text) for w in rest)
            # In `tool rm "$id"` the word is more likely the tool's own.
            is_leading = is_first and program in _AS_FIRST_OPERAND and all(each.known for each in rest)
            if _is_unmistakable(program) or is_sweeping or is_leading or (is_expected and program in _WHERE_EXPECTED):
                return index, words[index:]
        if text in _EXPECTS_A_COMMAND:
            is_expected = True
        elif text[:1] != "-" and not text[:1].isdigit() and "=" not in text:
            is_first = is_expected = False
    return None


def in_options(command: Command) -> list[Word]:
    if not (command.flags.given or command.env):
        return []
    options, before = _RUNS_A_VALUE[command.name]
    lines = [value[found.end() :] for value in command.flags.all(options) if (found := before.match(value))]
    lines += [command.env.get(name, "") for name in _RUN_VARIABLES]
    return [Word(line) for line in lines if " " in line and Word(line).known]


def git_alias(command: Command, shell: Shell) -> Word | None:
    """The line that an alias stands for, if this command or an earlier one defined it. Notes a definition."""
    if command.program == "git config":
        texts = [word.text for word in command.arguments]
        if len(texts) > 1 and texts[-2].lower().startswith("alias."):
            # No shell alias can have a space in its name.
            shell.aliases[f"git {texts[-2].lower()}"] = texts[-1]
        return None
    if not (shell.aliases or command.env or "-c" in command.flags):
        return None
    key = f"alias.{command.program[4:].lower()}"
    value = shell.aliases.get(f"git {key}")
    for name, text in command.env.items():
        if name.startswith("GIT_CONFIG_KEY_") and text.lower() == key:
            value = command.env.get(name.replace("KEY", "VALUE"))
    for setting in command.flags.all("-c"):
        name, _, text = setting.partition("=")
        value = text if name.lower() == key else value
    if value is None:
        return None
    start = next((index for index, word in enumerate(command.words) if word is command.operands[0]), 0)
    before, after = ([word.text for word in part] for part in (command.words[1:start], command.words[start + 1 :]))
    # An alias may use another that the same command defines.
    settings = [word for flag, text in pairwise(before) if flag == "-c" for word in (flag, text)]
    line = value[1:] if value.startswith("!") else f"git {shlex.join(settings)} {value}"
    return join(command.words).but(f"{line} {shlex.join(after)}")
