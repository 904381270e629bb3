"""The process that runs `building`. Its priority is low, so it uses the CPU time that decisions leave."""

import asyncio
import contextlib
import os
import sys
from pathlib import Path

import msgspec

from sandhost.errors import StoreError
from sandhost.storage.database import Rows
from sandhost.storage.log import building
from sandhost.storage.log.building import NewSegment
from sandhost.storage.log.rows import DAMAGED

_NICENESS = 19

_decode = msgspec.msgpack.Decoder(list[NewSegment] | None).decode


class BuilderProcess:
    """It starts on first use."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None

    async def segments_of(self, rows: Rows) -> list[NewSegment]:
        """Each row is an id and a record."""
        process = self._process or await self._start()
        assert process.stdin and process.stdout
        request = msgspec.msgpack.encode(list(map(tuple, rows)))
        process.stdin.write(len(request).to_bytes(4) + request)
        length = int.from_bytes(await process.stdout.readexactly(4))
        if (segments := _decode(await process.stdout.readexactly(length))) is None:
            raise StoreError(DAMAGED)
        return segments

    async def _start(self) -> asyncio.subprocess.Process:
        process = self._process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", building.__name__),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={"PYTHONPATH": os.pathsep.join([*filter(os.path.isabs, sys.path), str(Path(__file__).parents[3])])},
            start_new_session=True,
        )
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
            # Linux may share the CPU among sessions first, and only then by each process's niceness.
            Path(f"/proc/{process.pid}/autogroup").write_text(str(_NICENESS))
        return process

    async def aclose(self) -> None:
        if process := self._process:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()
