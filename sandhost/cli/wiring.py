"""Commands that wire sandhost into an agent."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from sandhost.adapters.agents.dialects import AGENTS
from sandhost.cli.common import run_async, say
from sandhost.errors import SandhostError

if TYPE_CHECKING:
    from sandhost.home import Home

_AGENT = click.Choice([*AGENTS, "hydra", "acp"])
_AGENTS_NOTE = f"AGENT is one of {', '.join(_AGENT.choices)}."
_project_option = click.option(
    "--project", is_flag=True, help="In the agent's settings in this folder, which can be committed."
)
_managed_option = click.option("--managed", is_flag=True, help="For every user, in the administrator's settings.")


def _check_scope(agent: str | None, project: bool, managed: bool) -> None:
    if project and managed:
        raise click.UsageError("--project and --managed are two different places; give one of them")
    if project and agent in ("hydra", "acp"):
        raise click.UsageError(f"{agent} has no project settings")


@click.command(epilog=_AGENTS_NOTE)
@click.argument("agent", metavar="[AGENT]", type=_AGENT, required=False)
@_project_option
@_managed_option
@click.option("--server", metavar="URL", help="Also send its events to this `sandhost serve`.")
@click.option("--token", envvar="SANDHOST_TOKEN", show_envvar=True, help="The server's token. Asked for if not given.")
@click.option("--force", is_flag=True, help="Also remove the settings that switch its hooks off here.")
@click.option("--yes", "-y", is_flag=True, help="Wire each agent that is found, without asking.")
def install(
    agent: str | None, project: bool, managed: bool, server: str | None, token: str | None, force: bool, yes: bool
) -> None:
    """Wire sandhost into an agent.

    With no agent, finds those on this machine and offers to wire them.
    """
    from sandhost.home import Home
    from sandhost.install import administering

    _check_scope(agent, project, managed)
    if managed and server:
        raise click.UsageError("a server's token is one user's: each runs `sandhost install AGENT --server URL`")
    home = Home.locate()
    agents = [agent] if agent else _offer(project, managed, yes)
    token = server and (token or click.prompt("Token", hide_input=True))
    failed = []
    for each in agents:
        if not agent:
            click.secho(f"\n{each}", bold=True)
        try:
            for line in (
                administering.install(home, each, force)
                if managed
                else _wire(home, each, project, server, token, force)
            ):
                say(line)
        except (SandhostError, OSError) as error:
            if agent:
                raise
            say(error, error=True)
            failed.append(each)
    if not agent:
        click.echo()
    if failed:
        raise SandhostError(f"not wired: {', '.join(failed)}")
    if managed:
        say("Each user gets a host of their own, with the default guards; `sandhost doctor` checks their setup.")
        return
    if project:
        say("The hooks can be committed: they do nothing for a teammate who has not run this command.")
    say(f"Your policies go in {home.policies}; `sandhost doctor` checks the whole setup.")


def _offer(project: bool, managed: bool, yes: bool) -> list[str]:
    """The agents on this machine, once the person has agreed to wire them."""
    from sandhost.install.admin_layers import ADMIN_LAYERS
    from sandhost.install.discovery import find_agents

    found = find_agents()
    if not found:
        raise SandhostError(f"found no agent on this machine; name one: {', '.join(_AGENT.choices)}")
    agents = [each for each in found if (each in ADMIN_LAYERS if managed else each in AGENTS or not project)]
    lacks = "has no administrator's layer" if managed else "has no project settings"
    for each, trace in found.items():
        say(f"Found {each}: {trace}" + ("" if each in agents else f", which {lacks}"))
    if not agents:
        raise SandhostError("nothing was changed")
    with contextlib.suppress(click.Abort):
        if yes or click.confirm(f"Wire sandhost into {', '.join(agents)}?", default=sys.stdin.isatty()):
            return agents
    raise SandhostError("nothing was changed; add --yes to wire them all, or name one: sandhost install AGENT")


def _wire(home: "Home", agent: str, project: bool, server: str | None, token: str | None, force: bool) -> Iterator[str]:
    from sandhost.config.edit import enable_default_guards
    from sandhost.install import wiring
    from sandhost.install.ownership import check_no_sudo

    check_no_sudo()
    if server:
        from sandhost.adapters.servers.linking import link_agent

        yield from run_async(link_agent(home, agent, server, token or ""))
    if enabled := enable_default_guards(home):
        yield f"Enabled the guards {', '.join(enabled)}; `sandhost disable NAME` switches one off."
    yield from wiring.install(home, agent, project, force)
    yield wiring.advice(agent)


@click.command(epilog=_AGENTS_NOTE)
@click.argument("agent", metavar="AGENT", type=_AGENT)
@_project_option
@_managed_option
def uninstall(agent: str, project: bool, managed: bool) -> None:
    """Take sandhost out of an agent."""
    from sandhost.install import administering, wiring

    _check_scope(agent, project, managed)
    for line in administering.uninstall(agent) if managed else wiring.uninstall(agent, project):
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
