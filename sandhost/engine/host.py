"""The front of the engine. Every adapter and command goes through it."""

import asyncio
import contextlib
import os
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple, Self

from sandhost.adapters.agents.receipts import moved_settings
from sandhost.broker.fetch import Network
from sandhost.catalogue import HOOKS, Hook, find_hook
from sandhost.concurrency.deadlines import Deadlines
from sandhost.concurrency.thread import LoopThread
from sandhost.config.entry import Roster
from sandhost.config.roster import Chosen, Given, Installed
from sandhost.config.schema import MIB, Config
from sandhost.decisions import HOST, Decision, Message
from sandhost.definitions import Script, Transformer
from sandhost.engine.changes import Snapshot, snapshot
from sandhost.engine.commands import CommandResult, Verbs, read_result
from sandhost.engine.effects import CommandSpec
from sandhost.engine.judgement import Judgement
from sandhost.engine.loader import Loaded, Loader
from sandhost.engine.merge import unlogged
from sandhost.engine.notices import LostGuards, store_notice
from sandhost.engine.policy import Policy, Services, Slot
from sandhost.engine.projects import Projects
from sandhost.engine.records import is_worth_logging, milliseconds_since, record_of
from sandhost.engine.seat import Seat
from sandhost.engine.sessions import Session, Sessions
from sandhost.errors import BadInput, PolicyFault, SandhostError, StoreError
from sandhost.events import Event
from sandhost.home import Home, hydra_policy_file
from sandhost.jail.share import Share
from sandhost.jail.supervisor import Supervisor
from sandhost.logs import log
from sandhost.store.decisions import DecisionLog, Recorder
from sandhost.store.local import LocalStore
from sandhost.store.store import Store
from sandhost.text import one_line, unknown
from sandhost.views.history import ToolHistory
from sandhost.views.packing import Packed
from sandhost.views.subject import core

_Path = str | os.PathLike[str]

_POLL_SECONDS = 0.25
_RETRY_SECONDS = (2, 60)


class Lent(NamedTuple):
    """What a server lends to the host of one tenant, in place of its own."""

    store: Store
    log: Recorder
    supervisor: Supervisor
    share: Share


# Takes the decision of the host's own policies, and returns the final one.
Review = Callable[[Event, Decision], Awaitable[Decision]]


def _running(slots: Iterable[Slot]) -> list[Policy]:
    return [slot for slot in slots if isinstance(slot, Policy)]


def _by_hook(slots: list[Slot]) -> dict[str, list[Slot]]:
    return {hook: [slot for slot in slots if hook in slot.hooks] for hook in HOOKS}


