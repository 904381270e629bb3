"""The servers of `install --server`, in `sandhost list`."""

import os
from typing import TYPE_CHECKING, Any

import click

from sandhost.cli.common import print_table, run_async, say
from sandhost.config.folder import ConfigWarning
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.util.text import edit_command

if TYPE_CHECKING:
    from sandhost.adapters.servers.status import ServerStatus

_SECONDS = 3


def linked_servers(home: Home, warnings: list[ConfigWarning]) -> "list[ServerStatus]":
    """Adds to `warnings` if `servers.json` cannot be read."""
    if not os.path.lexists(home.servers):
        return []
    from sandhost.adapters.servers.status import look_up_all

    try:
        return run_async(look_up_all(home, _SECONDS))
    except BadInput as error:
        warnings.append(ConfigWarning(str(error), edit_command(home.servers), is_problem=True))
        return []


def server_policies(server: "ServerStatus") -> list[dict[str, Any]]:
    """With the keys that the user's own policies have, though the server does not tell all of them."""
    if (profile := server.profile) is None:
        return []
    about = {key: getattr(server, key) for key in ("url", "agents", "state", "undelivered")}
    about |= {key: getattr(profile, key) for key in ("tenant", "user", "release")}
    untold: dict[str, Any] = dict.fromkeys(("path", "version", "sha256", "settings", "problem"))
    untold |= {"description": "", "lacks": [], "in_force": []}
    return [
        {"name": each.name, "origin": "server", "source": server.url, "enabled": True, "mode": each.mode}
        | {"hooks": each.hooks, "holds": each.holds, "offline": bool(each.code), "server": about}
        | untold
        for each in profile.policies
    ]


def print_servers(servers: "list[ServerStatus]") -> None:
    for server in servers:
        say(server.summary)
        rows = [
            (
                each["name"],
                each["mode"].replace("enforce", "on"),
                "yes" if each["offline"] else "no",
                ", ".join(each["hooks"]),
            )
            for each in server_policies(server)
        ]
        if rows:
            print_table(("ITS POLICY", "STATE", "RUNS OFFLINE", "HOOKS"), rows)
        click.echo()
