"""The commands of a server's operator."""

from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar

import click

from sandhost.cli.common import json_option, print_json, run_async, say
from sandhost.errors import BadInput

if TYPE_CHECKING:
    from sandhost.server.accounts import Accounts

_Result = TypeVar("_Result")

_database_option = click.option(
    "--database",
    metavar="URL",
    envvar="SANDHOST_DATABASE",
    show_envvar=True,
    help="postgresql://..., or a SQLite file.  [default: server.db in sandhost's data folder]",
)


def located(url: str | None) -> str:
    from sandhost.home import Home

    if not all(map(find_spec, ("asyncpg", "httptools", "prometheus_client"))):
        raise BadInput("hosted mode needs more packages: pip install 'sandhost[server]'")
    return url or str(Home.locate().server_database)


@click.command()
@click.option("--listen", metavar="HOST:PORT", default="127.0.0.1:8750", show_default=True)
@_database_option
@click.option("--tls-cert", metavar="FILE", help="The certificate chain, in PEM.")
@click.option("--tls-key", metavar="FILE", help="Its key, if that is a file of its own.")
@click.option(
    "--insecure-http", is_flag=True, help="Allow plain HTTP beyond loopback, as behind a proxy that does TLS."
)
@click.option(
    "--workers", metavar="N", type=click.IntRange(min=1), help="How many processes serve.  [default: one for each core]"
)
def serve(
    listen: str,
    database: str | None,
    tls_cert: str | None,
    tls_key: str | None,
    insecure_http: bool,
    workers: int | None,
) -> None:
    """Run the policies of many tenants, over HTTP."""
    from sandhost.home import Home
    from sandhost.model.urls import LOOPBACK

    host, _, port = listen.rpartition(":")
    host = host.strip("[]")
    if not (host and port.isdecimal() and int(port) < 1 << 16):
        raise click.BadParameter("give HOST:PORT, such as 127.0.0.1:8750", param_hint="--listen")
    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert")
    if host not in LOOPBACK and not (tls_cert or insecure_http):
        raise click.UsageError("tokens would cross the network in the clear; give --tls-cert, or --insecure-http")
    database = located(database)
    from sandhost.server import main
    from sandhost.server.processes import Options

    options = Options(database, workers or main.usable_cores(), tls_cert, tls_key)
    run_async(main.serve(Home.locate(), options, host, int(port)))


def _with_accounts(url: str | None, work: Callable[["Accounts"], Awaitable[_Result]]) -> _Result:
    from sandhost.server.accounts import Accounts
    from sandhost.storage.connect import open_database

    async def run() -> _Result:
        database = open_database(located(url))
        try:
            return await work(Accounts(database))
        finally:
            await database.close()

    return run_async(run())


@click.group()
def tenant() -> None:
    """Manage the tenants of `sandhost serve`."""


@tenant.command("add")
@click.argument("name")
@_database_option
def add_tenant(name: str, database: str | None) -> None:
    """Add a tenant, and print its tokens, once."""
    print_json(_with_accounts(database, lambda accounts: accounts.add(name)))


@tenant.command("list")
@_database_option
@json_option
def list_tenants(database: str | None, as_json: bool) -> None:
    """List the tenants."""
    names = [account.name for account in _with_accounts(database, lambda accounts: accounts.all())]
    if as_json:
        print_json([{"name": name} for name in names])
    else:
        click.echo("\n".join(names) or "There are no tenants.")


@tenant.command()
@click.argument("name")
@_database_option
def rotate(name: str, database: str | None) -> None:
    """Revoke all of a tenant's tokens, named ones too, and print two new ones."""
    print_json(_with_accounts(database, lambda accounts: accounts.rotate(name)))


@tenant.command("remove")
@click.argument("name")
@_database_option
def remove_tenant(name: str, database: str | None) -> None:
    """Remove a tenant, with its policies, state and log."""
    _with_accounts(database, lambda accounts: accounts.remove(name))
    say(f"Removed {name}")


COMMANDS = (serve, tenant)
