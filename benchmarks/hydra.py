"""The permission round trip beside a no-op transformer, and the memory of an idle session."""

import asyncio
import contextlib
import json
import sys
import time
from collections.abc import AsyncIterator

import uvloop
from aiohttp import web

from benchmarks.common import family_memory, percentile, permission_request, scratch_home

SANDHOST = [sys.executable, "-P", "-m", "sandhost"]
NOOP = [sys.executable, "-m", "benchmarks.noop_transformer"]
ROUNDS = 20
IDLE_SESSIONS = 1000


class Daemon:
    """Just enough of a daemon to time a transformer. It adds little of its own, which would flatter the ratio."""

    pid: int

    def __init__(self) -> None:
        self.subscribed = asyncio.Event()
        self._answer: asyncio.Future[dict]

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path != "/acp":
            return web.json_response({"cwd": "/home/user/project", "sessions": []})
        self._socket = socket = web.WebSocketResponse(protocols=["acp.v1"], max_msg_size=0, compress=False)
        await socket.prepare(request)
        async for message in socket:
            frame = json.loads(message.data)
            if "method" not in frame:
                self._answer.set_result(frame["result"])
                continue
            await socket.send_str(json.dumps({"id": frame["id"], "result": {"ok": True}}))
            if frame["method"] == "hydra-acp/transformer/initialize":
                self.subscribed.set()
        return socket

    async def round_trips(self, command: str, count: int, session: str = "s") -> list[float]:
        params = {"token": "t_1", "phase": "request", "method": "session/request_permission", "sessionId": session}
        params["envelope"] = permission_request(command)
        text = json.dumps({"jsonrpc": "2.0", "id": "1", "method": "hydra-acp/transformer/message", "params": params})
        samples = []
        for _ in range(count):
            self._answer = asyncio.get_running_loop().create_future()
            started = time.perf_counter()
            await self._socket.send_str(text)
            self.last = await self._answer
            samples.append(time.perf_counter() - started)
        return samples


@contextlib.asynccontextmanager
async def transformer(command: list[str], *policies: str) -> AsyncIterator[Daemon]:
    daemon = Daemon()
    runner = web.ServerRunner(web.Server(daemon.handle))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    with scratch_home(*policies) as environment:
        environment["HYDRA_ACP_DAEMON_URL"] = f"http://127.0.0.1:{runner.addresses[0][1]}"
        environment |= {"HYDRA_ACP_TOKEN": "token", "HYDRA_ACP_TRANSFORMER_NAME": "sandhost"}
        process = await asyncio.create_subprocess_exec(*command, env=environment, stderr=asyncio.subprocess.DEVNULL)
        daemon.pid = process.pid
        try:
            await asyncio.wait_for(daemon.subscribed.wait(), 30)
            await daemon.round_trips("ls", 500)
            yield daemon
        finally:
            process.terminate()
            await process.wait()
            await runner.cleanup()


async def measure() -> None:
    async with (
        transformer(NOOP) as noop,
        transformer(SANDHOST, "rule") as rule,
        transformer(SANDHOST, "counter") as counter,
    ):
        print(f"{'permission round trip':34} {'p50 ms':>8} {'p99 ms':>8} {'no-op p50':>10} {'ratio':>6}")
        for label, daemon, command, count, action in (
            ("one rule, passes", rule, "git status", 250, "continue"),
            ("one rule, blocks and shows why", rule, "rm -rf build", 250, "stop"),
            ("saves state on every call", counter, "git status", 250, "continue"),
            ("one rule, 1 MB command", rule, "echo " + "x" * 1_000_000, 5, "continue"),
        ):
            ours, theirs = [], []
            for _ in range(ROUNDS):
                theirs += await noop.round_trips(command, count)
                ours += await daemon.round_trips(command, count)
            assert daemon.last["action"] == action
            p50, p99, base = (1000 * percentile(*each) for each in ((ours, 0.5), (ours, 0.99), (theirs, 0.5)))
            print(f"{label:34} {p50:8.3f} {p99:8.3f} {base:10.3f} {p50 / base:6.2f}")

    async with transformer(SANDHOST, "counter") as daemon:
        before = family_memory(daemon.pid)
        for session in range(IDLE_SESSIONS):
            await daemon.round_trips("ls", 20, f"session-{session}")
        each = (family_memory(daemon.pid) - before) / IDLE_SESSIONS / 1024
        print(f"memory: {before / 2**20:.0f} MiB with one session, {each:.0f} KiB more per idle session")


def main() -> None:
    uvloop.run(measure())
