"""`sandhost trust`."""

import os
import time

import click

from sandhost.cli.common import expect_policies, json_option, print_json, print_table, say
from sandhost.errors import BadInput


@click.command()
@click.argument("folder", required=False, type=click.Path(file_okay=False))
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--show", is_flag=True, help="Only show what it asks for, and whether that is trusted.")
@click.option("--list", "lists", is_flag=True, help="Show the projects that you have trusted.")
@click.option("--revoke", is_flag=True, help="Withdraw your trust, in all worktrees of the clone.")
@json_option
def trust(folder: str | None, yes: bool, show: bool, lists: bool, revoke: bool, as_json: bool) -> None:
    """Review and accept a repository's settings, tasks and grants.

    Shows what its .sandhost/ asks for, or what has changed, and asks. FOLDER is by default the one that you are in.
    """
    from sandhost.home import Home

    if show + lists + revoke > 1:
        raise click.UsageError("--show, --list and --revoke do not go together")
    if as_json and not lists:
        raise click.UsageError("--json goes with --list")
    home, folder = Home.locate(), os.path.realpath(folder or os.getcwd())
    if lists:
        _list(as_json)
    elif revoke:
        _revoke(folder)
    else:
        expect_policies()
        from sandhost.cli.trust_review import TrustReview
        from sandhost.policies.here import Here

        here = Here(home, folder=folder)
        if not here.projects:
            raise BadInput(f"{here.root}: has no .sandhost/, so there is nothing to trust")
        for project in here.projects:
            review = TrustReview(here, project)
            review.show_all() if show else review.ask(yes)


def _list(as_json: bool) -> None:
    from sandhost.config.trust import TrustStore
    from sandhost.home import Home

    store, rows = TrustStore(Home.locate()), []
    for file in store.files():
        try:
            clone = store.read_file(file)
        except BadInput as error:
            say(error, error=True)
            continue
        rows += [(clone.folder, each.branch, each.time, each.content.kinds()) for each in clone.trusted]
    rows.sort()
    if as_json:
        print_json([dict(zip(("project", "branch", "time", "has"), row, strict=True)) for row in rows])
    elif not rows:
        say("You have trusted no project.")
    else:
        cells = [
            (folder, branch, time.strftime("%Y-%m-%d %H:%M", time.localtime(when)), ", ".join(kinds) or "policies")
            for folder, branch, when, kinds in rows
        ]
        print_table(("PROJECT", "ON", "SINCE", "HAS"), cells)


def _revoke(folder: str) -> None:
    """The folder may be gone by now."""
    from sandhost.config.projects import main_folder
    from sandhost.home import Home
    from sandhost.sharing.trusting import withdraw_trust
    from sandhost.util.repository import up_to_root

    clones = [main_folder(each) for each in up_to_root(folder) or [folder]]
    withdrawn = [clone for clone in clones if withdraw_trust(Home.locate(), clone)]
    if not withdrawn:
        raise BadInput(f"{clones[-1]}: is not trusted (`sandhost trust --list` shows those that are)")
    for clone in withdrawn:
        say(f"{clone} is no longer trusted. Its own policies can still watch, ask and refuse.")


COMMANDS = (trust,)
