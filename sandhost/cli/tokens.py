"""`sandhost token`."""

from urllib.parse import quote

import click

from sandhost.cli.admin import admin_link, ask, change, server_options
from sandhost.cli.common import json_option, print_json, print_table, say
from sandhost.util.text import local_time


@click.group("token")
def tokens() -> None:
    """Manage a tenant's named tokens, one for each person or machine."""


@tokens.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(["agent", "reader", "admin"]),
    default="agent",
    show_default=True,
    help="An agent asks for decisions, a reader sees the log and the policies, and an admin also changes them.",
)
@server_options
def add(name: str, role: str, server: str, token: str | None) -> None:
    """Make a token, and print it, once. The log names its calls by NAME."""
    print_json(change(admin_link(server, token), "POST", "/v1/tokens", {"name": name, "role": role}, "token list"))


@tokens.command("list")
@server_options
@json_option
def list_tokens(server: str, token: str | None, as_json: bool) -> None:
    """List the tokens' names and roles."""
    listed = ask(admin_link(server, token), "GET", "/v1/tokens")["tokens"]
    if as_json:
        print_json(listed)
        return
    rows = (
        (
            each["name"],
            each["role"],
            local_time(each["created"]) if "created" in each else "",
            each.get("created_by", "the operator"),
        )
        for each in listed
    )
    print_table(("NAME", "ROLE", "CREATED", "BY"), rows)


@tokens.command()
@click.argument("name")
@server_options
def revoke(name: str, server: str, token: str | None) -> None:
    """Revoke a token, on every replica within a second."""
    change(admin_link(server, token), "DELETE", f"/v1/tokens/{quote(name, safe='')}", None, "token list")
    say(f"Revoked {name}")


COMMANDS = (tokens,)
