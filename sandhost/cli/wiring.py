"""Commands that wire sandhost into an agent."""

import click

from sandhost.cli.common import say

_RESTART = "Restart the daemon to apply it: hydra daemon restart"


@click.command()
@click.argument("agent", type=click.Choice(["hydra"]))
def install(agent: str) -> None:
    """Wire sandhost into an agent."""
    from sandhost.adapters.hydra import install as hydra
    from sandhost.home import Home

    changed = hydra.install()
    home = Home.locate()
    home.create()
    say(f"Registered in {hydra.config_path()}. {_RESTART}" if changed else f"Already in {hydra.config_path()}.")
    say(f"Policies go in {home.policies}")


@click.command()
@click.argument("agent", type=click.Choice(["hydra"]))
def uninstall(agent: str) -> None:
    """Take sandhost out of an agent."""
    from sandhost.adapters.hydra import install as hydra

    say(f"Removed from {hydra.config_path()}. {_RESTART}" if hydra.uninstall() else f"Not in {hydra.config_path()}.")


COMMANDS = (install, uninstall)
