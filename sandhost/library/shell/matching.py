"""Whether a command is one that a setting names, however its flags are ordered and spelled."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sandhost.library.shell.model import Word
from sandhost.library.shell.names import arguments_of, command_name, program_name, runs_the_rest
from sandhost.library.shell.options import ONE_DASH, VALUED, full_name, is_subcommand

_FORCE, _RECURSIVE, _DRY_RUN = "-f=--force", "-r=--recursive -R=--recursive", "-n=--dry-run"
# By program: flags, and what each is short for. These programs take a flag anywhere among their operands.
_SPELLINGS = {
    "rm": f"{_FORCE} {_RECURSIVE} -d=--dir -v=--verbose",
    "cp": f"{_FORCE} {_RECURSIVE} -a=--archive -n=--no-clobber -v=--verbose -t=--target-directory",
    "mv": f"{_FORCE} -n=--no-clobber -v=--verbose -t=--target-directory",
    **dict.fromkeys(("chmod", "chown", "chgrp"), "-R=--recursive -v=--verbose"),
    "truncate": "-s=--size",
    "rsync": f"-r=--recursive -a=--archive -v=--verbose -z=--compress {_DRY_RUN}",
    "curl": "-X=--request -H=--header -d=--data -o=--output -s=--silent -L=--location -f=--fail",
    "psql": "-c=--command -d=--dbname -h=--host -p=--port -U=--username -f=--file",
    "mysql": "-e=--execute -u=--user -h=--host -P=--port -D=--database",
    "git branch": f"{_FORCE} -d=--delete -D=--delete+--force -m=--move -M=--move+--force -r=--remotes -a=--all",
    "git push": f"{_FORCE} {_DRY_RUN} -d=--delete -u=--set-upstream -q=--quiet -v=--verbose -o=--push-option",
    "git clean": f"{_FORCE} {_DRY_RUN} -q=--quiet -e=--exclude -i=--interactive",
    "git checkout": f"{_FORCE} -q=--quiet -p=--patch -t=--track",
    "git switch": f"{_FORCE} --discard-changes=--force -c=--create -d=--detach",
    "git restore": "-S=--staged -W=--worktree -s=--source -p=--patch",
    "git reset": "-q=--quiet -p=--patch",
    "git rm": f"{_FORCE} {_DRY_RUN} -q=--quiet",
    "git add": f"{_FORCE} {_DRY_RUN} -A=--all -u=--update -p=--patch",
    "git commit": "-m=--message -a=--all -F=--file -n=--no-verify -q=--quiet -s=--signoff",
    "git fetch": f"{_FORCE} -p=--prune -t=--tags -q=--quiet",
    "git stash": "-m=--message -u=--include-untracked -q=--quiet",
    "git tag": f"{_FORCE} -d=--delete -l=--list -a=--annotate",
    **dict.fromkeys(("git worktree", "git submodule"), _FORCE),
    "docker": f"{_FORCE} -a=--all -v=--volumes",
    "docker compose": "-f=--file -p=--project-name -v=--volumes -d=--detach",
    **dict.fromkeys(("kubectl", "helm"), "-n=--namespace -A=--all-namespaces -l=--selector -o=--output"),
    "gh": "-R=--repo -X=--method -y=--yes",
}
_SYNONYMS = {program: dict(pair.split("=") for pair in pairs.split()) for program, pairs in _SPELLINGS.items()}
# In another program, a longer run such as `-Dkey` or `-j16` is more likely one option.
_CLUSTER = re.compile(r"-[A-Za-z]{2,4}")


class _Flag(NamedTuple):
    name: str
    value: str | None
    # How many operands come before it, and which word it is in.
    after: int
    word: int
    # The operand right behind it, which may be its value if the program is not known.
    following: str | None


class _Form(NamedTuple):
    program: str
    operands: list[str]
    flags: list[_Flag]

    def counted(self) -> Counter[tuple[str, str | None]]:
        return Counter((flag.name, flag.value) for flag in self.flags)


def _names(text: str, program: str) -> Iterator[tuple[str, str | None]]:
    """The flags in one word, with a value that is joined to one."""
    valued = VALUED.get(program, ())
    if text[1] == "-" or program in ONE_DASH:
        name, has_value, value = text.partition("=")
        yield full_name(name, program), value if has_value else None
    elif program in _SYNONYMS or text[:2] in valued or _CLUSTER.fullmatch(text):
        for index, letter in enumerate(text[1:], 2):
            if f"-{letter}" in valued:
                yield f"-{letter}", text[index:] or None
                return
            yield f"-{letter}", None
    else:
        yield text, None


def _read(words: Sequence[str], valued: set[str]) -> _Form:
    """`valued` are options that take the next word, besides those that the program is known to have."""
    words = [words[0], *(word.text for word in arguments_of([Word(text) for text in words]))]
    program, operands, flags, index = program_name(command_name(words[0])), list[str](), [], 1
    while index < len(words):
        text, index = words[index], index + 1
        if text == "--":
            # To git and to programs that are not known, `--` says more than that flags end.
            operands += words[index - (program not in _SYNONYMS or program.startswith("git")) :]
            break
        if len(text) < 2 or text[0] != "-":
            if len(operands) == program.count(" ") and is_subcommand(program, text):
                program = f"{program} {text}"
            operands.append(text)
            continue
        word = index
        for name, value in _names(text, program):
            if value is None and index < len(words) and (name in valued or name in VALUED.get(program, ())):
                value, index = words[index], index + 1
            following = next((each for each in words[index : index + 1] if value is None and each[:1] != "-"), None)
            # Git's own flags are not those of its subcommands.
            spelled = _SYNONYMS.get(program, {}).get(name, f"git{name}" if program == "git" else name)
            flags += [_Flag(each, value, len(operands), word, following) for each in spelled.split("+")]
    return _Form(program, operands, flags)


def _only_adds_at_the_end(entry: _Form, command: _Form) -> bool:
    """Whether the command's other flags could follow the entry, and so cannot change what that means."""
    left, own, other = entry.counted(), list[_Flag](), list[_Flag]()
    for flag in command.flags:
        left[flag.name, flag.value] -= 1
        (own if left[flag.name, flag.value] >= 0 else other).append(flag)
    own_words, count = {flag.word for flag in own}, len(entry.operands)
    if entry.program in _SYNONYMS:
        return all(flag.after > entry.program.count(" ") - 1 and flag.word not in own_words for flag in other)
    return all(flag.after <= count for flag in own) and all(
        flag.after >= count and flag.word not in own_words for flag in other
    )


