"""A process that looks at the disk for the host, one request at a time.

libgit2 holds the interpreter's lock, and a hostile repository or a dead mount can hang it. Here it can be killed.
"""

import os
import resource
import socket
import stat
import sys
import time
from pathlib import Path

import msgspec
import pygit2

from sandhost.config.schema import MIB
from sandhost.disk import git, selecting
from sandhost.disk.copies import Copies, Copy
from sandhost.disk.messages import Expire, Forget, Inspect, Keep, Read, Reply, Session
from sandhost.disk.tally import Survey
from sandhost.errors import SandhostError, StoreError
from sandhost.library.globs import names_file
from sandhost.util.paths import is_below, real_path
from sandhost.util.text import byte_size, one_line

_LONGEST_TEXT = MIB
_MOST_MEMORY = 2048 * MIB

_Request = Inspect | Keep | Read | Forget | Expire


class Reader:
    def __init__(self, copies: Copies) -> None:
        self._copies = copies

    def answer(self, request: _Request) -> Reply:
        try:
            match request:
                case Inspect():
                    survey = self._survey(request.session, request.seconds)
                    return Reply(findings=[selecting.inspect(survey, each) for each in request.selections])
                case Keep():
                    return self._keep(request)
                case Read():
                    return self._read(request)
                case Forget():
                    self._copies.forget(request.copy)
                case Expire():
                    self._copies.expire(request.settings)
            return Reply()
        except OSError as error:
            return Reply(error.strerror or str(error), is_missing=isinstance(error, FileNotFoundError))
        except (SandhostError, MemoryError, *git.FAILURES) as error:
            return Reply(one_line(str(error) or type(error).__name__, 500))

    def _survey(self, session: Session, seconds: float) -> Survey:
        def persons() -> set[tuple[bytes, str]]:
            try:
                return self._copies.persons(session.agent, session.id)
            except StoreError:
                return set()  # they then count as the session's, of which a copy is kept

        return Survey(session, seconds, persons)

    def _keep(self, request: Keep) -> Reply:
        copies, session, deadline = self._copies, request.session, time.monotonic() + request.seconds
        files = copies.measure(request.files, min(request.settings.call_mib, request.settings.total_mib) * MIB)
        if request.is_trial or not files:
            return Reply(copy=request.copy)
        project = os.fsencode(real_path(session.root))
        copy = Copy(request.copy, time.time(), project, session.agent, session.id, request.summary)
        try:
            number = copies.keep(copy, files, deadline)
        except StoreError as error:
            if "damaged" not in str(error) or not copies.set_aside_if_damaged():
                raise
            number = copies.keep(copy._replace(id=None), files, deadline)
        copies.expire(request.settings, number)
        return Reply(copy=number)

    def _read(self, request: Read) -> Reply:
        survey, real = self._survey(request.session, request.seconds), real_path(request.path)
        if request.globs is not None and not any(names_file(glob, survey.shown(real)) for glob in request.globs):
            return Reply("it leads outside what was granted", is_refused=True)
        if any(is_below(folder, real) for folder in request.private):
            return Reply("it is one of sandhost's own files")
        if request.is_committed:
            above, name = os.path.split(real)
            if not isinstance(blob := survey.folders.at(above).committed(name), pygit2.Blob):
                return Reply("it is not committed", is_missing=True)
            data = blob.data
        elif not stat.S_ISREG(os.lstat(real).st_mode):
            return Reply("it is not a regular file")
        else:
            with open(os.open(real, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                data = file.read(_LONGEST_TEXT + 1)
        if len(data) > _LONGEST_TEXT:
            return Reply(f"it is larger than {byte_size(_LONGEST_TEXT)}")
        return Reply(text=data.decode("utf-8-sig", errors="replace"))


def main() -> None:
    """Each message comes after its length. The first, an empty one, says that it is ready."""
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    reader = Reader(Copies(Path(os.environ["SANDHOST_UNDO"])))
    decoder = msgspec.msgpack.Decoder(_Request)
    with socket.socket(fileno=0) as host, host.makefile("rb") as incoming:
        reply = b""
        try:
            while True:
                host.sendall(len(reply).to_bytes(4) + reply)
                if not (length := int.from_bytes(incoming.read(4))):
                    return
                reply = msgspec.msgpack.encode(reader.answer(decoder.decode(incoming.read(length))))
        except ConnectionError:
            return
