"""Commands that wire sandhost into an agent."""

import sys
from pathlib import Path

import click

from sandhost.adapters.agents.dialects import AGENTS
from sandhost.cli.common import run_async, say

_agent_argument = click.argument("agent", type=click.Choice([*AGENTS, "hydra"]))
_project_option = click.option("--project", is_flag=True, help="For the project in this folder, not for the user.")
_RESTART_HYDRA = "Restart the daemon to apply it: hydra daemon restart"


def _project_folder(agent: str, project: bool) -> Path | None:
    if project and agent == "hydra":
        raise click.UsageError("hydra has no project settings")
    return Path.cwd() if project else None


@click.command()
@_agent_argument
@_project_option
@click.option("--server", metavar="URL", help="Also send its hooks to this `sandhost serve`.")
@click.option("--token", envvar="SANDHOST_TOKEN", show_envvar=True, help="The server's token. Asked for if not given.")
def install(agent: str, project: bool, server: str | None, token: str | None) -> None:
    """Wire sandhost into an agent."""
    from sandhost.adapters.agents.install import SITES, installations
    from sandhost.adapters.agents.receipts import Receipt, set_receipt
    from sandhost.adapters.hydra import install as hydra
    from sandhost.config.edit import enable_default_guards
    from sandhost.home import Home

    home, folder = Home.locate(), _project_folder(agent, project)
    if server:
        if agent == "hydra":
            raise click.UsageError("--server is for agents with hooks, not for hydra")
        from sandhost.adapters.servers import Link, remember_server

        link = Link.checked(server, token or click.prompt("Token", hide_input=True))
        run_async(link.probe())
        remember_server(home, agent, link)
        say(f"Its hooks also go to {link.url}, and are refused while that does not answer.")
    enabled = enable_default_guards(home)
    if agent == "hydra":
        changes, advice = {hydra.config_path(): hydra.install()}, _RESTART_HYDRA
    else:
        places = installations(agent, folder)
        for place in places:
            place.check()
        changes, advice = {place.path: place.install(home) for place in places}, SITES[agent].advice
        for place in places:
            set_receipt(home, place.path, Receipt(agent, place.scope, str(place.path.resolve()), []))
    home.create()
    for path, changed in changes.items():
        say(f"{'Installed' if changed else 'Already installed'} in {path}")
    if enabled:
        say(f"Enabled the guards {', '.join(enabled)}; `sandhost disable NAME` switches one off.")
    if project:
        say("The hooks name paths on this machine, so keep them out of version control.")
    say(advice)
    say(f"Your policies go in {home.policies}; `sandhost doctor` checks the whole setup.")


@click.command()
@_agent_argument
@_project_option
def uninstall(agent: str, project: bool) -> None:
    """Take sandhost out of an agent."""
    from sandhost.adapters.agents.install import installations
    from sandhost.adapters.agents.receipts import set_receipt
    from sandhost.adapters.hydra import install as hydra
    from sandhost.adapters.servers import remember_server
    from sandhost.home import Home

    folder = _project_folder(agent, project)
    if agent == "hydra":
        changes = {hydra.config_path(): hydra.uninstall()}
    else:
        for place in installations(agent, folder):
            set_receipt(Home.locate(), place.path, None)
        changes = {place.path: place.uninstall() for place in installations(agent, folder)}
        if not project:
            remember_server(Home.locate(), agent, None)
    for path, changed in changes.items():
        say(f"Removed from {path}" if changed else f"Not installed in {path}")
    if agent == "hydra" and any(changes.values()):
        say(_RESTART_HYDRA)


@click.command()
@click.option("--agent", type=click.Choice(AGENTS), required=True, help="Whose dialect to speak.")
@click.option("--event", default="", metavar="NAME", help="The agent's name for the event, if its payload has none.")
def hook(agent: str, event: str) -> None:
    """Answer one hook call on stdin."""
    from sandhost.home import Home
    from sandhost.relay.client import relay

    home = Home.locate()
    relay(str(home.settings), str(home.data), agent, event, "user")


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("command", metavar="-- AGENT-COMMAND...", nargs=-1, required=True)
def acp(command: tuple[str, ...]) -> None:
    """Stand between an ACP editor and an agent.

    Have the editor start this in place of the agent.
    """
    from sandhost.adapters.acp.main import run_proxy

    sys.exit(run_async(run_proxy(command)))


COMMANDS = (install, uninstall, hook, acp)
