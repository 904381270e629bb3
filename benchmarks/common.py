"""What the benchmarks share: a scratch home, taking turns, and printing."""

import asyncio
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median

import psutil

SANDHOST = [sys.executable, "-P", "-m", "sandhost"]
POLICIES = Path(__file__).parent / "policies"


class Scratch:
    """A new HOME. sandhost keeps its settings and its data in two folders of it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.settings = folder / ".config/sandhost"
        self.data = folder / ".local/state/sandhost"
        self.project = folder / "project"
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        if sys.platform == "darwin":  # whose default is ~/Library
            self.environment |= {"XDG_CONFIG_HOME": str(self.settings.parent), "XDG_STATE_HOME": str(self.data.parent)}
        for each in (self.settings / "policies", self.data, self.project):
            each.mkdir(parents=True)

    def write(self, name: str, text: str) -> None:
        """Replaces a file of the settings at once."""
        (draft := self.settings / "draft").write_text(text)
        draft.replace(self.settings / name)

    def run(self, command: Sequence[str], data: bytes = b"") -> bytes:
        """The output of a command that is run in the project."""
        done = subprocess.run(command, input=data, env=self.environment, cwd=self.project, capture_output=True)
        assert done.returncode == 0, (command, done.stderr)
        return done.stdout

    async def sandhost(self, *arguments: str) -> bytes:
        return await asyncio.to_thread(self.run, [*SANDHOST, *arguments])

    @property
    def policies(self) -> list[Path]:
        return sorted((self.settings / "policies").iterdir())


@contextlib.contextmanager
def scratch(*policies: str) -> Iterator[Scratch]:
    """With these files of `policies/` active. One may be named several times."""
    # A peer's daemon may still be writing there.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        home = Scratch(Path(folder))
        for number, name in enumerate(policies):
            home.write(f"policies/p{number:02}-{name}", (POLICIES / name).read_text())
        yield home


def percentile(samples: Sequence[float], share: float) -> float:
    return sorted(samples)[min(len(samples) - 1, int(len(samples) * share))]


async def milliseconds(work: Awaitable[object]) -> float:
    started = time.perf_counter()
    await work
    return 1000 * (time.perf_counter() - started)


async def in_turns(
    rivals: Mapping[str, Callable[[str], Awaitable[object]]], inputs: Sequence[str], turn: int = 1
) -> dict[str, float]:
    """Gives each rival the same inputs, `turn` at a time, so that all meet the same load. Returns median times."""
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    for start in range(0, len(inputs), turn):
        for name, rival in rivals.items():
            samples[name] += [await milliseconds(rival(each)) for each in inputs[start : start + turn]]
    return {name: median(times) for name, times in samples.items()}


def family(pid: int) -> list[psutil.Process]:
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def family_mib(pid: int) -> float:
    """The proportional set size of a process and its descendants, so shared pages count once."""
    return sum(process.memory_full_info().pss for process in family(pid)) / 2**20


def is_jailed(process: psutil.Process) -> bool:
    """Whether it is a fork server or a policy's worker, and not one of the host's own processes."""
    return any(argument.endswith(".forkserver") for argument in process.cmdline())


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    """With that of their children that have ended."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def peak_mib(pid: int) -> float:
    """The sum of the most that each process of the family has ever held."""
    lines = (line for each in family(pid) for line in Path(f"/proc/{each.pid}/status").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def figure(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """In Markdown, as docs/performance.md has them."""
    headings = list(headings)
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(map(figure, row))} |", flush=True)
