"""A scratch repository with a session at work in it."""

import asyncio
import itertools
import os
import subprocess
import time
from pathlib import Path

from sandhost import Event
from sandhost.engine.activity import FILE_CLOCK
from tests.support.home import sandhost

GUARDS = {name: {"enabled": True} for name in ("shell-guard", "protect-files")}
_GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}
_numbers = itertools.count(1)


def as_files(given):
    """Names, apart by spaces; or texts by name."""
    return (
        dict.fromkeys(given.split())
        if isinstance(given, str)
        else dict.fromkeys(given)
        if isinstance(given, list)
        else given
    )


class Project:
    def __init__(self, host, folder, committed="", ignore="", before="", links=None, git=True):
        """`before` is the person's own, from before the session. A name may start with `~/`."""
        self.host, self.session = host, f"s{next(_numbers)}"
        self.home = folder / self.session
        self.root = self.home / "project"
        self.root.mkdir(parents=True)
        if git:
            self.write({".gitignore": "\n".join(ignore.split())} | as_files(committed), "committed")
            self.shell("git init -q -b main --template= && git add -A -f && git commit -q -m first")
        self.write(before, "the person's")
        for name, target in (links or {}).items():
            self.path(name).parent.mkdir(parents=True, exist_ok=True)
            self.path(name).symlink_to(self.path(target))
        self._has_started = False

    def path(self, name):
        return self.home / name[2:] if name.startswith("~/") else self.root / name

    def write(self, files, note):
        for name, text in as_files(files).items():
            self.path(name).parent.mkdir(parents=True, exist_ok=True)
            self.path(name).write_text(f"{note} {name!a}\n" if text is None else text)

    def is_free(self, name):
        """Whether a file can be made there, with none lost."""
        path = self.path(name)
        return not os.path.lexists(path) and all(each.is_dir() or not os.path.lexists(each) for each in path.parents)

    def snapshot(self, folder="."):
        """By path: the mode, and the content or a link's target."""
        top, found = self.path(folder), {}
        for above, folders, files in os.walk(top):
            for path in (Path(above, name) for name in folders + files):
                content = (
                    os.readlink(bytes(path)) if path.is_symlink() else path.read_bytes() if path.is_file() else b""
                )
                found[str(path.relative_to(top))] = path.lstat().st_mode, content
            folders[:] = set(folders) - {".git"}
        return dict(sorted(found.items()))

    def shell(self, line, check=True):
        """Really runs it, in the scratch folder."""
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.home), **_GIT}
        environment["GIT_CEILING_DIRECTORIES"] = str(self.home)
        done = subprocess.run(["bash", "-c", line], cwd=self.root, env=environment, capture_output=True, input=b"")
        assert not (check and done.returncode), done.stderr
        return os.fsdecode(done.stdout)

    async def tick(self):
        """Of the clock by which files are stamped."""
        now = time.time()
        while time.clock_gettime(FILE_CLOCK) <= now:
            await asyncio.sleep(0.002)

    async def send(self, hook, payload=None, cwd="."):
        if not self._has_started:
            self._has_started = True
            await self.tick()
        event = Event(hook, payload or {}, self.session, self.path(cwd), self.home, started_in=self.root)
        decision = await self.host.decide(event)
        assert decision.faults == []
        return decision

    async def judge(self, call, cwd="."):
        """`call` is a shell line, or an ACP tool call."""
        call = {"kind": "execute", "rawInput": {"command": call}} if isinstance(call, str) else call
        return await self.send("tool:permission", {"toolCall": {"toolCallId": "c", **call}}, cwd)

    async def during(self, files="", line=None):
        """Has the session write these, in a call that the guards cannot see into."""
        await self.judge("generate")
        self.write(files, "the session's")
        if line:
            self.shell(line)
        await self.send("tool:post", {"toolCallId": "c", "status": "completed"})

    def undo(self, *arguments, **options):
        return sandhost("undo", *arguments, cwd=self.root, **options)