class Host:
    """Runs policies and asks them for decisions. Open it with `async with`, or from plain code with `with`."""

    def __init__(
        self,
        policies: Iterable[Given] | Given | Roster | None = None,
        *,
        allow: Iterable[str] = (),
        home: Home | _Path | None = None,
        watch: bool = False,
        network: Network = Network(),  # noqa: B008 (immutable)
        lent: Lent | None = None,
        on_disk: bool = True,
    ) -> None:
        """Runs `policies`, each granted `allow`. Their state ends with the host.

        With no `policies`, runs the user's and the project's, and keeps state and log in the user's store. `home` takes
        the place of `$SANDHOST_HOME`; given policies use its `config.toml` only if it is named. With `watch`, a
        changed file is reloaded. Without `on_disk`, the folders that events name are not on this machine.
        """
        self.home = home if isinstance(home, Home) else Home.locate(home)
        if isinstance(policies, (str, os.PathLike, Script, Transformer)):
            policies = [policies]
        self._roster: Roster
        if policies is None:
            self._roster = Installed(self.home, hydra_policy_file() if network.daemon else None)
        elif isinstance(policies, Roster):
            self._roster = policies
        elif isinstance(policies, Iterable):
            self._roster = Chosen(self.home if home else None, policies, allow)
        else:
            raise BadInput(f"a host takes a list of policies, not {type(policies).__name__}")
        self._lent = lent
        self._store = lent.store if lent else LocalStore(self.home.database) if policies is None else Store(None)
        self._own_log = DecisionLog(self._store) if policies is None else None
        self._log: Recorder | None = lent.log if lent else self._own_log
        self._lost_guards = LostGuards(self._store, "hydra" if network.daemon else "")
        self._services = (
            Services(lent.supervisor, network, self._commands_changed, share=lent.share)
            if lent
            else Services(
                Supervisor(), network, self._commands_changed, (*self.home.folders, *moved_settings(self.home))
            )
        )
        self._projects = Projects(self.home, self._store, self._services, self._swapped)
        self._has_projects = policies is None
        self._watch = watch
        # Called after the policies or their slash commands have changed.
        self.on_change: Callable[[], None] = lambda: None
        self._loaded = Loaded(Config(), [], [], [], False)
        self._by_hook = self._own_by_hook = _by_hook([])
        self._verbs = Verbs()
        self._sessions = Sessions(self._store, on_disk, self._forget)
        self._snapshot: Snapshot = []
        self._reloading = asyncio.Lock()
        self._reload_wanted = False
        self._loads = 0
        self._watcher: asyncio.Task[None] | None = None
        self._closing: set[asyncio.Task[None]] = set()
        self._open = False
        self._thread: LoopThread | None = None
        # Those of the process and the event loop that opened it.
        self._pid: int | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    async def __aenter__(self) -> Self:
        self._check_new()
        self._pid, self._loop = os.getpid(), asyncio.get_running_loop()
        self._stopped: asyncio.Future[None] = self._loop.create_future()
        self._deadlines = Deadlines()
        self._open = True
        try:
            await self.reload()
        except BaseException:
            await self.close(0)
            raise
        if self._watch:
            self._watcher = asyncio.create_task(self._watch_files())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __enter__(self) -> Self:
        """The host then lives on a thread of its own, and any thread may call `decide_sync`."""
        self._check_new()
        self._thread = LoopThread()
        try:
            return self._thread.run(self.__aenter__())
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        thread, self._thread = self._thread, None
        # A forked child has neither the thread nor the right to end its parent's workers.
        if thread and self._pid in (None, os.getpid()):
            thread.finish(self.close())

    def decide_sync(self, event: Event) -> Decision:
        return self._own_thread().run(self.decide(event))

    def reload_sync(self) -> None:
        self._own_thread().run(self.reload())

    def _check_new(self) -> None:
        if self._open:
            raise SandhostError("the host is open already; open it once, and share it")
        if self._loop:
            raise SandhostError("the host has been closed, and cannot be opened again; make a new `Host`")

    def _check_process(self) -> None:
        if self._pid not in (None, os.getpid()):
            raise SandhostError("the host was opened before this process was forked; open a new `Host` in the child")

    def _own_thread(self) -> LoopThread:
        self._check_process()
        if self._thread is None:
            raise SandhostError("the host is not open in a plain `with`; under `async with`, await its methods")
        if self._thread.is_current():
            raise SandhostError("an async hook cannot wait for its own host in this way; await `decide`")
        return self._thread

    @property
    def policies(self) -> list[Slot]:
        return self._loaded.slots

    @property
    def project_policies(self) -> list[Slot]:
        """Those of the projects that sessions have worked in."""
        return self._projects.slots

    @property
    def problems(self) -> list[str]:
        """What did not load, as `file:line: message`."""
        return self._loaded.problems

    @property
    def store_problem(self) -> str | None:
        return self._store.problem

    @property
    def config(self) -> Config:
        return self._loaded.config

    @property
    def event_bytes(self) -> int:
        """The size of the largest event that any policy takes."""
        return max(limits.event_bytes for limits in (self.config.limits, *(slot.limits for slot in self.policies)))

    @property
    def message_bytes(self) -> int:
        """The most JSON text that an adapter should read whole. Escapes make it longer than the event it holds."""
        return 2 * self.event_bytes + MIB

    @property
    def commands(self) -> list[CommandSpec]:
        return self._verbs.specs()

    def hooking(self, hook: str) -> list[Slot]:
        """In any session."""
        return self._by_hook.get(hook, [])

    async def decide(self, event: Event, review: Review | None = None) -> Decision:
        """A failing policy never raises: it is a fault in the decision. An unknown hook raises `BadInput`."""
        if not isinstance(event, Event):
            raise BadInput(f"`decide` takes an `Event`, not {type(event).__name__}")
        hook, session = find_hook(event.hook), self._enter(event)
        try:
            return await self._decide_in(session, hook, event, review)
        finally:
            self._sessions.exit(session)

    async def _decide_in(self, session: Session, hook: Hook, event: Event, review: Review | None) -> Decision:
        started, local, notices = time.perf_counter(), None, self._loaded.notices
        root = session.workspace.root(event)
        if self._has_projects and self._projects.apply_to(session, event):
            local, more = await self._projects.of(session, self.config)
            notices = self._loaded.notices + more
        policies = self._own_by_hook[hook.name]
        if local:
            policies = policies + [slot for slot in local if hook.name in slot.hooks]
        earlier = {}
        if hook.view == "tool":
            earlier = session.history.note(hook.name, core(event.event))
        elif hook.name == "session:close":
            session.end()
        elif hook.name == "turn:end":
            session.history = ToolHistory()
        judgement = Judgement(hook, event, session, earlier)
        decision = await judgement.run(policies, self._deadlines, self._stopped)
        if review:
            decision = await review(event, decision)
        if self._log and not event.trial and is_worth_logging(hook, policies, decision):
            record = record_of(hook, event, judgement.tool(), policies, decision)
            record.project = root if root != event.cwd else None
            record.duration_ms, record.policy_ms = milliseconds_since(started), judgement.milliseconds
            try:
                self._log.add(record)
            except StoreError as error:
                unlogged(event, decision, str(error))
                record.verdict, record.policy, record.reason = decision.verdict, decision.policy, decision.reason
        if notices or self._lost_guards.notice or self._store.problem or self._store.notices:
            decision.messages += self._news(session, hook, event, notices)
        return decision

    def _news(self, session: Session, hook: Hook, event: Event, notices: list[str]) -> list[Message]:
        # Only the gates come when someone is sure to be there to read.
        if hook.on_fault == "continue":
            return []
        lost, problem = self._lost_guards.notice, self._store.problem
        news = list(filter(session.is_news, [*notices, *self._store.notices, *filter(None, [lost])]))
        if problem and session.is_news(StoreError):
            news.append(store_notice(problem))
        if not event.trial:
            while self._store.notices:
                log.warning("%s", self._store.notices.pop())
            self._lost_guards.acknowledge()
        return [Message(HOST, "notify", "warn", one_line(notice, 1000)) for notice in news]

    def log_refusal(self, event: Event, reason: str) -> None:
        """For an adapter that refuses an event because it cannot read it."""
        with contextlib.suppress(StoreError):
            if self._log:
                self._log.add(record_of(find_hook(event.hook), event, None, [], Decision("block", HOST, reason)))

    async def run_command(self, verb: str, argv: Sequence[str], caller: Event) -> CommandResult:
        """Runs a slash command for the session of `caller`."""
        policy = self._verbs.owners.get(verb)
        if policy is None:
            return CommandResult(False, unknown("command", verb, self._verbs.owners), [])
        session = self._enter(caller)
        seat = Seat(policy, session, None, caller, self._deadlines, self._stopped)
        try:
            invocation = Packed.of({"verb": verb, "argv": list(argv), "sessionId": session.id})
            return CommandResult(*await seat.call("command", verb, invocation, read_result), seat.messages)
        except PolicyFault as fault:
            return CommandResult(False, policy.describe(fault).message, seat.messages)
        finally:
            seat.leave()
            self._sessions.exit(session)

    def _enter(self, event: Event) -> Session:
        if not self._open:
            raise SandhostError("the host is not open")
        if asyncio.get_running_loop() is not self._loop:
            self._check_process()
            if self._thread:
                raise SandhostError("the host was opened with a plain `with`; call `decide_sync`")
            raise SandhostError("the host was opened on another event loop; use it there, or open it with `with`")
        return self._sessions.enter(event)

    def _forget(self, session: Session) -> None:
        for policy in _running(self.policies + self.project_policies):
            if policy.name in session.lanes:
                policy.forget(session.runtime)

    async def reload(self) -> None:
        """Loads everything anew, then swaps at once. Calls in flight finish on the old code."""
        self._reload_wanted = True
        async with self._reloading:
            # One load serves all who asked while the last was under way.
            if self._reload_wanted:
                self._reload_wanted = False
                await self._load(again=True)

    async def refresh(self) -> None:
        """Reloads what has changed on disk, if anything has."""
        self._projects.expire()
        if self._reloading.locked() or snapshot(self._roster) != self._snapshot:
            loads_before = self._loads
            async with self._reloading:
                # Any load that began after this call serves it, even if a file is being saved yet again.
                if self._loads == loads_before and snapshot(self._roster) != self._snapshot:
                    await self._load(again=False)

    async def _load(self, again: bool) -> None:
        if not self._open:
            return
        self._loads += 1
        self._snapshot = snapshot(self._roster)
        before, old = self._loaded, _running(self.policies)
        self._loaded = await Loader(self._roster, self._store, self._services, before, again).load()
        if self._log:
            self._log.keep_days = self.config.log.keep_days
        if self._watch and self._has_projects:
            self._lost_guards.update(self._loaded)
        self._projects.expire()
        for slot in self.policies:
            if slot not in before.slots:
                # `add` and `remove` erase the state under a name, so that it cannot pass to another policy.
                self._sessions.reread_state(slot.name)
        for problem in self.problems:
            if again or problem not in before.problems:
                log.error("%s", next((notice for notice in self._loaded.notices if problem in notice), problem))
        if before.slots and (running := _running(self.policies)) != old:
            log.info("reloaded: %s", ", ".join(policy.name for policy in running) or "no policies")
        self._swapped([policy for policy in old if policy not in self.policies])

    def _swapped(self, replaced: Iterable[Slot]) -> None:
        own = sorted(self.policies, key=lambda slot: "transform" not in slot.permissions)
        self._own_by_hook, self._by_hook = _by_hook(own), _by_hook(own + self.project_policies)
        self._retire(replaced)
        self._commands_changed()

    def _retire(self, slots: Iterable[Slot]) -> None:
        for policy in _running(slots):
            task = asyncio.create_task(policy.close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    def _commands_changed(self) -> None:
        self._verbs.update(_running(self.policies))
        self.on_change()

    async def _watch_files(self) -> None:
        loop = asyncio.get_running_loop()
        pause, last_try = _RETRY_SECONDS[0], loop.time()
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            self._projects.expire()
            if snapshot(self._roster) != self._snapshot:
                await self.refresh()
                pause, last_try = _RETRY_SECONDS[0], loop.time()
            elif self._loaded.worth_retrying and loop.time() > last_try + pause:
                async with self._reloading:
                    await self._load(again=False)
                pause, last_try = min(2 * pause, _RETRY_SECONDS[1]), loop.time()

    async def close(self, patience: float = 10) -> None:
        """Aborts waiting hooks, gives calls and background requests `patience` seconds, and ends every worker."""
        if not self._open:
            return
        self._open = False
        self._sessions.end_all()
        try:
            if self._watcher:
                self._watcher.cancel()
            self._retire(self.policies + self.project_policies)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await asyncio.gather(*self._closing, return_exceptions=True)
        finally:
            self._stopped.set_result(None)
            if not self._lent:
                self._services.supervisor.close()
            if self._own_log:
                self._own_log.close()
            self._store.close()
