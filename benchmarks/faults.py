"""How soon a runaway script is stopped, how soon its policy is back, and what many such faults cost the host."""

import logging
import time

import psutil

from benchmarks.common import percentile, scratch
from benchmarks.inputs import permission_request
from benchmarks.interfaces import Api
from sandhost import Event, Host

MANY = 1000


async def fault_and_recover(host: Host, command: str) -> tuple[float, float]:
    started = time.perf_counter()
    stopped = await host.decide(Event("tool:permission", permission_request(command)))
    middle = time.perf_counter()
    answered = await host.decide(Event("tool:permission", permission_request("ls")))
    assert ([fault.kind for fault in stopped.faults], answered.faults) == (["cpu"], [])
    return 1000 * (middle - started), 1000 * (time.perf_counter() - middle)


async def measure(client: Api) -> None:
    async with client:
        host = client.host
        for command in ("loop", "pattern"):
            stops, recoveries = zip(*[await fault_and_recover(host, command) for _ in range(20)], strict=True)
            print(
                f"{command:8} stopped {percentile(stops, 0.5) - 250:.1f} ms past its 250 ms"
                f" (worst {max(stops) - 250:.1f});"
                f" next event answered in {percentile(recoveries, 0.5):.1f} ms (worst {max(recoveries):.1f})"
            )
        client.home.write("config.toml", "[limits]\ncpu_ms = 10\n")
        await host.reload()
        process, readings = psutil.Process(), []
        for _ in range(4):
            for _ in range(MANY // 4):
                await fault_and_recover(host, "loop")
            readings.append(f"{process.memory_info().rss / 2**20:.1f} MiB, {process.num_fds()} descriptors")
        print(f"host after each {MANY // 4} of {MANY} faults: {'; '.join(readings)}")


async def main() -> None:
    logging.disable()
    with scratch("runaway.lua") as home:
        await measure(Api(home))
