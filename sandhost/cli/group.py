"""The `sandhost` command, and the commands below it."""

import os
import signal
from importlib import import_module
from pathlib import Path

import click

from sandhost import __version__

# By heading in `--help`: each command, and the module of this package that has it among its `COMMANDS`.
_SECTIONS = {
    "Setting up": {"install": "wiring", "uninstall": "wiring", "doctor": "operate", "check": "operate"},
    "Day to day": {"why": "stops", "allow": "stops", "undo": "undo", "log": "log", "stats": "stops", "ui": "ui"},
    "Choosing policies": {
        **dict.fromkeys(("list", "enable", "disable", "grant", "revoke"), "manage"),
        **dict.fromkeys(("add", "update", "remove"), "share"),
        "trust": "trust",
    },
    "Writing policies": {"new": "author", "test": "author", "replay": "author", "run": "judge", "hooks": "manage"},
    "The host on this machine": {"status": "operate", "reload": "operate", "stop": "operate", "repair": "store"},
    "For agents and editors to run": {"hook": "wiring", "acp": "wiring"},
    "A team's server": {
        **dict.fromkeys(("serve", "tenant"), "hosting"),
        "token": "tokens",
        **dict.fromkeys(("push", "releases", "rollback"), "releases"),
    },
}
_MODULES = {name: module for section in _SECTIONS.values() for name, module in section.items()}


class _Commands(click.Group):
    """Imports only the command that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            # For a name that is not known, click suggests the nearest of those that it has.
            for module in [_MODULES[cmd_name]] if cmd_name in _MODULES else _MODULES.values():
                for command in import_module(f"sandhost.cli.{module}").COMMANDS:
                    self.add_command(command)
        return self.commands.get(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for heading, names in _SECTIONS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(heading):
                formatter.write_dl([(f"{each.name:{width}}", each.get_short_help_str(100)) for each in commands])


@click.group(cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="sandhost %(version)s")
@click.option("--validate", metavar="PATH", type=Path, help="Check that a policy loads, and exit.")
@click.pass_context
def cli(context: click.Context, validate: Path | None) -> None:
    """Checks what AI coding agents do, by scripts ("policies") that run in a jail.

    Start with `sandhost install`. With HYDRA_ACP_TRANSFORMER_NAME set and no command, runs as a hydra-acp transformer.
    """
    if validate:
        from sandhost.cli import judge

        context.exit(judge.validate(validate))
    if context.invoked_subcommand:
        return
    if os.environ.get("HYDRA_ACP_TRANSFORMER_NAME"):
        _run_transformer()
    else:
        click.echo(context.get_help())


def _run_transformer() -> None:
    # Until the real handler is in place, a reload has nothing to do.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from sandhost.adapters.hydra.main import run_transformer

    run_transformer()
