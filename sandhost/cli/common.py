"""What the commands share."""

import sys
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, TypeVar

import click

from sandhost.errors import BadInput
from sandhost.util.text import one_line

_Result = TypeVar("_Result")
_COLOURS = {"block": "red", "ask": "yellow", "approve": "green"}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def run_async(work: Coroutine[Any, Any, _Result]) -> _Result:
    import uvloop

    from sandhost.util.logs import log_to_stderr

    log_to_stderr()
    return uvloop.run(work)


def expect_policies() -> None:
    """For a command that will run some, before its imports."""
    from sandhost.jail.launch import launch_ahead
    from sandhost.packages import check_worker_packages

    check_worker_packages()
    launch_ahead(reuse=True)


def say(text: object, error: bool = False) -> None:
    click.echo(one_line(str(text)), err=error)


def confirm(question: str) -> bool:
    """For a command that has --yes."""
    try:
        return click.confirm(question)
    except click.Abort:
        if sys.stdin.isatty():
            raise
        click.echo()
        raise BadInput("nothing was changed, as nobody answered; to go on without the question, add --yes") from None


def only_in(project: str | None) -> str:
    return f" in {project}" if project else ""


def verdict_text(verdict: str) -> str:
    return click.style(f"{verdict:8}", fg=_COLOURS.get(verdict))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [[one_line(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for index, line in enumerate(lines):
        text = "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
        click.secho(text, bold=index == 0)


def print_json(value: object) -> None:
    import json

    click.echo(json.dumps(value))
