"""How the commands of a tenant's admin talk to its server."""

import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import click

from sandhost.cli.common import run_async
from sandhost.errors import SandhostError

if TYPE_CHECKING:
    from sandhost.adapters.servers import ServerLink

_Command = TypeVar("_Command", bound=Callable[..., Any])

# A release loads each of its policies before it is answered.
_SECONDS = 120


def server_options(command: _Command) -> _Command:
    token = click.option(
        "--token", envvar="SANDHOST_ADMIN_TOKEN", show_envvar=True, help="Your token there. Asked for if not given."
    )
    server = click.option("--server", metavar="URL", envvar="SANDHOST_SERVER", show_envvar=True, required=True)
    return server(token(command))


def admin_link(server: str, token: str | None) -> "ServerLink":
    from sandhost.adapters.servers import ServerLink

    return ServerLink.checked(server, token or _read_token())


def _read_token() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Admin token", hide_input=True, err=not sys.stdout.isatty()))
    if token := sys.stdin.readline().strip():
        return token
    raise click.UsageError("there is no token: set $SANDHOST_ADMIN_TOKEN")


def ask(link: "ServerLink", method: str, path: str, body: object = None) -> Any:
    from sandhost.adapters.servers import new_client
    from sandhost.util import jsonio

    async def request() -> Any:
        async with new_client(_SECONDS) as client:
            return (await link.exchange(client, method, path, b"" if body is None else jsonio.encode(body))).answer

    return run_async(request())


def newest_first(link: "ServerLink", path: str, member: str) -> Iterator[Any]:
    """The items of a route that has pages, each asked for when it is needed. `path` has a query."""
    before = ""
    while True:
        page = ask(link, "GET", path + before)
        yield from page[member]
        if page["next"] is None:
            return
        before = f"&before={page['next']}"


def change(link: "ServerLink", method: str, path: str, body: object, shown_by: str) -> Any:
    """The server finishes a change that nobody waits for, and a `rollback` that is repeated undoes itself."""
    from sandhost.adapters.servers.link import NoConnection, Unreachable

    try:
        return ask(link, method, path, body)
    except NoConnection:
        raise
    except (Unreachable, KeyboardInterrupt) as error:
        cause = str(error) or "interrupted"
        raise SandhostError(f"{cause}. The change may have been made; see `sandhost {shown_by}` first") from None
