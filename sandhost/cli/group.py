"""The `sandhost` command, and the commands below it."""

import os
import signal
from pathlib import Path

import click

from sandhost import __version__
from sandhost.cli import (
    author,
    hosting,
    judge,
    log,
    manage,
    operate,
    releases,
    share,
    stops,
    store,
    tokens,
    trust,
    ui,
    undo,
    wiring,
)


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="sandhost %(version)s")
@click.option("--validate", metavar="PATH", type=Path, help="Check that a policy loads, and exit.")
@click.pass_context
def cli(context: click.Context, validate: Path | None) -> None:
    """Runs hook scripts ("policies") for AI coding agents in a jail.

    With HYDRA_ACP_TRANSFORMER_NAME set and no command, runs as a hydra-acp transformer.
    """
    if validate:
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


for _command in (
    *author.COMMANDS,
    *hosting.COMMANDS,
    *judge.COMMANDS,
    *log.COMMANDS,
    *manage.COMMANDS,
    *operate.COMMANDS,
    *releases.COMMANDS,
    *share.COMMANDS,
    *stops.COMMANDS,
    *store.COMMANDS,
    *tokens.COMMANDS,
    *trust.COMMANDS,
    *ui.COMMANDS,
    *undo.COMMANDS,
    *wiring.COMMANDS,
):
    cli.add_command(_command)
