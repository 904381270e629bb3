"""A task: a command that the person has named, and that a policy may ask for."""

import re
from collections.abc import Sequence
from typing import Annotated

import msgspec

from sandhost.util.text import quoted

# Also for all the tasks of one event together, so that the agent's own time limit for a hook is never reached.
LONGEST_TASK_SECONDS = 600
FILES = "{files}"

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class Task(msgspec.Struct, frozen=True):
    command: tuple[str, ...]
    seconds: Annotated[float, msgspec.Meta(gt=0, le=LONGEST_TASK_SECONDS)] = 60
    # The agent's variables that it gets, besides PATH.
    env: tuple[str, ...] = ()
    # Path patterns: the files that it is for. By default, all.
    files: tuple[str, ...] = ()

    def mistake(self) -> tuple[str, str] | None:
        """What is wrong with it, and the key."""
        if not (self.command and self.command[0]) or self.command[0] == FILES:
            return "a command must start with a program", "command"
        for word in self.command:
            if FILES in word and word != FILES:
                return f'"{FILES}" must be a word of its own, not part of {quoted(word)}', "command"
            if "\0" in word:
                return "a command cannot hold a NUL", "command"
        for name in self.env:
            if not _VARIABLE.fullmatch(name):
                return f"env lists the names of the agent's variables, and {quoted(name)} is not a name", "env"
        return None

    def argv(self, files: Sequence[str], home: str | None) -> list[str]:
        program, *words = self.command
        if home and program.startswith("~/"):
            program = home + program[1:]
        return [program, *(each for word in words for each in (files if word == FILES else [word]))]
