"""Programs that run another command: which words are that command, and where it runs."""

import re
from typing import NamedTuple

from sandhost.library.shell.model import SOME_HOME, SOMEWHERE, Command, Shell, Word, join


class Wrapper(NamedTuple):
    # How many operands are its own: the duration of `timeout`, the host of `ssh`.
    own: int = 0
    # It joins the command's words and gives them to a shell.
    joins: bool = False
    # Each operand is a shell line.
    lines: bool = False
    # The options whose value is a shell line.
    script: str = ""
    # The options whose value is the working folder.
    folder: str = ""
    # With one of these options it runs nothing.
    idle: str = ""
    remote: bool = False
    # With no command, it starts a shell that reads its input.
    opens_shell: bool = False


def _named(names: str, wrapper: Wrapper) -> dict[str, Wrapper]:
    return {name.replace("+", " "): wrapper for name in names.split()}


_IN_CONTAINER = Wrapper(own=1, folder="-w --workdir", remote=True)
WRAPPERS = {
    **_named(
        "nohup setsid nice ionice stdbuf time exec builtin noglob busybox toybox doas pkexec strace ltrace caffeinate"
        " unbuffer chronic fakeroot unshare nsenter systemd-run xvfb-run proxychains torsocks sshpass cross-env dotenv"
        " uvx bunx shx poetry+run pipenv+run pdm+run hatch+run pipx+run bundle+exec conda+run mamba+run pnpm+exec"
        " micromamba+run uv+tool+run pnpm+dlx yarn+exec yarn+dlx bun+x git+bisect+run wsl coreutils lvm",
        Wrapper(),
    ),
    **_named("timeout taskset chrt gosu direnv+exec aws-vault+exec ip+netns+exec mise+exec", Wrapper(own=1)),
    "sudo": Wrapper(folder="-D --chdir", idle="-l -v -e", opens_shell=True),
    "command": Wrapper(idle="-v -V"),
    "env": Wrapper(folder="-C --chdir", script="-S --split-string"),
    "uv run": Wrapper(folder="--directory"),
    **_named("npx npm+exec", Wrapper(script="-c --call")),
    "flock": Wrapper(own=1, script="-c --command"),
    "chroot": Wrapper(own=1, remote=True, opens_shell=True),
    **_named("watch git+submodule+foreach", Wrapper(joins=True)),
    **_named("su script", Wrapper(own=99, script="-c --command", opens_shell=True)),
    "runuser": Wrapper(script="-c --command"),
    "git rebase": Wrapper(own=99, script="-x --exec"),
    "nix-shell": Wrapper(own=99, script="--run --command"),
    "tmux": Wrapper(own=1, joins=True),
    "screen": Wrapper(),
    **_named("hyperfine concurrently", Wrapper(lines=True)),
    **_named("at batch", Wrapper(own=99, opens_shell=True)),
    "ansible": Wrapper(own=99, script="-a --args", remote=True),
    "ssh": Wrapper(own=1, joins=True, remote=True, opens_shell=True),
    **_named("adb+shell heroku+run", Wrapper(joins=True, remote=True)),
    **_named("vagrant+ssh gcloud+compute+ssh fly+ssh+console", Wrapper(own=99, script="-c -C --command", remote=True)),
    **_named("kubectl+exec lxc+exec", Wrapper(own=1, remote=True)),
    **_named("docker+exec docker+container+exec docker+compose+exec docker+compose+run", _IN_CONTAINER),
    **_named("docker+run docker+container+run", _IN_CONTAINER),
}
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_SHELL_WITH_CODE = re.compile(r"(?:/[\w/]*/)?(?:ba|z|da)?sh -l?c")
_THROWAWAY = ("docker run", "docker container run")


class Inner(NamedTuple):
    """What a wrapper runs: words, or else a shell line."""

    shell: Shell
    words: list[Word]
    script: Word | None
    env: dict[str, str]


def unwrap(command: Command, wrapper: Wrapper, outer: Shell) -> Inner:
    # These two run their command in the shell itself, where a `cd` lasts.
    shell = outer if command.name in ("builtin", "command") else outer.fork(command.name)
    if wrapper.remote:
        shell = Shell(SOMEWHERE, SOME_HOME, via=shell.via, remote=True, pipeline=shell.pipeline)
    if command.program in _THROWAWAY:
        shell.mounts, shell.remote, shell.cwd = _mounts(command), outer.remote, "/"
    if folder := command.value(wrapper.folder):
        shell.cwd = command.path(folder)

    # `docker-compose exec` has one subcommand fewer among its operands than `docker compose exec`.
    words = command.operands[command.program.count(" ") - command.name.endswith("-compose") + wrapper.own :]
    if entry := command.value("--entrypoint"):
        words = [Word(entry), *words]
    env = {}
    while words and (words[0].text in ("-", "--") or _ASSIGNMENT.match(words[0].text)):
        name, _, env[name] = words[0].text.partition("=")
        shell.variables[name] = [words.pop(0).but(env[name])]
    script = None
    if (line := command.value(wrapper.script)) is not None:
        script = join([join(command.words).but(line), *words])
    elif wrapper.lines:
        script = join([word.but(f"({word.text}\n)") for word in words], "\n")
    # The words of `sh -c '...'` are kept apart, which is what their author meant.
    elif wrapper.joins and words and not (len(words) > 2 and _SHELL_WITH_CODE.fullmatch(join(words[:2]).text)):
        script = join([word for word in words if command.name != "tmux" or word.text not in ("Enter", "C-m")])
    elif wrapper.opens_shell and not words and not command.has(wrapper.idle):
        script = command.stdin
    return Inner(shell, words, script, env)


def _mounts(command: Command) -> dict[str, str]:
    mounts = {}
    for option, word in zip(command.words, command.words[1:], strict=False):
        text = word.text.removeprefix("--volume=")
        if option.text in ("-v", "--volume") or text != word.text:
            outside, inside, *_ = *text.split(":"), ""
        elif option.text == "--mount":
            settings = dict(setting.partition("=")[::2] for setting in text.split(","))
            outside = settings.get("source") or settings.get("src", "")
            inside = settings.get("target") or settings.get("dst") or settings.get("destination", "")
        else:
            continue
        is_folder = outside[:1] in "/." or not Word(outside).known
        if inside and outside:
            mounts[inside.rstrip("/")] = command.path(outside if is_folder else f"/var/lib/docker/volumes/{outside}")
    return mounts
