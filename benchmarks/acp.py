"""What the ACP proxy adds to a chunk that no policy hooks, and its memory behind a slow reader."""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterator

import psutil

from benchmarks.common import SANDHOST, percentile, scratch

PROXY = [*SANDHOST, "acp", "--"]
CHUNKS = 100_000
CHUNK = json.dumps(
    {
        "jsonrpc": "2.0",
        "method": "session/update",
        "params": {
            "sessionId": "s",
            "update": {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "%d"}},
        },
    }
)


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[subprocess.Popen]:
    with (
        scratch("rule.lua") as home,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=home.environment) as process,
    ):
        yield process


def echo_time(process: subprocess.Popen) -> float:
    """The agent sends a chunk for each line that it gets, so this is a way in and a way out."""
    started = time.perf_counter()
    process.stdin.write(b'{"jsonrpc":"2.0","method":"_next"}\n')
    process.stdin.flush()
    assert b"agent_message_chunk" in process.stdout.readline()
    return 1000 * (time.perf_counter() - started)


async def main() -> None:
    agent = [sys.executable, "-c", f"import sys\nfor line in sys.stdin: print({CHUNK!r}, flush=True)"]
    with running(["sh", "-c", 'cat | "$@" | cat', "sh", *agent]) as relay, running([*PROXY, *agent]) as proxy:
        samples = [(echo_time(relay), echo_time(proxy)) for _ in range(5000)]
    plain, ours = (percentile(column, 0.5) for column in zip(*samples, strict=True))
    print(f"a line in and a chunk out: {ours:.3f} ms, against {plain:.3f} ms through cat: {ours - plain:.3f} ms more")

    flood = [sys.executable, "-c", f"for number in range({CHUNKS}): print({CHUNK!r} % number)\ninput()"]
    with running([*PROXY, *flood]) as proxy:
        sizes = []
        for number in range(CHUNKS):
            assert json.loads(proxy.stdout.readline())["params"]["update"]["content"]["text"] == str(number)
            if number % 1000 == 0:
                sizes.append(psutil.Process(proxy.pid).memory_info().rss / 2**20)
                time.sleep(0.03)
        proxy.communicate(b"{}\n")
    print(f"{CHUNKS} chunks reached a slow reader in order; the proxy held {min(sizes):.1f} to {max(sizes):.1f} MiB")
