"""Takes one expanded command: notes it, and follows whatever it runs in turn."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from sandhost.library.shell import cmd, embedded, finding, options, repeating
from sandhost.library.shell.builtins import BUILTINS
from sandhost.library.shell.files import download_target, files_of
from sandhost.library.shell.inline import effects_of, origins_of
from sandhost.library.shell.model import (
    MYSTERY,
    NOTHING,
    UNKNOWN,
    Code,
    Command,
    File,
    Shell,
    Word,
    absolute,
    join,
)
from sandhost.library.shell.names import (
    INTERPRETERS,
    arguments_of,
    command_name,
    program_name,
    runs_the_rest,
    up_to_code,
)
from sandhost.library.shell.outputs import output_of
from sandhost.library.shell.pwsh import TELLTALES, read_launch
from sandhost.library.shell.syntax import ParseError
from sandhost.library.shell.wrappers import WRAPPERS, unwrap

MOST_COMMANDS = 500

_STDIN_NAMES = ("-", "/dev/stdin", "/dev/fd/0")


class Walking(Protocol):
    def script(self, text: str, shell: Shell, stdin: Word | None) -> Word: ...

    def powershell(self, text: str, shell: Shell) -> Word: ...


class Programs:
    def __init__(self, walker: Walking, count_words: Callable[[int], None]) -> None:
        self._walker = walker
        self._count_words = count_words
        self.commands: list[Command] = []
        self.last_name = ""
        # Whether a line that was not said to be PowerShell turned out to use one of its commands.
        self.met_a_cmdlet = False
        # By path: what the line has written there so far.
        self.written: dict[str, Word] = {}
        # Handlers set by `trap`, which run when the rest has.
        self.traps: list[tuple[str, Shell]] = []

    def new_command(self, words: list[Word], shell: Shell, stdin: Word | None, env: dict[str, str]) -> Command:
        name = command_name(words[0].text) if words else ""
        return Command(words, name, shell.cwd, shell.via, shell.remote, stdin, shell.pipeline, env, shell.root)

    def record(self, command: Command) -> None:
        if len(self.commands) >= MOST_COMMANDS:
            raise ParseError(f"it runs more than {MOST_COMMANDS} commands")
        self.commands.append(command)

    def add_files(self, command: Command, shell: Shell, files: list[File]) -> None:
        if shell.mounts is None:
            command.files += files
            return
        # In a throwaway container, only what is mounted outlasts the command.
        for file in files:
            for inside, outside in shell.mounts.items():
                if f"{file.path}/".startswith(f"{inside}/"):
                    command.files.append(file._replace(path=absolute("." + file.path[len(inside) :], outside)))
                elif file.recursive and inside.startswith(file.path.rstrip("*")):
                    command.files.append(file._replace(path=outside))

    def run(self, command: Command, shell: Shell, environment: Shell) -> Word:
        """Returns what it prints. `environment` is `shell` with the command's own assignments."""
        self.last_name = command.name
        if not command.words:
            return NOTHING
        self.record(command)
        words = options.read_subcommands(command, program_name(command.name), arguments_of(command.words))
        program, wrapper = command.program, WRAPPERS.get(command.program)
        own = wrapper.own if wrapper else 0 if runs_the_rest(program) else None
        if program == "python":
            words = up_to_code(words)
        elif program == "node":
            words = [word.but("-p") if word.text == "-pe" else word for word in words]
        command.operands += options.split(words, program, command.flags, own)
        if command.name == "git":
            for option, folder in zip(command.words, command.words[1 : len(command.words) - len(words)], strict=False):
                command.cwd = command.path(folder.text) if option.text == "-C" else command.cwd
            if command.operands and (line := embedded.git_alias(command, shell)):
                inside = environment.fork(command.name)
                inside.cwd = command.cwd
                self._walker.script(line.text, inside, command.stdin)
        if command.name in embedded.RUN_VALUES:
            for line in embedded.in_options(command):
                self._walker.script(line.text, environment.fork(command.name), None)

        if "/" in command.words[0].text and (script := self.written.get(command.path(command.words[0].text))):
            return self._written_program(command, script, environment)
        if wrapper and not command.has(wrapper.idle):
            inner = unwrap(command, wrapper, environment)
            if inner.script is not None:
                return self._shell_code(
                    command, inner.script, inner.shell, None if inner.script is command.stdin else command.stdin
                )
            return self._inner(inner.words, inner.shell, command.stdin, command.env | inner.env)
        if program == "bun" and not command.flags and (output := self._unknown(command, [], environment)):
            return output
        if program in INTERPRETERS:
            return self._interpreter(command, environment)
        if follow := _FOLLOWERS.get(program):
            return follow(self, command, shell if program in ("eval", "source", "trap") else environment)
        self.met_a_cmdlet |= not command.via and command.name.lower() in TELLTALES
        files = cmd.deleted_by(command, shell.home) if cmd.deletes(command) else files_of(command)
        if files and files[0].access == "use" and (output := self._unknown(command, files, environment)):
            return output
        self.add_files(command, shell, files)
        if builtin := BUILTINS.get(program):
            builtin(command, shell)
        output = output_of(command, self.written)
        self._note_content(command, shell, output)
        return output

    def _unknown(self, command: Command, files: list[File], shell: Shell) -> Word | None:
        """A program that has no table. Returns what it prints, if it seems to run another."""
        if not (found := embedded.behind_unknown(command)):
            return None
        start, words = found
        own = {command.path(word.text) for word in command.words[1 : start + 1]}
        self.add_files(command, shell, [file for file in files if file.path in own])
        return self._inner(words, shell.fork(command.name), command.stdin, command.env)

    def _note_content(self, command: Command, shell: Shell, output: Word) -> None:
        if command.name == "tee":
            self.written |= {command.path(word.text): output for word in command.arguments}
        elif command.name in ("curl", "wget") and (target := download_target(command)):
            self.written[command.path(target)] = output
        elif self.written and command.name in ("cp", "mv", "ln", "install", "dd", "rsync") and command.files:
            if content := self.written.get(command.files[0].path):
                self.written |= {file.path: content for file in command.files if file.access in ("write", "edit")}
        elif command.program == "awk" and command.arguments:
            self._inline(command, Code("awk", command.arguments[0]), shell)

    def _inner(self, words: list[Word], shell: Shell, stdin: Word | None, env: dict[str, str]) -> Word:
        self._count_words(len(words))
        return self.run(self.new_command(words, shell, stdin, env), shell, shell)

    def _shell_code(self, command: Command, source: Word, shell: Shell, stdin: Word | None) -> Word:
        command.code = Code("shell", source)
        if not source.text.strip(UNKNOWN + " \n"):
            return source
        return self._walker.script(source.text, shell, stdin)

    def _code_from(self, command: Command, shell: Shell) -> Word | None:
        """The program that an interpreter is given as a file or on its input, if the line shows it."""
        if not command.arguments or command.arguments[0].text in _STDIN_NAMES or command.has("-s"):
            return command.stdin
        path = command.path(command.arguments[0].text)
        self.add_files(command, shell, [File(path, "use")])
        return self.written.get(path)

    def _sh(self, command: Command, outer: Shell) -> Word:
        shell = outer if command.program == "source" else outer.fork(command.name)
        inline = command.has("-c") and command.arguments
        source = command.arguments[0] if inline else self._code_from(command, outer)
        if source is None or command.has("-n --version"):
            return MYSTERY
        if shell is not outer:
            shell.arguments = command.arguments[1:] if inline else [MYSTERY] * command.has("-s") + command.arguments
        return self._shell_code(command, source, shell, None if source is command.stdin else command.stdin)

    def _pwsh(self, command: Command, outer: Shell) -> Word:
        source, file, folder = read_launch(command)
        if file is not None:
            self.add_files(command, outer, [File(command.path(file), "use")])
            source = self.written.get(command.path(file))
        if source is None:
            return MYSTERY
        command.code = Code("powershell", source)
        shell = outer.fork(command.name)
        shell.cwd, shell.variables = command.path(folder or "."), {}
        return self._walker.powershell(source.text, shell) if source.text.strip(UNKNOWN + " \n") else source

    def _eval(self, command: Command, shell: Shell) -> Word:
        return self._shell_code(command, join(command.words[1:]), shell, command.stdin)

    def _trap(self, command: Command, shell: Shell) -> Word:
        self.traps += [
            (word.text, shell) for word in command.arguments[:1] if len(command.arguments) > 1 and word.text != "-"
        ]
        return NOTHING

    def _written_program(self, command: Command, script: Word, outer: Shell) -> Word:
        first_line = script.text[:200].partition("\n")[0]
        for name, (language, _) in INTERPRETERS.items():
            if first_line.startswith("#!") and name in first_line:
                argv = [command.path(command.words[0].text), *(word.text for word in command.words[1:])]
                return self._inline(command, Code(language, script), outer, argv)
        shell = outer.fork(command.name)
        shell.arguments = command.words
        return self._shell_code(command, script, shell, command.stdin)

    def _interpreter(self, command: Command, shell: Shell) -> Word:
        language, code_options = INTERPRETERS[command.program]
        if command.program == "python" and (module := command.value("-m")):
            return self._inner([Word(module), *command.arguments], shell.fork(command.name), command.stdin, command.env)
        is_operand = code_options == "" and command.arguments
        text = command.arguments[0].text if is_operand else command.value(code_options or "")
        source = self._code_from(command, shell) if text is None else join(command.words).but(text)
        edits = language in ("perl", "ruby") and command.has("-i")
        operands = command.arguments[text is None or not code_options :]
        self.add_files(command, shell, [File(command.path(word.text), "edit" if edits else "use") for word in operands])
        if not source:
            return output_of(command, self.written)
        is_file = text is None and command.arguments and command.arguments[0].text not in _STDIN_NAMES
        script = command.path(command.arguments[0].text) if is_file else ""
        return self._inline(command, Code(language, source), shell, [script, *(word.text for word in operands)])

    def _inline(self, command: Command, code: Code, outer: Shell, argv: Sequence[str] = ()) -> Word:
        shell = outer.fork(command.name)
        command.code = code
        for action, text, recursive in effects_of(code.language, code.source.text, shell.home, argv):
            self._count_words(0 if action == "guess" else 5)
            if action == "run":
                self._walker.script(text, shell.fork(), None)
            elif action == "cd":
                shell.cwd = absolute(text, shell.cwd)
            elif action == "guess":
                command.guesses.append(absolute(text, shell.cwd))
            elif action == "request":
                self._inner([Word("curl"), Word("-X"), Word("DELETE"), Word(text)], shell, None, {})
            elif action == "eval":
                origins = origins_of(text, command.stdin or NOTHING)
                command.code = Code(code.language, Word(code.source.text + UNKNOWN * bool(origins), origins))
            elif action == "delete" or UNKNOWN not in text:
                self.add_files(command, shell, [File(absolute(text, shell.cwd), action, recursive)])
            elif action != "read" and not text.startswith(UNKNOWN):
                command.guesses.append(absolute(text.replace(UNKNOWN, "*"), shell.cwd))
        return output_of(command, self.written)

    def _each(self, runs: Iterable[list[Word]], shell: Shell, env: dict[str, str]) -> Word:
        return join([self._inner(words, shell, None, env) for words in runs], "")

    def _repeat(self, command: Command, shell: Shell) -> Word:
        return self._each(repeating.runs_of(command), shell.fork(command.name), command.env)

    def _package_scripts(self, command: Command, shell: Shell) -> Word:
        runs = ([Word("npm"), Word("run"), name] for name in command.arguments)
        return self._each(runs, shell.fork(command.name), command.env)

    def _cmd(self, command: Command, shell: Shell) -> Word:
        return self._each(cmd.commands_of(command, shell.home), shell.fork(command.name), command.env)

    def _find(self, command: Command, shell: Shell) -> Word:
        search = finding.read_find(command) if command.program == "find" else finding.read_fd(command)
        outputs = [Word("".join(f"{path}\n" for path in search.found))]
        for words, paths in search.actions:
            # With nothing to lose among the files, the command must still be seen.
            runs = repeating.with_each(words, "{}", [Word(path) for path in paths or [""]])
            outputs.append(self._each(runs, shell.fork(command.name), {}))
        return join(outputs, "")


_FOLLOWERS: dict[str, Callable[[Programs, Command, Shell], Word]] = {
    "sh": Programs._sh,
    "source": Programs._sh,
    "pwsh": Programs._pwsh,
    "eval": Programs._eval,
    "trap": Programs._trap,
    "cmd": Programs._cmd,
    "xargs": Programs._repeat,
    "parallel": Programs._repeat,
    **dict.fromkeys(("npm-run-all", "run-s", "run-p"), Programs._package_scripts),
    "find": Programs._find,
    "fd": Programs._find,
}
