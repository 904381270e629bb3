"""Reads of the log are generators, so that a command can run them at once and a server between its other work."""

from collections.abc import Callable, Generator
from typing import TypeVar

from sandhost.storage.database import Database, Rows, Values

Result = TypeVar("Result")
# It yields a statement with its values, and is sent the rows. It yields None to let other work run.
Steps = Generator[tuple[str, Values] | None, Rows, Result]


def run_now(steps: Steps[Result], read: Callable[[str, Values], Rows]) -> Result:
    try:
        wanted = next(steps)
        while True:
            wanted = steps.send(read(*wanted) if wanted else [])
    except StopIteration as end:
        result: Result = end.value
        return result


async def run(steps: Steps[Result], database: Database) -> Result:
    import asyncio

    async with database.reader() as read:
        rows: Rows | None = None
        while True:
            try:
                wanted = next(steps) if rows is None else steps.send(rows)
            except StopIteration as end:
                result: Result = end.value
                return result
            rows = await (read(*wanted) if wanted else asyncio.sleep(0, []))
