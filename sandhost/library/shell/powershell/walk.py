"""Follows a PowerShell script without running anything. Other programs are followed as in any shell line."""

import re
from collections.abc import Callable, Iterator

from sandhost.library.shell.builtins import BUILTINS
from sandhost.library.shell.cmd import as_path
from sandhost.library.shell.files import written
from sandhost.library.shell.model import MYSTERY, NOTHING, UNKNOWN, Code, Command, File, Shell, Word, absolute, join
from sandhost.library.shell.powershell import cmdlets
from sandhost.library.shell.powershell.cmdlets import Argument, Bound, paths_of
from sandhost.library.shell.powershell.reader import Group, RawWord, Reader, Statement, Text, is_expression
from sandhost.library.shell.powershell.values import BLOCK, COMMA, Values, variable_name
from sandhost.library.shell.programs import Programs
from sandhost.library.shell.scanner import Effort

_MOST_ROUNDS = 16
_KEYWORDS = frozenset(
    "if elseif else switch for foreach while do until try catch finally trap function filter param begin process end"
    " class enum using break continue".split()
)
_PREFIXES = ("return", "throw", "exit")
_PARAMETER = re.compile(r"-(-?[A-Za-z][\w-]*)(:?)(.*)", re.DOTALL)
_LOOKS_LIKE_A_PATH = re.compile(rf"~|~?[\w.:/*{UNKNOWN}-]*(?:[\\/][\w.*{UNKNOWN}-]*)+")
_FOLDER_CHANGES = {"set-location": "cd", "push-location": "pushd", "pop-location": "popd"}


def _bare(word: RawWord) -> str:
    first = word[0]
    return first.text.lower() if isinstance(first, Text) and first.kind in ("bare", "operator") else ""


