"""`sandhost log`."""

import os
import re
import time
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

import click

from sandhost.cli import completion
from sandhost.cli.common import json_option, print_json, say, verdict_text
from sandhost.util.text import local_time, one_line

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from sandhost.cli.log_sources import Page, Source
    from sandhost.storage.log.filter import Query
    from sandhost.storage.records import Record

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_TABLE_ROWS = 50
_PAGE_ROWS = 1000
_FOLLOW_SECONDS, _REMOTE_FOLLOW_SECONDS = 0.2, 0.5
_LONGEST_RETRY_SECONDS = 5
_SHOWN_CHARACTERS = 120


def _read_time(_: click.Context, __: click.Parameter, text: str | None) -> float:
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
    "--since", callback=_read_time, metavar="AGE|DATE", help="Only from then on: 15m, 2h, 7d or a date."
)


@click.command()
@click.option("--agent", multiple=True, help="Only this agent. Each filter may be repeated.")
@click.option("--session", multiple=True, help="Only this session.")
@click.option("--user", multiple=True, help="On a server: only what was sent with the token of this name.")
@click.option("--hook", multiple=True, help="Only this hook.")
@click.option("--verdict", multiple=True, help="Only this verdict.")
@click.option(
    "--policy",
    multiple=True,
    shell_complete=completion.policy_names,
    help="Only what this policy decided or faulted on, or in audit mode would have decided.",
)
@click.option("--rule", multiple=True, help="Only what this rule stopped, would have, or was lifted for.")
@click.option("--audit", is_flag=True, help="Only what policies in audit mode would have done.")
@click.option("--faults", is_flag=True, help="Only where a policy faulted.")
@click.option("--text", metavar="WORDS", multiple=True, help="Only where a command, path or reason has these words.")
@since_option
@click.option("--until", callback=_read_time, metavar="AGE|DATE", help="Only before then.")
@click.option("--after", metavar="ID", type=click.IntRange(0, 1 << 61), help="Only after this id: resumes an export.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(0),
    help=f"Only the last so many.  [default: {_TABLE_ROWS}; all with --json or --after]",
)
@click.option("-f", "--follow", is_flag=True, help="Keep printing new decisions.")
@json_option
@click.option("--server", metavar="URL", help="Read your tenant's log on this server.")
@click.option("--token", envvar="SANDHOST_ADMIN_TOKEN", show_envvar=True, help="A reader's or an admin's token there.")
@click.option("--database", metavar="URL", help="Read all tenants' logs in a server's database.")
@click.option("--all-tenants", is_flag=True, help="The same, in the database that `sandhost serve` would use.")
@click.option("--tenant", multiple=True, help="Of those, only this tenant's.")
def log(limit: int | None, follow: bool, as_json: bool, token: str | None, **options: Any) -> None:
    """Show decisions, oldest first."""
    place = {name: options.pop(name) for name in ("server", "database", "all_tenants", "tenant")}
    if limit is None and not as_json and options["after"] is None:
        limit = _TABLE_ROWS
    query, is_remote, shown = _query(**options), any(place.values()), False
    with _source(token, **place) as source:
        pause = follow and (_REMOTE_FOLLOW_SECONDS if is_remote else _FOLLOW_SECONDS)
        for number, records in enumerate(_batches(source, query, limit, pause)):
            if not (number or as_json):
                click.secho(f"{'TIME':19}  {'AGENT':7}  {'VERDICT':8}  {'HOOK':15}  WHAT", bold=True)
            for fields in records:
                print_json(_exported(fields)) if as_json else _print_row(fields)
                shown = True
    if not (shown or as_json):
        say("No decisions to show. Agents' calls are logged; `sandhost check` and `run` are not.", error=True)


def _query(text: tuple[str, ...], until: float, after: int | None, **fields: Any) -> "Query":
    from sandhost.model.catalogue import find_hook
    from sandhost.model.decisions import Verdict
    from sandhost.storage.log.filter import Query

    # To a server an empty value is no filter, so an unset variable in a script would export everything.
    if empty := [name for name, values in fields.items() if isinstance(values, tuple) and "" in values]:
        raise click.UsageError(f"--{empty[0]} needs a value")
    fields["hook"] = tuple(find_hook(name).name for name in fields["hook"])
    for verdict in fields["verdict"]:
        click.Choice(get_args(Verdict)).convert(verdict, None, None)
    return Query(text=" ".join(text), until=until or float("inf"), after=after or 0, **fields)


