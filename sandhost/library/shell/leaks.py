"""Which secrets reach a line's output. They are followed through variables, substitutions, pipes and files."""

import contextlib
import re
from typing import Any, cast

from sandhost.library import regex
from sandhost.library.shell import credentials
from sandhost.library.shell.credentials import Shape
from sandhost.library.shell.expand import Expander
from sandhost.library.shell.model import SOME_HOME, SOMEWHERE, UNKNOWN, Command, Shell, Word, join
from sandhost.library.shell.powershell.walk import PowerShell
from sandhost.library.shell.programs import Programs
from sandhost.library.shell.syntax import Parameter, ParseError
from sandhost.library.shell.walk import Walker

# A secret travels among a word's origins, as this mark, its shape, the mark again and its source.
_MARK = "\0"
_PRINTS_ARGUMENTS = ("echo", "printf", "print")
_CANNOT_FAIL = (*_PRINTS_ARGUMENTS, "true", ":", "pwd", "date", "whoami", "uname", "env", "")
_POWERSHELL_PRINTS = r"""(?im)(?:^|;)\s*(?:(?:echo|write-(?:host|output))\s+(?:"[^"$]*)?)?\$env:(\w+)"?\s*(?:$|;)"""


def _label(shape: Shape, source: str) -> str:
    return f"{_MARK}{shape}{_MARK}{source}"


def _secrets_in(word: Word) -> list[tuple[Shape, str]]:
    labels = (origin.split(_MARK) for origin in word.origins if origin.startswith(_MARK))
    return [(cast(Shape, shape), source) for _, shape, source in labels]


class _Expander(Expander):
    def _parameter(self, parameter: Parameter, shell: Shell) -> list[Word]:
        is_inherited = parameter.name not in shell.variables and parameter.operator.lstrip(":") != "+"
        if is_inherited and (shape := credentials.variable_shape(parameter.name)):
            return [Word(UNKNOWN, frozenset({_label(shape, f"${parameter.name}")}))]
        return super()._parameter(parameter, shell)


class _Programs(Programs):
    # The last command to print a secret.
    printer: Command | None = None

    def run(self, command: Command, shell: Shell, environment: Shell) -> Word:
        count = len(self.commands)
        output = super().run(command, shell, environment)
        own = credentials.printed_by(command)
        if not own and (command.name in _PRINTS_ARGUMENTS or len(self.commands) > count + 1):
            secrets = _secrets_in(output)
        else:
            files = [self.written.get(file.path) for file in command.files if file.access == "read"]
            given = _secrets_in(join([word for word in (command.stdin, *files) if word]))
            secrets = [(left, source) for shape, source in given if (left := credentials.passed_on(command, shape))]
            secrets += [own] if own else []
        origins = {origin for origin in output.origins if not origin.startswith(_MARK)}
        if secrets and len(self.commands) == count + 1:
            self.printer = command
        return Word(output.text or UNKNOWN * bool(secrets), frozenset(origins.union(_label(*each) for each in secrets)))


class _Walker(Walker):
    def __init__(self) -> None:
        super().__init__()
        self._expander = _Expander(self._substitute, self.features)
        self.programs: _Programs = _Programs(self, self._expander.count)
        self._powershell = PowerShell(self.programs, self._effort, self._expander.count, self._pipelines)


def printed(
    line: str, cwd: str | None = None, home: str | None = None, root: str | None = None, language: str | None = None
) -> dict[str, Any] | None:
    """The plainest secret that the line would print. docs/secrets.md describes the result."""
    if not regex.test(credentials.MENTIONS, line):
        return None
    walker, secrets = _Walker(), []
    text, shell = line.replace("\0", ""), Shell(cwd or SOMEWHERE, home or SOME_HOME, root)
    # A line that cannot be followed is for the other guards to stop.
    with contextlib.suppress(ParseError, RecursionError):
        if language == "powershell":
            names = re.findall(_POWERSHELL_PRINTS, text[:8192])
            secrets = [(shape, f"$env:{name}") for name in names if (shape := credentials.variable_shape(name.upper()))]
        secrets += _secrets_in(
            walker.powershell(text, shell) if language == "powershell" else walker.script(text, shell, None)
        )
    if not secrets:
        return None
    shape, source = min(secrets)
    commands, printer = walker.programs.commands, walker.programs.printer
    after = commands[next((at for at, each in enumerate(commands) if each is printer), len(commands)) + 1 :]
    may_fail = any(each.name not in _CANNOT_FAIL for each in after)
    return {"source": source.replace(UNKNOWN, "…"), "named": shape == "named", "mayFail": may_fail}