def _fits(entry: _Form, command: _Form, is_open: bool, anywhere: bool) -> bool:
    if not is_open:
        is_same = (entry.operands, entry.counted()) == (command.operands, command.counted())
    else:
        is_same = entry.operands == command.operands[: len(entry.operands)] and entry.counted() <= command.counted()
        is_same = is_same and (anywhere or _only_adds_at_the_end(entry, command))
    # `--from a --to b` is not `--to a --from b`.
    values = {flag.name: flag.following for flag in entry.flags if flag.following and entry.program not in _SYNONYMS}
    pairs = {(flag.name, flag.following) for flag in command.flags if flag.following and flag.name in values}
    return is_same and all((name, values[name]) in pairs for name, _ in pairs)


@lru_cache(256)
def _words(entry: str, home: str | None) -> list[str]:
    try:
        words = shlex.split(entry)
    except ValueError:
        return []
    return [home + word[1:] if home and (word == "~" or word.startswith("~/")) else word for word in words]


def _matches(entry: str, argv: list[str], beginnings: bool, home: str | None) -> bool:
    start = entry.strip().removesuffix(" *")
    is_open, line = beginnings or start != entry.strip(), " ".join(argv)
    if line == start or (is_open and line.startswith(f"{start} ")):
        return True
    words = _words(start, home)
    if not words or words[0] != argv[0]:
        return False
    if words == (argv[: len(words)] if is_open else argv):
        return True
    valued = {word.partition("=")[0] for word in (*words, *argv) if word.startswith("-") and "=" in word}
    form = _read(words, valued)
    if runs_the_rest(form.program) or form.program == "find":
        return False
    # Where it is not known which flags take a value, the entry is also read as if all that could did.
    likely = {flag.name for flag in form.flags if flag.following and form.program not in _SYNONYMS}
    readings = [valued, valued | likely] if likely else [valued]
    return any(_fits(_read(words, each), _read(argv, each), is_open, beginnings) for each in readings)


def matches(entries: Sequence[str], argv: Sequence[str], options: dict[str, Any] | None = None) -> bool:
    """An entry is exact unless it ends in ` *`. With `beginnings`, each allows more operands, and flags anywhere."""
    beginnings, home = (options or {}).get("beginnings", False), (options or {}).get("home")
    return bool(argv) and any(_matches(entry, list(argv), beginnings, home) for entry in entries)
