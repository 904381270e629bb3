"""What goes wrong."""

import asyncio
import contextlib
import random
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pygit2
import tomlkit

from benchmarks.common import family, is_jailed
from benchmarks.interfaces import Client, Hydra
from benchmarks.interfaces.hosted import Hosted
from tests.support.postgres import Postgres

SOURCES = {name: Path(__file__).with_name(name).read_text() for name in ("guard.lua", "second.star", "work.lua")}
SETTINGS = {
    "policies": {
        "guard": {"grants": ["approve"], "limits": {"cpu_ms": 100}},
        "work": {"grants": ["approve", "inspect", "keep", "read:*.txt", "run:echo", "redact"]},
    },
    "tasks": {"echo": {"command": ["cat"]}},
}
_DISK_BYTES = 2 << 30


def _mount(*arguments: object) -> None:
    subprocess.run(["mount", *map(str, arguments)], check=True)


def is_reader(process: psutil.Process) -> bool:
    return "sandhost.disk.reader" in process.cmdline()


class Mishaps:
    def __init__(self, client: Client, seed: int, cluster: Postgres | None) -> None:
        self._cluster = cluster
        self._client = client
        self._random = random.Random(f"{seed} {type(client).__name__}")
        self._disk = client.home.data
        self.kinds = [
            self.kill_worker,
            self.kill_fork_server,
            self.edit,
            self.break_policy,
            self.hang_up,
            self.crash_database if cluster else self.fill_disk,
        ]
        self.kinds += [self.drop_socket] if isinstance(client, Hydra) else []
        self.kinds += [] if isinstance(client, Hosted) else [self.kill_reader]

    async def __aenter__(self) -> "Mishaps":
        """Gives the host a disk of its own and the policies, and starts it."""
        client = self._client
        _mount("-t", "tmpfs", "-o", f"size={_DISK_BYTES}", "tmpfs", self._disk)
        for name, source in SOURCES.items():
            client.home.write(f"policies/{name}", source)
        client.home.write("config.toml", tomlkit.dumps(SETTINGS))
        pygit2.init_repository(client.home.project)
        await client.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.stop()
        subprocess.run(["umount", "--lazy", self._disk], check=True)

    def _signal(self, generation: int, number: signal.Signals) -> bool:
        """To the host (0), a fork server (1) or one of the workers (2)."""
        try:
            found = [psutil.Process(self._client.pid)]
            if generation:
                jailed = list(filter(is_jailed, family(self._client.pid)))
                found = [each for each in jailed if (each.parent() in jailed) == (generation == 2)]
            self._random.choice(found).send_signal(number)
        except (psutil.Error, IndexError, ValueError):  # it is being replaced
            return False
        return True

    async def kill_worker(self) -> bool:
        return self._signal(2, signal.SIGKILL)

    async def kill_fork_server(self) -> bool:
        return self._signal(1, signal.SIGKILL)

    async def kill_reader(self) -> bool:
        try:
            self._random.choice(list(filter(is_reader, family(self._client.pid)))).kill()
        except (psutil.Error, IndexError, ValueError):
            return False
        return True

    async def kill_host(self) -> bool:
        is_done = self._signal(0, signal.SIGKILL)
        await self._client.restart()
        return is_done

    async def hang_up(self) -> bool:
        return self._signal(0, signal.SIGHUP)

    async def _write(self, addition: str) -> bool:
        name = self._random.choice([*SOURCES])
        if not isinstance(self._client, Hosted):
            self._client.home.write(f"policies/{name}", SOURCES[name] + addition)
            return True
        token, source = self._client.tokens["admin_token"], SOURCES[name] + addition
        try:
            status, _ = await self._client.request("PUT", f"/v1/policies/{name}", token, data=source)
        except ConnectionError:
            return False
        return status in (200, 422)

    async def edit(self) -> bool:
        return await self._write("\n" * self._random.randrange(1000))

    async def break_policy(self) -> bool:
        return await self._write("(((")

    async def drop_socket(self) -> bool:
        self._client.drop_socket()
        return True

    async def crash_database(self) -> bool:
        """It stops with no checkpoint, and recovers from its write-ahead log."""
        await asyncio.to_thread(self._cluster.stop)
        await asyncio.sleep(0.5)
        await asyncio.to_thread(self._cluster.start)
        return True

    async def fill_disk(self) -> bool:
        """Shrinks it to little more than it holds, and takes the rest. Something else breaks meanwhile."""
        _mount("-o", f"remount,size={shutil.disk_usage(self._disk).used + (8 << 20)}", self._disk)
        with (self._disk / "filler").open("wb", buffering=0) as filler:
            for _ in range(20):
                with contextlib.suppress(OSError):
                    while True:
                        filler.write(bytes(1 << 16))
                await asyncio.sleep(0.05)
            await self._random.choice([self.kill_worker, self.edit, self.hang_up])()
            await asyncio.sleep(0.5)
        (self._disk / "filler").unlink()
        _mount("-o", f"remount,size={_DISK_BYTES}", self._disk)
        return True
