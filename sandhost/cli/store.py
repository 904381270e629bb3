"""`sandhost repair`."""

import click

from sandhost.cli.common import say


@click.command()
@click.option("--force", is_flag=True, help="Also if no damage is found.")
def repair(force: bool) -> None:
    """Replace a damaged store.

    It is set aside whole, and a new one gets all that can still be read of it.
    """
    import contextlib

    from sandhost.home import Home
    from sandhost.storage.user_file import UserFile, find_damage

    path = Home.locate().database
    if damage := find_damage(path) or (force and path.exists() and "it did not work"):
        with contextlib.closing(UserFile(path)) as store:
            store.replace_damaged(damage)
            for notice in store.notices:
                say(notice)
    else:
        say(f"{path} is not damaged.")


COMMANDS = (repair,)
