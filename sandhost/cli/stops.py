"""`sandhost why`, `allow` and `stats`."""

from typing import TYPE_CHECKING

import click

from sandhost.cli import completion
from sandhost.cli.common import json_option, print_json, print_table, say
from sandhost.cli.log import record_json, since_option

if TYPE_CHECKING:
    from sandhost.storage.allowances import Scope
    from sandhost.storage.records import Record
    from sandhost.storage.user_file import UserFile

_PATIENCE_SECONDS = 5


def _store() -> "UserFile":
    from sandhost.home import Home
    from sandhost.storage.user_file import UserFile

    return UserFile(Home.locate().database, _PATIENCE_SECONDS, mends=False)


def _stop(store: "UserFile", number: str | None, to_allow: bool = False) -> "Record":
    from sandhost.stops import finding

    return finding.newest_here(store, to_allow) if number is None else finding.numbered(store, finding.read_id(number))


@click.command()
@click.argument("number", metavar="[ID]", required=False, shell_complete=completion.stop_ids)
@json_option
def why(number: str | None, as_json: bool) -> None:
    """Explain a stop, and each way to allow it.

    With no ID, the newest stop of the project that you are in.
    """
    from sandhost.home import Home
    from sandhost.stops import explaining

    stop = _stop(_store(), number)
    if as_json:
        print_json(record_json(stop) | {"ways": explaining.ways_to_allow(stop)})
    else:
        click.echo("\n".join(explaining.explain(stop, Home.locate().config)))


@click.command()
@click.argument("number", metavar="[ID]", required=False, shell_complete=completion.stop_ids)
@click.option("--session", is_flag=True, help="Lift that policy's rule for the rest of that session.")
@click.option("--project", is_flag=True, help="Lift it in that project.")
@click.option("--always", is_flag=True, help="Lift it everywhere.")
@click.option("--list", "lists", is_flag=True, help="Show the allowances.")
@click.option("--revoke", metavar="ID", help="Withdraw an allowance.")
@json_option
def allow(number: str | None, lists: bool, revoke: str | None, as_json: bool, **scopes: bool) -> None:
    """Let a stopped call through, once, in the next ten minutes.

    With no ID, the newest stop of the project that you are in. The same words work as a prompt in the chat.
    """
    import msgspec

    from sandhost.stops import allowing, finding
    from sandhost.storage.allowances import Allowances

    chosen: list[Scope] = [scope for scope in ("session", "project", "always") if scopes[scope]]
    if len(chosen) + lists + (revoke is not None) > 1 or (number is not None and (lists or revoke is not None)):
        raise click.UsageError("give at most one of --session, --project, --always, --list and --revoke ID")
    allowances = Allowances(store := _store())
    if lists and as_json:
        print_json(msgspec.to_builtins(allowances.in_force()))
    elif lists:
        click.echo("\n".join(allowing.listing(allowances)))
    elif revoke is not None:
        say(allowing.revoke(allowances, finding.read_id(revoke)))
    else:
        allowance = allowing.allow(allowances, _stop(store, number, to_allow=True), chosen[0] if chosen else "once")
        print_json(msgspec.to_builtins(allowance)) if as_json else say(allowing.confirmation(allowance))


@click.command()
@since_option
@json_option
def stats(since: float, as_json: bool) -> None:
    """Show which rules stop most, and which you keep allowing."""
    import msgspec

    from sandhost.home import Home
    from sandhost.stops.allowing import rule_name
    from sandhost.stops.counting import count_rules

    counts = count_rules(_store(), since)
    if as_json:
        print_json(msgspec.to_builtins(counts))
        return
    if not counts:
        say("Nothing has been stopped.")
        return
    rows = [
        (each.policy, each.rule or "-", *map(str, (each.stops, each.allowed, each.lifted, each.audited)))
        for each in counts
    ]
    print_table(("POLICY", "RULE", "STOPS", "YOU ALLOWED", "LET THROUGH", "WOULD STOP"), rows)
    for each in (each for each in counts if each.command):
        click.echo()
        say(f"You have allowed {rule_name(each.policy, each.rule)} {each.allowed} times. To end that, run:")
        say(f"  {each.command}")
        if each.settings:
            say(f"Or, for just what you allowed most, add to {Home.locate().config}:")
        for line in each.settings:
            say(f"  {line}")


COMMANDS = (why, allow, stats)
