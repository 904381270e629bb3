"""Shows the person what a repository asks for, and takes their answer."""

from functools import cached_property

import click

from sandhost.cli.common import confirm, run_async, say
from sandhost.cli.review import print_diff
from sandhost.config.projects import SANDHOST_FOLDER
from sandhost.config.trust import Content, TrustStore
from sandhost.errors import BadInput
from sandhost.policies.here import Here
from sandhost.policies.inspection import inspect
from sandhost.policies.needs import Needs
from sandhost.policies.policy import LoadedPolicy
from sandhost.policies.project import ProjectFinder
from sandhost.sharing.pack import Pack
from sandhost.sharing.terms import Descriptions, describe
from sandhost.sharing.trusting import fetch_pinned, give_trust, own_code, stored_pack
from sandhost.util.text import one_line


class TrustReview:
    def __init__(self, here: Here, project: ProjectFinder) -> None:
        self._here = here
        self._trust = trust = project.trust
        self._store = TrustStore(here.home)
        self._place = f"{project.root}/{SANDHOST_FOLDER}"
        self._packs: dict[str, Pack] = {}
        if trust.files.problems:
            raise BadInput(str(trust.files.problems[0]))

    def show_all(self) -> None:
        trust = self._trust
        if trust.is_complete:
            self._show_whole()
            say("All of it is trusted." if trust.records else f"Nothing in {self._place} needs trust.")
        else:
            self._show_changes(fetches=False) if trust.last else self._show_whole()
            say("That waits for your trust. To give it, run: sandhost trust")

    def ask(self, yes: bool) -> None:
        trust = self._trust
        if not trust.is_complete:
            self._show_changes(fetches=True) if trust.last else self._show_whole()
            if trust.content.others or trust.content.layer.tasks:
                self._note_if_nested()
            if not (yes or confirm("Trust it, in all worktrees of this clone?")):
                raise BadInput("nothing was trusted")
        elif not trust.records:
            say(f"Nothing in {self._place} needs trust.")
            return
        # Also when nothing has changed: it brings back a pack that is missing, and ends older trust on this branch.
        packs = [
            self._packs.get(pin.sha256) or fetch_pinned(self._store, trust.root, pin) for pin in trust.content.pins
        ]
        give_trust(self._here.home, trust, packs)
        say(f"{self._place} is trusted{', and has not changed' if trust.is_complete else ''}.")
        self._show_problems()

    def _note_if_nested(self) -> None:
        if self._trust.root != self._here.root:
            say(f"Its tasks and its settings for your policies have no effect, as the root is {self._here.root}")

    def _show_whole(self) -> None:
        if lines := self._lines(self._trust.content):
            click.secho(one_line(f"{self._place} asks for this:"), bold=True)
        for line in lines:
            say(f"  {line}")

    def _show_changes(self, fetches: bool) -> None:
        trust = self._trust
        assert trust.last
        click.secho(one_line(f"{self._place} has changed since you trusted it:"), bold=True)
        code = own_code(trust)
        print_diff(code.diff(stored_pack(self._store, trust.last.code) or Pack()))
        # Only a source that the person has already agreed to is contacted before they answer.
        earlier = {pin.source: pin.sha256 for pin in trust.last.content.pins} if fetches else {}
        for pin in trust.content.pins:
            if earlier.get(pin.source, pin.sha256) != pin.sha256:
                pack = self._packs[pin.sha256] = fetch_pinned(self._store, trust.root, pin)
                print_diff(pack.diff(stored_pack(self._store, earlier[pin.source]) or Pack()))
        before, now = self._lines(trust.last.content), self._lines(trust.content)
        for line in (line for line in before if line not in now):
            click.secho(one_line(f"- {line}"), fg="red")
        # What stays is shown too, as changed code gets it all.
        for line in now:
            click.secho(one_line(f"{' ' if line in before else '+'} {line}"), fg=None if line in before else "green")

    def _lines(self, content: Content) -> dict[str, None]:
        return dict.fromkeys(describe(content, self._descriptions, self._here.config.tasks))

    @cached_property
    def _descriptions(self) -> Descriptions:
        names = {*self._trust.content.others, *(self._trust.last.content.others if self._trust.last else ())}
        entries = [entry for entry in self._here.users.adjustable(self._here.config) if entry.name in names]
        return {
            policy.name: {key: setting.description for key, setting in (policy.manifest.settings or {}).items()}
            for policy in run_async(inspect(entries))
            if isinstance(policy, LoadedPolicy)
        }

    def _show_problems(self) -> None:
        here = Here(self._here.home, folder=self._trust.root)
        entries = [entry for entry in here.listed().values() if entry.enabled and (entry.tables or entry.problem)]
        for policy in run_async(inspect(entries)):
            if lacks := Needs(policy, here.tasks).summary() if isinstance(policy, LoadedPolicy) else policy.problem:
                say(lacks, error=True)
            for permission in policy.permissions.missing:
                say(f"{policy.name}: {policy.permissions.refusal(permission)}", error=True)
        for warning in here.settings.warnings(here.config):
            say(warning, error=True)
