"""Commands that put policies to work: `run` and `--validate`."""

import signal
import sys
from pathlib import Path
from typing import BinaryIO

import click

from sandhost.cli import completion
from sandhost.cli.common import expect_policies, run_async, say


@click.command()
@click.argument(
    "policies", metavar="POLICY...", nargs=-1, required=True, shell_complete=completion.policy_names_or_files
)
@click.option("--allow", metavar="PERMISSION", multiple=True, help="Grant this to each policy, for this run.")
@click.option("--events", type=click.File("rb"), default="-", metavar="FILE", help="Read events here, not from stdin.")
def run(policies: tuple[str, ...], allow: tuple[str, ...], events: BinaryIO) -> None:
    """Judge events with just these policies.

    A POLICY is a path, or the name of one of yours or a bundled one.
    Reads one JSON event a line and prints one decision a line.
    """
    expect_policies()
    sys.exit(run_async(_run(policies, allow, events)))


async def _run(policies: tuple[str, ...], allow: tuple[str, ...], events: BinaryIO) -> int:
    import asyncio

    from sandhost.adapters.lines import LineJudge
    from sandhost.home import Home
    from sandhost.host.host import Host

    def write(line: bytes) -> None:
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()

    async with Host(policies, allow=allow, home=Home.locate(), serial=True) as host:
        if host.problems:
            return 1
        reloads: set[asyncio.Task[None]] = set()

        def reload() -> None:
            reloads.add(task := asyncio.create_task(host.reload()))
            task.add_done_callback(reloads.discard)

        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reload)
        return 0 if await LineJudge(host, write).judge(events) else 1


def validate(path: Path) -> int:
    expect_policies()
    from sandhost.authoring.returns import wrong_returns
    from sandhost.config.entry import Entry
    from sandhost.config.schema import PolicySettings
    from sandhost.policies.inspection import inspect
    from sandhost.policies.policy import LoadedPolicy

    (policy,) = run_async(inspect([Entry(path.stem, path, "own", PolicySettings())]))
    if problems := wrong_returns(policy) if isinstance(policy, LoadedPolicy) else [policy.problem]:
        for problem in problems:
            say(problem, error=True)
        return 1
    say(f"{path}: ok; hooks {', '.join(policy.hooks) or 'nothing'}")
    return 0


COMMANDS = (run,)
