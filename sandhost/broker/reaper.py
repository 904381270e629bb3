"""The program between the host and a task. It caps the task's output, and ends every process that the task started.

Its stdin and stdout are a socket to the host. It reads one request, and writes the task's process id and at last the
outcome. When the socket ends, as it does if the host is killed, so does the task. It starts for each run, so it imports
nothing of sandhost's.
"""

import marshal
import os
import select
import signal
import sys
import time

PID_BYTES = 8
# Between SIGTERM and SIGKILL, and then for the processes to go.
GRACE_SECONDS = 1

_HOST = 0
_PR_SET_CHILD_SUBREAPER = 36
_CHUNK = 1 << 16


class _Output:
    """Keeps both ends: a linter's first errors matter most, and a test run's last lines."""

    def __init__(self, most: int) -> None:
        self._half = most // 2
        self.head = self.tail = b""
        self.size = 0

    def read_from(self, pipe: int) -> bool:
        data = os.read(pipe, _CHUNK)
        self.size += len(data)
        room = self._half - len(self.head)
        self.head += data[:room]
        self.tail = (self.tail + data[room:])[-self._half :]
        return bool(data)


class _Task:
    def __init__(self, argv: list[bytes], environment: dict[bytes, bytes], stdin: bytes, most_output: int) -> None:
        """Raises `OSError` if it cannot start."""
        its_input, self._input = os.pipe()
        self._output, its_output = os.pipe()
        os.putenv(b"PATH", environment[b"PATH"])  # where posix_spawnp looks
        files = [(os.POSIX_SPAWN_DUP2, source, at) for at, source in enumerate((its_input, its_output, its_output))]
        # Python ignores these two, and a child would inherit that.
        signals = (signal.SIGPIPE, signal.SIGXFSZ)
        self.pid = os.posix_spawnp(argv[0], argv, environment, file_actions=files, setpgroup=0, setsigdef=signals)
        os.close(its_input)
        os.close(its_output)
        os.set_blocking(self._input, False)
        self._unsent = memoryview(stdin)
        self._reading, self._writing = [self._output], [self._input]
        self.output = _Output(most_output)
        self.status: int | None = None

    def follow(self, seconds: float, signals: int, host: list[int]) -> str:
        """Feeds and reads it. Returns "exited", "timed out" or "stopped"."""
        deadline = time.monotonic() + seconds
        while self.status is None:
            if (left := deadline - time.monotonic()) <= 0:
                return "timed out"
            readable, writable, _ = select.select([signals, *host, *self._reading], self._writing, [], left)
            if self._output in readable and not self.output.read_from(self._output):
                self._reading = []
            if writable:
                self._feed()
            if _HOST in readable or (signals in readable and set(os.read(signals, _CHUNK)) - {signal.SIGCHLD}):
                return "stopped"
            self._reap()
        return "exited"

    def _feed(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._input, self._unsent[:_CHUNK]) :]
        except BrokenPipeError:
            self._unsent = memoryview(b"")
        if not self._unsent:
            os.close(self._writing.pop())

    def _reap(self) -> bool:
        """Whether any child is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.pid:
                    self.status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def signal_group(self, number: int) -> None:
        try:
            os.killpg(self.pid, number)
        except OSError:
            return

    def kill_all(self) -> None:
        deadline = time.monotonic() + GRACE_SECONDS
        while True:
            # Listed first: on macOS a process is lost to view once its parent is gone.
            left = _descendants() if self._reap() else []
            self.signal_group(signal.SIGKILL)
            for pid in left:
                try:
                    os.kill(pid, signal.SIGKILL)
                except OSError:
                    continue
            if not self._reap() or time.monotonic() > deadline:
                break
            time.sleep(0.002)
        for _ in range(16):  # the most that a pipe can hold
            if not (select.select(self._reading, [], [], 0)[0] and self.output.read_from(self._output)):
                return


def _descendants() -> list[int]:
    import psutil

    return [child.pid for child in psutil.Process().children(recursive=True)]


def _adopt_orphans() -> None:
    """On Linux a process that outlives its parent then becomes a child of this one, even after setsid."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _signal_pipe() -> int:
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    return signals


def main() -> None:
    host = sys.stdout.buffer
    _adopt_orphans()
    sys.path[:], folder, seconds, *command = marshal.load(sys.stdin.buffer)
    signals = _signal_pipe()
    try:
        os.chdir(folder)
        # The resident host keeps its own files private. A task's are as open as the project is.
        os.umask(~os.stat(".").st_mode & 0o077 | 0o002)
        task = _Task(*command)
    except OSError as error:
        host.write(bytes(PID_BYTES) + marshal.dumps(("not started", error.errno)))
        return
    try:
        os.write(host.fileno(), task.pid.to_bytes(PID_BYTES))
        if (end := task.follow(seconds, signals, [_HOST])) != "exited":
            task.signal_group(signal.SIGTERM)
            task.follow(GRACE_SECONDS, signals, [])
    finally:
        task.kill_all()
    host.write(marshal.dumps((end, task.status, task.output.head, task.output.tail, task.output.size)))


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    os._exit(0)  # the host waits for this process to end, and a normal exit takes milliseconds
