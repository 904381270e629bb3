"""Hands the payload on stdin to the resident host, and prints its answer.

Each hook call pays for every import, so this has only built-in modules and the path on which all goes well. The rest
is in `recovery`.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

# For the host's answer, or its next sign of life.
DEADLINE_SECONDS = 20
# The last argument of a hook line whose time-out leaves room for tasks. The host then sends those signs.
WAITS = "wait"
SIGN_OF_LIFE = b" "
SOCKET = "host.sock"
# The scope of an administrator's hook line. It serves every user, so it names no folders.
MANAGED = "managed"
# Below a user's home: the folders that such a line uses for them, if those are not the usual ones.
CHOSEN_FOLDERS = ".local/share/sandhost/launchers/folders"

# A Unix socket's, on macOS.
_SMALLEST_BUFFER = 8192
# Where the agent was started. Only its own variable counts, as it inherits those of an agent that started it.
_PROJECT_VARIABLES = {
    "claude": b"CLAUDE_PROJECT_DIR",
    "gemini": b"GEMINI_PROJECT_DIR",
    "copilot": b"COPILOT_PROJECT_DIR",
    "cursor": b"CURSOR_PROJECT_DIR",
}


def request(operation: str, *fields: str) -> bytes:
    """Six fields follow the operation and this copy's place, each ended by a NUL. Then comes the body."""
    header = [operation, __file__, *fields, *[""] * (6 - len(fields)), ""]
    return "\0".join(header).encode(errors="surrogateescape")


def usual_folders(home: str) -> list[str]:
    if sys.platform == "darwin":
        return [f"{home}/Library/Application Support/sandhost"] * 2
    return [f"{home}/.config/sandhost", f"{home}/.local/state/sandhost"]


def users_folders(home: str) -> list[str]:
    """For settings and for data. They do not go by $SANDHOST_HOME or $XDG_*, which a repository can set for hooks."""
    if not home.startswith("/"):
        import pwd

        home = pwd.getpwuid(posix.getuid()).pw_dir
    try:
        with open(f"{home}/{CHOSEN_FOLDERS}", "rb") as file:
            return file.read().decode(errors="surrogateescape").splitlines()
    except FileNotFoundError:
        return usual_folders(home)


def _is_abandoned(parent: int) -> bool:
    """Whether the agent has killed the shell that ran this, or is no longer there to read the answer."""
    import select

    output = select.poll()
    # Asked only for POLLHUP, macOS would also report a socket that the agent has merely shut for writing.
    output.register(sys.stdout, select.POLLOUT)
    return posix.getppid() != parent or any(mask & (select.POLLERR | select.POLLHUP) for _, mask in output.poll(0))


def exchange(data: str, message: bytes) -> bytes:
    """The host's answer. Raises `OSError` if there is no host, or it went away."""
    # A socket's path may have only about 100 bytes, so it is named from within its folder.
    posix.chdir(data + "/run")
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        if len(message) > _SMALLEST_BUFFER:
            connection.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, 256 << 10)
        connection.connect(SOCKET)
        connection.sendall(message)
        connection.shutdown(_socket.SHUT_WR)
        parent = posix.getppid()
        while (first := connection.recv(1 << 16)) and not first.strip(SIGN_OF_LIFE):
            if _is_abandoned(parent):
                posix._exit(0)  # the host then ends the task
            _signal.alarm(DEADLINE_SECONDS)
        answer = first.lstrip(SIGN_OF_LIFE) + b"".join(iter(lambda: connection.recv(1 << 16), b""))
    finally:
        connection.close()
    if not answer.endswith(b"\n"):
        raise ConnectionError("it closed the connection without an answer")
    return answer


def _expire(*_: object) -> None:
    raise RuntimeError(f"it did not answer within {DEADLINE_SECONDS} s")


def relay(settings: str, data: str, agent: str, event: str, scope: str, waits: str = "") -> None:
    _signal.signal(_signal.SIGALRM, _expire)
    _signal.alarm(DEADLINE_SECONDS)
    payload = message = b""
    try:
        payload = sys.stdin.buffer.read()
        try:
            folder = posix.getcwd()
        except OSError:
            folder = ""
        home = posix.environ.get(b"HOME", b"").decode(errors="surrogateescape")
        if scope == MANAGED:
            settings, data = users_folders(home)
        project = posix.environ.get(_PROJECT_VARIABLES.get(agent, b""), b"").decode(errors="replace")
        variables = b"\0".join([*posix.environ, *posix.environ.values()])
        head = request("hook", agent, event, scope, folder, home, project)
        message = b"%b%d %d\0%b%b" % (head, waits == WAITS, len(variables), variables, payload)
        answer = exchange(data, message)
        _signal.alarm(0)
    except Exception as error:
        sys.path.append(__file__.rsplit("/", 3)[0])
        from sandhost.relay.recovery import exchange_starting_host, refuse

        try:
            if not message or not isinstance(error, OSError):
                raise
            answer = exchange_starting_host(settings, data, SOCKET, lambda: exchange(data, message))
            _signal.alarm(0)
        except Exception as last:
            _signal.alarm(0)
            cause = str(last) if payload or message else "the agent did not finish sending its event"
            answer = refuse(agent, event, scope, payload, cause)
    sys.stdout.buffer.write(answer)
    sys.stdout.buffer.flush()
    posix._exit(0)
