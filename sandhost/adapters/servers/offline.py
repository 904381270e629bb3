"""Judges in the server's place: the cached policies run in the jail, and the others stop their events."""

import asyncio
import contextlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from sandhost.adapters.servers.protocol import Code, Profile, ServerPolicy
from sandhost.broker.addresses import may_connect
from sandhost.config.entry import Entry, ListedFinder
from sandhost.config.schema import PolicySettings
from sandhost.engine.evaluator import Evaluator
from sandhost.engine.merge import merge_decisions, unjudged
from sandhost.engine.ordering import OrderRules
from sandhost.engine.sessions import Session
from sandhost.errors import StoreError
from sandhost.jail.supervisor import Supervisor
from sandhost.model.catalogue import HOOKS, TOOL_POST, Hook
from sandhost.model.decisions import HOST, Decision, Message
from sandhost.model.events import Event
from sandhost.model.host_calls import HOST_CALLS
from sandhost.model.permissions import Permissions
from sandhost.model.urls import Address
from sandhost.policies.policy import LoadedPolicy, Policy, Services
from sandhost.policies.policy_set import PolicySet
from sandhost.policies.running import Retirement, RunningPolicies, only_loaded
from sandhost.storage.sqlite import Sqlite
from sandhost.storage.storage import Backend, Storage
from sandhost.storage.tables import UserTables
from sandhost.storage.user_file import UserFile
from sandhost.storage.versions import LastGood

# All that must be assumed of a server whose profile is not known.
_UNKNOWN = ServerPolicy(HOST, [name for name, hook in HOOKS.items() if not hook.update], ["redact"], "enforce")
_CLOSING_SECONDS = 1


def policies_of(profile: Profile | None) -> list[ServerPolicy]:
    return profile.policies if profile else [_UNKNOWN]


def outline(policy: ServerPolicy) -> Policy:
    """It never runs. It tells an adapter which events to pass on, and which to wait for."""
    settings = PolicySettings(mode=policy.mode, on_fault=policy.on_fault)
    shown, holds = Policy(Entry(policy.name, Path(policy.name), "tenant", settings)), _usable(policy.holds)
    shown.hooks = {hook: hook for hook in policy.hooks if hook in HOOKS}
    shown.permissions = Permissions(policy.name, holds, holds)
    return shown


def _usable(holds: list[str]) -> tuple[str, ...]:
    return tuple(permission for permission in holds if not _is_local(permission))


def _is_local(permission: str) -> bool:
    """Whether it would give a power over this machine or its network, which on the server it did not."""
    kind, _, subject = permission.partition(":")
    if kind != "fetch":
        return kind in HOST_CALLS and HOST_CALLS[kind].is_local
    if not (origin := Address.parse(subject).origin):
        return True
    host = origin[1]
    try:
        return not may_connect(host, 0, ())
    except ValueError:
        # The broker checks where any other name leads.
        return host == "localhost" or host.replace(".", "").isdigit()


def _entry(policy: ServerPolicy, code: Code) -> Entry:
    """As a tenant's, given as text: so it has no disk, and no grants but these."""
    settings = PolicySettings(
        grants=_usable(policy.holds), config=code.config, on_fault=policy.on_fault, mode=policy.mode, limits=code.limits
    )
    entry = Entry(policy.name, Path(code.file), "tenant", settings, is_mandatory=code.is_mandatory)
    return entry._replace(source=code.source, modules=code.modules)


def in_place_of(absent: Sequence[ServerPolicy], hook: Hook, event: Event, problem: str) -> Decision:
    """For an event that these policies hook, and have not judged."""
    insists = any(policy.on_fault == "block" for policy in absent)
    if insists and hook.stops_on_fault and hook is not TOOL_POST:
        return Decision("block", HOST, problem, explained=True)
    if hook.update:
        return Decision("continue")  # an answer has thousands of chunks, and each fault is logged
    may_hide = insists or any({"redact", "transform"}.intersection(policy.holds) for policy in absent)
    return unjudged(hook, msgspec.structs.replace(event, can_redact=event.can_redact and may_hide), problem)


class OfflineJudge:
    """It is its evaluator's `PolicyProvider`. Its state is its own: the server's does not come here, nor go back."""

    def __init__(self, folder: Path) -> None:
        self._services, self._retirement = Services(Supervisor()), Retirement()
        self._running = RunningPolicies(LastGood(), self._services, self._retirement)
        self._backend = Backend(Sqlite(UserFile(folder / "state.db")), is_required=False)
        storage = Storage(self._backend, UserTables(), has_log=False)
        self._evaluator = Evaluator(self, storage, OrderRules(True), on_disk=False)
        self._policies = PolicySet([])
        self._digest: str | None = None
        self._loading = asyncio.Lock()

    async def decide(self, profile: Profile, hook: Hook, event: Event, cause: str) -> Decision:
        hooking = [policy for policy in profile.policies if hook.name in policy.hooks]
        decision = Decision("continue")
        if any(policy.code for policy in hooking):
            await self._load(profile)
            decision = await self._evaluator.decide(event)
            decision.explained &= all("explain" in each.holds for each in hooking if each.name == decision.policy)
        running = {policy.name for policy in self._policies.policies} if self._digest == profile.digest else ()
        absent = [policy for policy in hooking if policy.name not in running and policy.mode != "audit"]
        if not absent:
            return decision
        names = ", ".join(f'the policy "{policy.name}"' for policy in absent)
        problem = (
            f"sandhost's server could not judge this: {cause}. It is needed for {names}. Reconnect and try again."
            " The server's admin can let a policy run without it, by setting `offline = true`"
        )
        return merge_decisions(event, decision, in_place_of(absent, hook, event, problem), None)

    async def _load(self, profile: Profile) -> None:
        async with self._loading:
            if self._digest == profile.digest:
                return
            entries = [_entry(policy, policy.code) for policy in profile.policies if policy.code]
            await self._running.load(ListedFinder(entries), afresh=True)
            # One that does not load here counts as one that was not cached.
            self._policies = PolicySet(loaded := self.loaded(), stores_root=any(each.uses_project for each in loaded))
            self._digest = profile.digest
            with contextlib.suppress(StoreError):
                await self._backend.expire(has_tenants=False)

    def retry(self) -> None:
        """Has what did not load tried again, as its `setup` may have needed the network."""
        if self._running.loaded.worth_retrying:
            self._digest = None

    def ready(self, session: Session, event: Event) -> PolicySet:
        return self._policies

    async def load(self, session: Session, event: Event) -> PolicySet:
        return self._policies

    def loaded(self) -> list[LoadedPolicy]:
        return only_loaded(self._running.loaded.policies)

    def notices(self, policies: PolicySet, session: Session, event: Event) -> Sequence[Message]:
        return ()

    async def close(self) -> None:
        self._evaluator.abort_all()
        self._running.retire()
        await self._retirement.finish(_CLOSING_SECONDS)
        self._services.supervisor.close()
        await self._evaluator.close()
        await self._backend.close()
