"""Follows a script as the shell would, without running anything."""

import itertools

from sandhost.library.shell import syntax
from sandhost.library.shell.expand import Expander
from sandhost.library.shell.files import written
from sandhost.library.shell.model import MYSTERY, NOTHING, UNKNOWN, Capture, Command, File, Shell, Word, absolute, join
from sandhost.library.shell.powershell.walk import PowerShell
from sandhost.library.shell.programs import Programs
from sandhost.library.shell.reader import Reader
from sandhost.library.shell.scanner import Effort
from sandhost.library.shell.syntax import Node, ParseError

_MOST_ROUNDS = 64
_MOST_STEPS = 5000
# After `&&`, a `cd` or an assignment is taken to happen only behind these, which prepare and do not test.
_PREPARE = frozenset(
    ["", "cd", "pushd", "mkdir", "export", "touch", "echo", "true", "git", "cp", "rm", "tar", "mktemp"]
)
_WRITES = (">", ">|", "&>", ">&")
_STREAMS = ("/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/null", "/dev/tty")
_DECLARE = ("export", "local", "declare", "typeset", "readonly")
_SET_VARIABLES = (*_DECLARE, "env", "eval", "source", ".")


class Walker:
    def __init__(self) -> None:
        self.features: set[str] = set()
        self._effort = Effort()
        self._expander = Expander(self._substitute, self.features)
        self.programs = Programs(self, self._expander.count)
        self._pipelines = itertools.count(1)
        self._powershell = PowerShell(self.programs, self._effort, self._expander.count, self._pipelines)
        self._steps = 0
        self._calling: list[str] = []

    def script(self, text: str, shell: Shell, stdin: Word | None) -> Word:
        """Returns what it prints."""
        with self._effort:
            return self.run(Reader(text, self._effort).script(), shell, stdin)

    def powershell(self, text: str, shell: Shell) -> Word:
        self.features.add("powershell")
        return join(self._powershell.script(text, shell), "\n")

    def run(self, node: Node, shell: Shell, stdin: Word | None) -> Word:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise ParseError("it is too long to follow")
        match node:
            case syntax.Simple():
                return self._simple(node, shell, stdin)
            case syntax.Block():
                return self._block(node, shell, stdin)
            case syntax.Chain():
                return self._chain(node, shell, stdin)
            case syntax.Pipeline():
                number = next(self._pipelines)
                for position, stage in enumerate(node.stages, 1):
                    inner = shell.fork()
                    inner.pipeline = (number, position)
                    stdin = self.run(stage, inner, stdin)
                return stdin or NOTHING
            case syntax.Subshell():
                return self.run(node.body, shell.fork(), stdin)
            case syntax.Branches():
                for test in node.tests:
                    self.run(test, shell, stdin)
                return self._perhaps([(body, shell.fork(), stdin) for body in node.bodies], shell)
            case syntax.For():
                return self._for(node, shell, stdin)
            case syntax.While():
                return self._while(node, shell, stdin)
            case syntax.Function():
                self.features.add("function")
                shell.functions[node.name] = node.body
            case syntax.Redirected():
                holder = self.programs.new_command([], shell, stdin, {})
                self._redirect_input(holder, node.redirects, shell)
                before = shell.fork()
                return self._redirect_output(holder, node.redirects, before, self.run(node.body, shell, holder.stdin))
            case syntax.Expansions():
                for word in node.words:
                    self._expander.whole(word, shell)
        return NOTHING

    def _block(self, block: syntax.Block, shell: Shell, stdin: Word | None) -> Word:
        outputs, commands = [], self.programs.commands
        for node in block.nodes:
            outputs.append(self.run(node, shell, stdin))
            if isinstance(node, syntax.Simple) and node is not block.nodes[-1] and commands:
                commands[-1].is_unchecked |= node.words[:1] == [[syntax.Literal("cd", False)]]
        return join(outputs, "")

    def _perhaps(self, runs: list[tuple[Node, Shell, Word | None]], shell: Shell) -> Word:
        outputs = [self.run(*each) for each in runs]
        for _, inner, _ in runs:
            shell.take_in(inner)
        return join(outputs, "")

    def _chain(self, chain: syntax.Chain, shell: Shell, stdin: Word | None) -> Word:
        outputs: list[Word] = []
        current, on_failure = shell, shell.fork()
        forks = []
        for operator, node in chain.links:
            if operator == "||":
                # What came before failed, so a `cd` in it may not have happened.
                if len(outputs) > 1:
                    on_failure.take_in(current)
                current = on_failure
                forks.append(current)
            elif operator and current is shell and self.programs.last_name not in _PREPARE:
                current = shell.fork()
                forks.append(current)
            before = (current.cwd, dict(current.variables))
            outputs.append(self.run(node, current, stdin))
            if operator == "||" and before == (current.cwd, current.variables):
                forks.pop()  # `|| exit` and the like leave nothing behind
                current = forks[-1] if forks else shell
        for fork in forks:
            shell.take_in(fork)
        return join(outputs, "")

    def _for(self, loop: syntax.For, shell: Shell, stdin: Word | None) -> Word:
        self.features.add("assignment")
        values = self._expander.fields(loop.values, shell)
        outputs = []
        for text in _rounds([value.text for value in values]):
            shell.variables[loop.variable] = [join(values).but(text)]
            outputs.append(self.run(loop.body, shell, stdin))
        return join(outputs, "")

    def _while(self, loop: syntax.While, shell: Shell, stdin: Word | None) -> Word:
        inputs: list[Word | None] = []
        if stdin and _reads(loop.test):
            inputs += map(stdin.but, _rounds(stdin.text.splitlines()))
        body = syntax.Block([loop.test, loop.body])
        return self._perhaps([(body, shell.fork(), line) for line in inputs or [stdin]], shell)

    def _substitute(self, substitution: syntax.Substitution, shell: Shell) -> Word:
        with self._effort:
            output = self.run(substitution.script, shell.fork(), MYSTERY if substitution.kind == ">" else None)
        if substitution.kind == "$":
            return output.but(output.text.rstrip("\n"))
        path = f"/dev/fd/{63 + len(self.programs.written)}"
        self.programs.written[path] = output
        return Word(path)

    def _simple(self, node: syntax.Simple, shell: Shell, stdin: Word | None) -> Word:
        words = self._words(node.words, shell)
        lasts = not words or words[0].text in _DECLARE
        assigned = shell if lasts or not node.assignments else shell.fork()
        for assignment in node.assignments:
            self._assign(assignment, assigned)
        env = {each.name: join(assigned.variables[each.name]).text for each in node.assignments}

        command = self.programs.new_command(words, shell, stdin, env)
        self._redirect_input(command, node.redirects, shell)
        before = shell.fork() if node.redirects else shell
        name = words[0].text if words else ""
        if name in shell.functions or name in shell.aliases:
            output = self._call(name, command, shell)
            command.words, command.name = [], ""
        else:
            output = self.programs.run(command, shell, assigned)
        return self._redirect_output(command, node.redirects, before, output)

    def _words(self, raw: list[syntax.RawWord], shell: Shell) -> list[Word]:
        name = raw[0][0].text if raw and len(raw[0]) == 1 and isinstance(raw[0][0], syntax.Literal) else ""
        if name not in _SET_VARIABLES:
            return self._expander.fields(raw, shell)
        # Of `env $(...) program`, only the first operand is sure to be variables.
        words, count = [], len(raw) if name in _DECLARE else 2
        for word in raw[:count]:
            first = len(self.programs.commands)
            words += self._expander.fields([word], shell)
            is_value = any(isinstance(part, syntax.Literal) and part.text for part in word)
            self._mark_captured(first, "value" if is_value else "variables")
        return words + self._expander.fields(raw[count:], shell)

    def _mark_captured(self, first: int, capture: Capture) -> None:
        for command in self.programs.commands[first:]:
            command.captured = command.captured or capture

    def _assign(self, assignment: syntax.Assignment, shell: Shell) -> None:
        self.features.add("assignment")
        first = len(self.programs.commands)
        before = shell.variables.get(assignment.name, [MYSTERY]) if assignment.appends else []
        if assignment.is_array:
            values = before + self._expander.fields(assignment.values, shell)
        else:
            values = [join([*before[:1], self._expander.whole(assignment.values[0], shell)], "")]
        shell.variables[assignment.name] = values
        self._mark_captured(first, "value")

    def _call(self, name: str, command: Command, shell: Shell) -> Word:
        if name in self._calling:
            if name in shell.functions:
                raise ParseError(f"its function {name[:40]} calls itself")
            return self.programs.run(self.programs.new_command(command.words, shell, command.stdin, {}), shell, shell)
        outer, shell.arguments = shell.arguments, command.words
        self._calling.append(name)
        with self._effort:
            if name in shell.functions:
                output = self.run(shell.functions[name], shell, command.stdin)
            else:
                output = self.script(f'{shell.aliases[name]} "$@"', shell, command.stdin)
        self._calling.pop()
        shell.arguments = outer
        return output

    def _redirect_input(self, command: Command, redirects: list[syntax.Redirect], shell: Shell) -> None:
        for redirect in redirects:
            operator = redirect.operator
            if operator.startswith("<<"):
                text = self._expander.whole(redirect.target, shell)
                command.stdin = text.but(text.text + "\n") if operator == "<<<" else text
                command.redirects.append((operator, ""))
            elif operator == "<":
                path = absolute(self._expander.whole(redirect.target, shell).text, shell.cwd)
                unknown = NOTHING if path == "/dev/null" else Word(UNKNOWN, frozenset({"cat"}))
                command.stdin = self.programs.written.get(path, unknown)
                command.redirects.append((operator, path))
                self.programs.add_files(command, shell, [File(path, "read")])

    def _redirect_output(self, command: Command, redirects: list[syntax.Redirect], shell: Shell, output: Word) -> Word:
        for redirect in redirects:
            operator, descriptor = redirect.operator, redirect.descriptor
            if operator == "<" or operator.startswith("<<"):
                continue
            target = join(self._expander.fields([redirect.target], shell)).text
            if operator.endswith("&") and (target.rstrip("-").isdigit() or target == "-"):
                command.redirects.append((descriptor + operator, target))
                continue
            path = absolute(target, shell.cwd)
            command.redirects.append((descriptor + operator, path))
            is_output = descriptor in ("", "1") and operator != "<>"
            if path not in _STREAMS:
                access = (written(output) if is_output else "write") if operator in _WRITES else "edit"
                # The shell empties the file before the command can read it, as in `sort a > a`.
                if access == "write" and File(path, "read") in command.files:
                    access = "empty"
                self.programs.add_files(command, shell, [File(path, access)])
            if is_output and path not in _STREAMS:
                before = [] if operator in _WRITES else [self.programs.written.get(path, NOTHING)]
                self.programs.written[path] = join([*before, output], "")
            if is_output and path != "/dev/stdout":
                output = NOTHING
        if not command.words and command.redirects:
            self.programs.record(command)
        return output


def _rounds(values: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(filter(None, values)))
    return distinct if len(distinct) <= _MOST_ROUNDS else [*distinct[:_MOST_ROUNDS], UNKNOWN]


def _reads(test: Node) -> bool:
    first = test.links[0][1] if isinstance(test, syntax.Chain) else test
    return isinstance(first, syntax.Simple) and first.words[:1] == [[syntax.Literal("read", False)]]
