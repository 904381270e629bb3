"""How the commands of a tenant's admin talk to its server."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from sandhost.cli.common import run_async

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

    return ServerLink.checked(
        server, token or click.prompt("Admin token", hide_input=True, err=not sys.stdout.isatty())
    )


def ask(link: "ServerLink", method: str, path: str, body: object = None) -> Any:
    from sandhost.adapters.servers import new_client
    from sandhost.util import jsonio

    async def request() -> Any:
        async with new_client(_SECONDS) as client:
            return (await link.request(client, method, path, b"" if body is None else jsonio.encode(body)))[0]

    return run_async(request())