class PowerShell(Values):
    def __init__(self, programs: Programs, effort: Effort, count: Callable[[int], None], pipelines: Iterator[int]):
        self._programs = programs
        self._effort = effort
        self._count_words = count
        self._pipelines = pipelines

    def script(self, text: str, shell: Shell) -> list[Word]:
        with self._effort:
            return self._statements(Reader(text, self._effort).statements(), shell)

    def group(self, group: Group, shell: Shell) -> list[Word]:
        inner = shell.fork() if "{" in group.opening else shell
        with self._effort:
            values = self._statements(group.statements, inner)
        if group.opening == "{":
            shell.take_in(inner)
        return {"{": [BLOCK], "@{": [MYSTERY]}.get(group.opening, values)

    def called(self, name: str, arguments: list[Word], files: list[File], shell: Shell) -> None:
        command = self._new_command([Word(name), *arguments], shell, None)
        self._programs.add_files(command, shell, [file._replace(path=command.path(file.path)) for file in files])

    def evaluate(self, name: str, source: Word, shell: Shell) -> list[Word]:
        return self._code(self._new_command([Word(name), source], shell, None), source, shell)

    def _code(self, command: Command, source: Word, shell: Shell) -> list[Word]:
        command.code = Code("powershell", source)
        return self.script(source.text, shell) if source.text.strip(UNKNOWN + " \n") else [source]

    def _new_command(self, words: list[Word], shell: Shell, piped: list[Word] | None) -> Command:
        command = self._programs.new_command(words, shell, None if piped is None else join(piped, "\n"), {})
        self._programs.record(command)
        return command

    def _statements(self, statements: list[Statement], shell: Shell) -> list[Word]:
        return [value for statement in statements for value in self._statement(statement, shell)]

    def _statement(self, statement: Statement, shell: Shell) -> list[Word]:
        values: list[Word] | None = None
        outer, number = shell.pipeline, next(self._pipelines) if len(statement.stages) > 1 else None
        for position, stage in enumerate(filter(None, statement.stages), 1):
            shell.pipeline = (number, position) if number else outer
            values = self._stage(stage, shell, values)
            self._effort.spend(sum(1 + len(word.text) // 4096 for word in values))
        shell.pipeline = outer
        if not statement.operator:
            return values or []
        if name := variable_name(statement.target[-1]):
            shell.variables[name] = (values or []) if statement.operator in ("=", "in") else [MYSTERY]
        return []

    def _stage(self, words: list[RawWord], shell: Shell, piped: list[Word] | None) -> list[Word]:
        words, redirects = _without_redirects(words)
        first, recorded = _bare(words[0]) if words else "", len(self._programs.commands)
        if piped is None and first in _PREFIXES:
            return self._stage(words[1:], shell, None) if words[1:] else []
        if piped is None and first in _KEYWORDS:
            values = self._construct(words, shell)
        elif not words or is_expression(words[0]):
            values = self.expression(words, shell)
        else:
            values = self._command(words[first in ("&", ".") :], shell, piped)
        for operator, target in redirects:
            values = self._redirect(operator, join(self.word(target, shell)), values, shell, recorded)
        return values

    def _construct(self, words: list[RawWord], shell: Shell) -> list[Word]:
        """A condition, a loop or a definition: each of its parts is followed once."""
        for index, word in enumerate(words):
            last = words[index - 1][-1]
            if index and isinstance(last, Group) and last.opening == "{" and _bare(word) not in _KEYWORDS:
                return self._stage(words[index:], shell, None)
            for part in word:
                if isinstance(part, Group):
                    self.group(part, shell)
        return [MYSTERY]

    def _redirect(self, operator: str, target: Word, values: list[Word], shell: Shell, recorded: int) -> list[Word]:
        is_output = operator[0] in ">1*"
        for path in [absolute(path, shell.cwd) for path in paths_of([target], shell.home) if path != "/dev/null"]:
            commands = self._programs.commands
            command = commands[-1] if len(commands) > recorded else self._new_command([], shell, None)
            access = "edit" if ">>" in operator else written(join(values, "\n")) if is_output else "write"
            command.redirects.append((operator, path))
            self._programs.add_files(command, shell, [File(path, access)])
            self._programs.written[path] = join(values, "\n")
        return [] if is_output else values

    def _arguments(self, words: list[RawWord], shell: Shell) -> list[Argument]:
        arguments: list[Argument] = []
        continues = False
        for word in words:
            first = word[0]
            found = _PARAMETER.fullmatch(first.text) if isinstance(first, Text) and first.kind == "bare" else None
            if word == COMMA or _bare(word) in ("&", "--%"):
                pass
            elif continues and arguments:
                arguments[-1].values.extend(self.word(word, shell))
            elif found and (found[2] or (len(word) == 1 and not found[3])):
                rest = [Text(found[3], "bare")] * bool(found[3]) + word[1:]
                arguments.append(Argument(found[1], list(self.word(rest, shell)) if rest else []))
            else:
                is_splat = re.fullmatch(r"@\w+", _bare(word))
                arguments.append(Argument(None, [MYSTERY] if is_splat else list(self.word(word, shell))))
            continues = word == COMMA
        return arguments

    def _command(self, words: list[RawWord], shell: Shell, piped: list[Word] | None) -> list[Word]:
        if not words:
            return []
        program = join(self.word(words[0], shell))
        text = re.sub(r"\.(?:exe|cmd)$", "", as_path(program.text, shell.home), flags=re.IGNORECASE)
        folder, slash, name = text.rpartition("/")
        name = shell.aliases.get(name.lower(), name).lower()
        if cmdlets.ALIASES.get(name, name) in ("foreach-object", "where-object"):
            return self._for_each(cmdlets.ALIASES.get(name, name), words[1:], shell, piped or [MYSTERY])
        arguments = self._arguments(words[1:], shell)
        given = [word for argument in arguments for word in _as_words(argument)]
        self._count_words(1 + len(given))
        if program == BLOCK:
            return [MYSTERY]
        if (cmdlet := cmdlets.cmdlet_named(name, arguments)) is None:
            return self._program([program.but(folder + slash + name), *given], shell, piped)
        command = self._new_command([Word(cmdlet), *given], shell, piped)
        return self._cmdlet(command, cmdlets.bind(command, arguments), shell, piped)

    def _for_each(self, name: str, words: list[RawWord], shell: Shell, piped: list[Word]) -> list[Word]:
        self._new_command([Word(name)], shell, piped)
        blocks = [part for word in words for part in word if isinstance(part, Group)]
        if name == "foreach-object" and words and _bare(words[-1]) == "delete":
            self.called(".delete", piped, [File(path, "delete") for path in paths_of(piped, shell.home)], shell)
        outputs: list[Word] = []
        for item in piped if len(piped) <= _MOST_ROUNDS else [*piped[:_MOST_ROUNDS], MYSTERY]:
            inner = shell.fork()
            inner.variables["_"] = [item]
            with self._effort:
                outputs += [value for block in blocks for value in self._statements(block.statements, inner)]
        return outputs if blocks and name == "foreach-object" else piped

    def _program(self, words: list[Word], shell: Shell, piped: list[Word] | None) -> list[Word]:
        words = [
            word.but(as_path(word.text, shell.home)) if _LOOKS_LIKE_A_PATH.fullmatch(word.text[:4096]) else word
            for word in words
        ]
        command = self._programs.new_command(words, shell, None if piped is None else join(piped, "\n"), {})
        if words[0].text.endswith(".ps1") and (script := self._programs.written.get(command.path(words[0].text))):
            self._programs.record(command)
            return self._code(command, script, shell.fork(command.name))
        output = self._programs.run(command, shell, shell)
        return [output.but(line) for line in output.text.split("\n", _MOST_ROUNDS) if line]

    def _cmdlet(self, command: Command, bound: Bound, shell: Shell, piped: list[Word] | None) -> list[Word]:
        name = command.name
        if name == "invoke-expression":
            return self._code(command, join(bound.get("command", piped or []), "\n"), shell)
        if name == "start-process" and bound.get("path"):
            words = [word.but(text) for word in bound.get("argumentlist", []) for text in word.text.split()]
            return self._program([bound["path"][0], *words], shell.fork(name), None)
        if name == "set-alias":
            shell.aliases[join(bound.get("name", [])).text.lower()] = join(bound.get("value", [])).text
        if builtin := _FOLDER_CHANGES.get(name):
            change = self._programs.new_command([Word(builtin)], shell, None, {})
            change.operands += map(Word, paths_of(bound.get("path", []), shell.home))
            BUILTINS[builtin](change, shell)
        self._programs.add_files(command, shell, cmdlets.files_of(command, bound, piped, shell.home))
        values = cmdlets.output_of(command, bound, piped, shell.home)
        for file in command.files:
            if file.access == "write":
                self._programs.written[file.path] = join(bound.get("value", piped or values), "\n")
            elif name == "get-content" and file.path in self._programs.written:
                values = [self._programs.written[file.path]]
        return values


def _without_redirects(words: list[RawWord]) -> tuple[list[RawWord], list[tuple[str, RawWord]]]:
    kept, redirects, remaining = [], list[tuple[str, RawWord]](), iter(words)
    for word in remaining:
        first = word[0]
        if not (isinstance(first, Text) and first.kind == "operator" and ">" in first.text):
            kept.append(word)
        elif "&" not in first.text:
            redirects.append((first.text, next(remaining, [Text("", "quoted")])))
    return kept, redirects


def _as_words(argument: Argument) -> list[Word]:
    if argument.parameter is None:
        return argument.values
    value = join(argument.values or [NOTHING], ",")
    return [value.but(f"-{argument.parameter}{':' * bool(argument.values)}{value.text}")]