def _source(
    token: str | None, server: str | None, database: str | None, all_tenants: bool, tenant: tuple[str, ...]
) -> "AbstractContextManager[Source]":
    from sandhost.cli import log_sources

    # An empty variable in a script must not export another log than was meant.
    if "" in (server, database):
        raise click.UsageError("--server and --database need a URL")
    if server and (database or all_tenants or tenant):
        raise click.UsageError(
            "--server reads one tenant's log by its token; --database, --all-tenants and --tenant need none"
        )
    if server:
        from sandhost.cli.admin import admin_link

        return log_sources.server(admin_link(server, token))
    if database or all_tenants or tenant:
        from sandhost.cli.hosting import located

        return log_sources.database(located(database or os.environ.get("SANDHOST_DATABASE")), tenant)
    if os.environ.get("SANDHOST_SERVER"):
        say('This is your own log. For the server\'s, add --server "$SANDHOST_SERVER".', error=True)
    return log_sources.own_store()


def _batches(source: "Source", query: "Query", last: int | None, pause: float) -> Iterator[list[dict[str, Any]]]:
    """Oldest first: the `last` so many or all, and with a `pause` between looks, those that come later."""
    import msgspec

    from sandhost.cli.log_sources import Outage

    read = partial(_patiently, source) if pause else source
    if last is not None:
        newest: list[dict[str, Any]] = []
        older, has_more = msgspec.structs.replace(query), True
        while has_more and len(newest) <= last:
            records, has_more, _ = read(older, min(last + 1 - len(newest), _PAGE_ROWS), True)
            newest += records
            older.before = records[-1]["id"] if records else 0
        if not pause:
            yield newest[:last][::-1]
            return
        # They are read again from there, as only that way round is none missed that a slow writer commits late.
        query.after = newest[last]["id"] if len(newest) > last else query.after
    has_printed = False
    while True:
        try:
            page = read(query, _PAGE_ROWS, False)
        except Outage as error:
            raise Outage(f"{error}; go on with --after {query.after}") if has_printed else error from None
        yield page.records
        has_printed = True
        query.after = page.records[-1]["id"] if page.records else query.after
        if not page.has_more:
            if not pause:
                return
            query.after = max(query.after, page.reached)
            time.sleep(pause)


def _patiently(source: "Source", query: "Query", limit: int, newest_first: bool) -> "Page":
    from sandhost.cli.log_sources import Outage

    seconds = 0.0
    while True:
        try:
            page = source(query, limit, newest_first)
        except Outage as error:
            if not seconds:
                say(f"{error}; trying again until the log can be read", error=True)
            seconds = min(2 * seconds or _FOLLOW_SECONDS, _LONGEST_RETRY_SECONDS)
            time.sleep(seconds)
        else:
            if seconds:
                say("The log can be read again.", error=True)
            return page


def _exported(fields: dict[str, Any]) -> dict[str, Any]:
    from datetime import UTC, datetime

    fields.pop("call", None)
    return fields | {"time": datetime.fromtimestamp(fields["time"], UTC).isoformat(timespec="milliseconds")}


def record_json(record: "Record") -> dict[str, Any]:
    import msgspec

    return _exported(msgspec.to_builtins(record))


def what_was_judged(record: "Record") -> str:
    """Both ends of a long call, as a here-document often comes before the command that matters."""
    text, half = record.tool.summary if record.tool else "", _SHOWN_CHARACTERS // 2
    return one_line(text if len(text) <= _SHOWN_CHARACTERS else f"{text[: half - 1]}…{text[-half:]}")


def _rule(rule: str | None) -> str:
    return f" [{rule}]" if rule else ""


def _print_row(fields: dict[str, Any]) -> None:
    import msgspec

    from sandhost.storage.records import Record

    record = msgspec.convert(fields, Record)
    start = f"{local_time(record.time)}  {one_line(record.agent):7}  {verdict_text(record.verdict)}"
    who = "/".join(filter(None, (fields.get("tenant"), record.user)))
    what = one_line(f"[{who}] " * bool(who) + what_was_judged(record))
    click.echo(f"{start}  {one_line(record.hook):15}  {what}")
    whose = " (the user's own)" * record.reported + f" (on {record.server})" * bool(record.server)
    notes = [f"{record.policy}{whose}: {record.reason or record.verdict}{_rule(record.rule)}"] * bool(record.policy)
    if own := record.server_verdict:
        notes.append(f"the server said {own.verdict}" + f"; {own.policy}: {own.reason or ''}" * bool(own.policy))
    notes += ["decided offline, without the server"] * record.offline
    if record.rewritten_tool:
        notes.append(f"rewritten to: {one_line(record.rewritten_tool.summary, _SHOWN_CHARACTERS)}")
    notes += [f"stop {record.id}; see: sandhost why {record.id}"] * bool(record.call and not record.user)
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
