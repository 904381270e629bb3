"""Commands that wire sandhost into an agent."""

import sys

import click

from sandhost.adapters.agents.dialects import AGENTS
from sandhost.cli.common import run_async, say

_agent_argument = click.argument("agent", type=click.Choice([*AGENTS, "hydra"]))
_project_option = click.option("--project", is_flag=True, help="For the project in this folder, not for the user.")


def _check_scope(agent: str, project: bool) -> None:
    if project and agent == "hydra":
        raise click.UsageError("hydra has no project settings")


@click.command()
@_agent_argument
@_project_option
@click.option("--server", metavar="URL", help="Also send its hooks to this `sandhost serve`.")
@click.option("--token", envvar="SANDHOST_TOKEN", show_envvar=True, help="The server's token. Asked for if not given.")
@click.option("--force", is_flag=True, help="Also remove the settings that switch its hooks off here.")
def install(agent: str, project: bool, server: str | None, token: str | None, force: bool) -> None:
    """Wire sandhost into an agent."""
    from sandhost.config.edit import enable_default_guards
    from sandhost.home import Home
    from sandhost.install import wiring

    _check_scope(agent, project)
    home = Home.locate()
    if server:
        if agent == "hydra":
            raise click.UsageError("--server is for agents with hooks, not for hydra")
        from sandhost.adapters.servers import ServerLink, remember_server

        link = ServerLink.checked(server, token or click.prompt("Token", hide_input=True))
        run_async(link.probe())
        remember_server(home, agent, link)
        say(f"Its hooks also go to {link.url}, and are refused while that does not answer.")
    enabled = enable_default_guards(home)
    for line in wiring.install(home, agent, project, force):
        say(line)
    if enabled:
        say(f"Enabled the guards {', '.join(enabled)}; `sandhost disable NAME` switches one off.")
    if project:
        say("The hooks can be committed: they do nothing for a teammate who has not run this command.")
    say(wiring.advice(agent))
    say(f"Your policies go in {home.policies}; `sandhost doctor` checks the whole setup.")


@click.command()
@_agent_argument
@_project_option
def uninstall(agent: str, project: bool) -> None:
    """Take sandhost out of an agent."""
    from sandhost.install import wiring

    _check_scope(agent, project)
    for line in wiring.uninstall(agent, project):
        say(line)


@click.command()
@click.option("--agent", type=click.Choice(AGENTS), required=True, help="Whose dialect to speak.")
@click.option("--event", default="", metavar="NAME", help="The agent's name for the event, if its payload has none.")
def hook(agent: str, event: str) -> None:
    """Answer one hook call on stdin."""
    from sandhost.home import Home
    from sandhost.relay.client import WAITS, relay

    home = Home.locate()
    relay(str(home.settings), str(home.data), agent, event, "user", WAITS)


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("command", metavar="-- AGENT-COMMAND...", nargs=-1, required=True)
def acp(command: tuple[str, ...]) -> None:
    """Stand between an ACP editor and an agent.

    Have the editor start this in place of the agent.
    """
    from sandhost.adapters.acp.main import run_proxy

    sys.exit(run_async(run_proxy(command)))


COMMANDS = (install, uninstall, hook, acp)
