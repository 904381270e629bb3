"""`sandhost log`."""

import re
import time
from typing import TYPE_CHECKING, get_args

import click

from sandhost.cli import completion
from sandhost.cli.common import json_option, print_json, say, verdict_text
from sandhost.util.text import one_line

if TYPE_CHECKING:
    from sandhost.storage.records import Record

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_TABLE_ROWS = 50
_FOLLOW_SECONDS = 0.2


def _read_since(_: click.Context, __: click.Parameter, text: str | None) -> float:
    from datetime import datetime

    if text is None:
        return 0
    if ago := re.fullmatch(r"(\d+)([smhd])", text):
        return time.time() - int(ago[1]) * _SECONDS[ago[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise click.BadParameter("give an age such as 15m, 2h or 7d, or a date such as 2030-01-31") from None


since_option = click.option(
    "--since", callback=_read_since, metavar="AGE|DATE", help="Only from then on: 15m, 2h, 7d or a date."
)


@click.command()
@click.option("--agent", multiple=True, help="Only this agent. Each filter may be repeated.")
@click.option("--session", multiple=True, help="Only this session.")
@click.option("--hook", multiple=True, help="Only this hook.")
@click.option("--verdict", multiple=True, help="Only this verdict.")
@click.option(
    "--policy",
    multiple=True,
    shell_complete=completion.policy_names,
    help="Only what this policy decided, or in audit mode would have.",
)
@click.option("--rule", multiple=True, help="Only what this rule stopped, would have, or was lifted for.")
@click.option("--audit", is_flag=True, help="Only what policies in audit mode would have done.")
@since_option
@click.option(
    "-n", "--limit", type=click.IntRange(0), help=f"Only the last so many.  [default: {_TABLE_ROWS}; all with --json]"
)
@click.option("-f", "--follow", is_flag=True, help="Keep printing new decisions.")
@json_option
def log(since: float, limit: int | None, follow: bool, as_json: bool, audit: bool, **equal: tuple[str, ...]) -> None:
    """Show decisions, oldest first."""
    from sandhost.home import Home
    from sandhost.model.catalogue import find_hook
    from sandhost.model.decisions import Verdict
    from sandhost.storage.query import LogReader, Query
    from sandhost.storage.user_file import UserFile

    equal["hook"] = tuple(find_hook(name).name for name in equal["hook"])
    for verdict in equal["verdict"]:
        click.Choice(get_args(Verdict)).convert(verdict, None, None)
    store = UserFile(Home.locate().database, mends=False)
    last = _TABLE_ROWS if limit is None and not as_json else limit
    reader = LogReader(store, Query(since=since, audit=audit, **equal), last)  # type: ignore[arg-type]
    if not as_json:
        click.secho(f"{'TIME':19}  {'AGENT':7}  {'VERDICT':8}  {'HOOK':15}  WHAT", bold=True)
    record = None
    while True:
        for record in reader.read():
            print_json(record_json(record)) if as_json else _print_row(record)
        if not follow:
            break
        time.sleep(_FOLLOW_SECONDS)
    if record is None and not as_json:
        say("No decisions to show. Agents' calls are logged; `sandhost check` and `run` are not.", error=True)


def record_json(record: "Record") -> dict[str, object]:
    from datetime import UTC, datetime

    import msgspec

    moment = datetime.fromtimestamp(record.time, UTC).isoformat(timespec="milliseconds")
    return {**msgspec.to_builtins(msgspec.structs.replace(record, call=None)), "time": moment}


def what_was_judged(record: "Record") -> str:
    return one_line(record.tool.summary if record.tool else "", 120)


def _rule(rule: str | None) -> str:
    return f" [{rule}]" if rule else ""


def _print_row(record: "Record") -> None:
    moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.time))
    start = f"{moment}  {one_line(record.agent):7}  {verdict_text(record.verdict)}"
    click.echo(f"{start}  {record.hook:15}  {what_was_judged(record)}")
    notes = [f"{record.policy}: {record.reason or record.verdict}{_rule(record.rule)}"] * bool(record.policy)
    notes += [f"stop {record.id}; see: sandhost why {record.id}"] * bool(record.call)
    notes += [
        f"{each.policy}: lifted by allowance {each.id} ({each.scope}){_rule(each.rule)}" for each in record.lifted
    ]
    notes += [f"{fault.kind} fault: {fault.message}" for fault in record.faults if fault.message != record.reason]
    notes += [
        f"{entry.policy} would {entry.verdict}: {entry.reason or ''}{_rule(entry.rule)}" for entry in record.audit
    ]
    notes += [f"{policy} redacted a part of the output" for policy in record.redacted]
    for task in record.tasks:
        outcome = task.error or ("it passed" if task.code == 0 else f"it failed with status {task.code}")
        notes.append(f"{task.policy} asked for the task {task.name} ({task.duration_ms / 1000:.1f} s): {outcome}")
    for note in notes:
        click.secho(f"{'':21}{one_line(note)}", dim=True)


COMMANDS = (log,)
