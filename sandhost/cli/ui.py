"""`sandhost ui`."""

import click

from sandhost.cli.common import expect_policies, run_async, say


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="By default, a free one.")
@click.option("--no-open", is_flag=True, help="Only print the address; start no browser.")
def ui(port: int, no_open: bool) -> None:
    """Show your decisions and policies in a browser.

    The page is served on 127.0.0.1 only, needs the token in the address that is printed, and can change nothing.
    """
    expect_policies()
    from sandhost.home import Home
    from sandhost.ui.main import serve

    def announce(address: str) -> None:
        click.echo(address)
        say("Open that address in a browser, and keep it to yourself. Ctrl-C ends this.", error=True)

    run_async(serve(Home.locate(), port, not no_open, announce))


COMMANDS = (ui,)
