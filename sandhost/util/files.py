"""Reading and replacing the files that people edit."""

import errno
import fcntl
import os
import signal
import stat
import sys
import tempfile
import time
from pathlib import Path

from sandhost.errors import BadInput
from sandhost.util.text import byte_size


def read_text(path: Path, limit: int = 16 << 20) -> str:
    try:
        # Without O_NONBLOCK, opening a named pipe would hang the host.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise BadInput(f"{path}: not a regular file")
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if len(data) > limit:
        raise BadInput(f"{path}: larger than the limit of {byte_size(limit)}")
    return decode_text(data, path)


def broken_link(path: Path) -> Path | None:
    """The link, at `path` or above it, whose target does not exist."""
    nearest = next(filter(os.path.lexists, (path, *path.absolute().parents)))
    return nearest if nearest.is_symlink() and not nearest.exists() else None


def check_no_broken_link(path: Path) -> None:
    """For a path that does not exist. Behind a link whose target has moved, that is no choice of the person's."""
    if link := broken_link(path):
        raise BadInput(f"{link}: a link to {os.readlink(link)}, which does not exist; mend or delete the link")


def stamp(path: Path | str) -> tuple[int, int, int, int] | None:
    """The inode, size, mtime and ctime, which change with the file. None if there is none."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def has_writer(path: Path) -> bool:
    """Whether a process has the file open for writing. Only Linux tells, and only of one's own files."""
    if sys.platform != "linux":
        return False
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            # A writer that comes during the lease raises a signal. SIGURG is ignored, where SIGIO would end us.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return error.errno == errno.EAGAIN
    return False


def decode_text(data: bytes, path: Path | str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


def replace_text(path: Path, text: str, new_mode: int = 0o600) -> None:
    """Replaces the file at once or not at all. A link stays a link, and an existing file keeps its mode."""
    target = path.resolve()
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else new_mode
    descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fchmod(descriptor, mode)
            # With an mtime that is not its ctime, a host knows that it need not wait for more to be written.
            os.utime(descriptor, ns=(time.time_ns(),) * 2)
            os.fsync(descriptor)
        os.replace(temporary, target)
    finally:
        Path(temporary).unlink(missing_ok=True)
