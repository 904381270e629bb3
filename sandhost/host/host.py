"""The Python API, and the front for every local adapter."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Self

from sandhost.broker.call import Network
from sandhost.concurrency.thread import LoopThread
from sandhost.config.definitions import Script, Transformer
from sandhost.config.entry import PolicyFinder
from sandhost.config.finders import Given, GivenFinder, InstalledFinder
from sandhost.config.schema import MIB, Config
from sandhost.engine.callbacks import OnDecision, Review
from sandhost.engine.evaluator import Evaluator
from sandhost.engine.ordering import OrderRules
from sandhost.engine.slash_command import CommandResult
from sandhost.errors import BadInput, SandhostError, StoreError
from sandhost.home import Home, hydra_policy_file
from sandhost.host.overruling import obey
from sandhost.host.provider import LocalPolicies
from sandhost.model.catalogue import PROMPT_PRE, find_hook
from sandhost.model.decisions import Decision
from sandhost.model.events import Event
from sandhost.policies.policy import CommandSpec, Policy
from sandhost.stops import chat
from sandhost.storage.allowances import Allowances
from sandhost.storage.schema import USER_MIGRATIONS
from sandhost.storage.sqlite import Sqlite
from sandhost.storage.sqlite_file import SqliteFile
from sandhost.storage.storage import EXPIRY_SECONDS, Backend, Storage
from sandhost.storage.tables import UserTables
from sandhost.storage.user_file import UserFile
from sandhost.util.text import unknown

_Path = str | os.PathLike[str]


class Host:
    """Runs policies and asks them for decisions. Open it with `async with`, or from plain code with `with`."""

    def __init__(
        self,
        policies: Iterable[Given] | Given | PolicyFinder | None = None,
        *,
        allow: Iterable[str] = (),
        home: Home | _Path | None = None,
        watch: bool = False,
        network: Network = Network(),  # noqa: B008 (immutable)
        serial: bool = False,
    ) -> None:
        """Runs `policies`, each granted `allow`. Their state ends with the host.

        With no `policies`, runs the user's and the project's, and keeps state and log in the user's store. `home` takes
        the place of `$SANDHOST_HOME`; given policies use its `config.toml` only if it is named. With `watch`, a
        changed file is reloaded. With `serial`, each event waits for all earlier ones of its session.
        """
        self.home = home if isinstance(home, Home) else Home.locate(home)
        self._user_file = UserFile(self.home.database) if policies is None else None
        database = Sqlite(self._user_file or SqliteFile(None, USER_MIGRATIONS))
        self.storage = Storage(Backend(database, is_required=False), UserTables(), has_log=policies is None)
        finder = self._finder(policies, allow, self.home if home else None, network)
        self._provider = LocalPolicies(finder, self.home, self.storage, self._user_file, network, watch)
        self._evaluator = Evaluator(
            self._provider,
            self.storage,
            OrderRules(serial),
            on_disk=network.mocks is None,
            allowances=Allowances(self._user_file) if self._user_file else None,
        )
        self._chores: list[asyncio.Task[None]] = []
        self._open = False
        self._thread: LoopThread | None = None
        # Those of the process and the event loop that opened it.
        self._pid: int | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    def _finder(
        self, policies: object, allow: Iterable[str], named_home: Home | None, network: Network
    ) -> PolicyFinder:
        if policies is None:
            return InstalledFinder(self.home, hydra_policy_file() if network.daemon else None)
        if isinstance(policies, PolicyFinder):
            return policies
        if isinstance(policies, (str, os.PathLike, Script, Transformer)):
            policies = [policies]
        if not isinstance(policies, Iterable):
            raise BadInput(f"a host takes a list of policies, not {type(policies).__name__}")
        return GivenFinder(named_home, policies, allow)

    async def __aenter__(self) -> Self:
        self._check_new()
        self._pid, self._loop, self._open = os.getpid(), asyncio.get_running_loop(), True
        try:
            await self.reload()
        except BaseException:
            await self.close(0)
            raise
        self._chores = [asyncio.create_task(chore()) for chore in (self._provider.keep_watching, self._keep_expiring)]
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

    async def decide(self, event: Event, review: Review | None = None) -> Decision:
        """A failing policy never raises: it is a fault in the decision. An unknown hook raises `BadInput`."""
        self._check_event(event)
        review = review or self._review_of(event)
        if event.hook == PROMPT_PRE.name and self._user_file and (words := chat.words_of(event)):
            judge = partial(self._evaluator.decide, event, review)
            return await obey(words, event, self._user_file, self.home.config, judge)
        return await self._evaluator.decide(event, review)

    def decide_sync(self, event: Event) -> Decision:
        return self._own_thread().run(self.decide(event))

    def submit(self, event: Event, answer: OnDecision) -> None:
        """Like `decide`, with no task or future: `answer` is called once, perhaps before this returns."""
        self._check_event(event)
        self._evaluator.submit(event, answer, self._review_of(event))

    def _review_of(self, event: Event) -> Review | None:
        """For a host that is linked to a server."""
        return None

    async def run_command(self, verb: str, argv: Sequence[str], caller: Event) -> CommandResult:
        """Runs a slash command for the session of `caller`."""
        self._check_event(caller)
        owners = self._provider.verbs.owners
        if verb not in owners:
            return CommandResult(False, unknown("command", verb, owners), [])
        return await self._evaluator.run_command(owners[verb], verb, argv, caller)

    def is_running_task(self, agent: str, session: str) -> bool:
        return self._evaluator.tasks.is_running(agent, session)

    async def log_refusal(self, event: Event, reason: str) -> None:
        """For an adapter that refuses an event because it cannot read it."""
        await self._evaluator.log_refusal(find_hook(event.hook), event, reason)

    async def reload(self) -> None:
        """Loads everything anew, then swaps at once. Calls in flight finish on the old code."""
        if self._open:
            await self._provider.reload()

    def reload_sync(self) -> None:
        self._own_thread().run(self.reload())

    async def refresh(self) -> None:
        """Reloads what has changed on disk, if anything has."""
        if self._open:
            await self._provider.refresh()

    def on_change(self, callback: Callable[[], None]) -> None:
        """Has `callback` called after the policies or their slash commands have changed."""
        self._provider.on_change = callback

    @property
    def policies(self) -> list[Policy]:
        return self._provider.running.loaded.policies

    @property
    def project_policies(self) -> list[Policy]:
        """Those of the projects that sessions have worked in."""
        return self._provider.projects.policies

    @property
    def server_policies(self) -> Sequence[Policy]:
        """In outline, for a host that is linked to a server."""
        return ()

    def hooking(self, hook: str) -> Sequence[Policy]:
        """In any session."""
        return self._provider.everywhere[hook].all.policies

    @property
    def commands(self) -> list[CommandSpec]:
        return self._provider.verbs.specs()

    @property
    def problems(self) -> list[str]:
        """What did not load, as `file:line: message`."""
        return self._provider.running.loaded.problems

    @property
    def store_problem(self) -> str | None:
        return self._user_file.problem if self._user_file else None

    @property
    def config(self) -> Config:
        return self._provider.running.loaded.config

    @property
    def event_bytes(self) -> int:
        """The size of the largest event that any policy takes."""
        return self._provider.running.loaded.event_bytes

    @property
    def message_bytes(self) -> int:
        """The most JSON text that an adapter should read whole. Escapes make it longer than the event it holds."""
        return 2 * self.event_bytes + MIB

    async def _keep_expiring(self) -> None:
        while self._user_file:
            # With no config that loads, it is not known how long the person keeps things.
            if self._provider.running.loaded.has_config:
                with contextlib.suppress(StoreError):
                    await self.storage.backend.expire(has_tenants=False)
                await self._provider.disk.expire()
            await asyncio.sleep(EXPIRY_SECONDS)

    async def close(self, patience: float = 10) -> None:
        """Aborts waiting hooks, gives calls and background requests `patience` seconds, and ends every worker."""
        if not self._open:
            return
        self._open = False
        self._evaluator.abort_all()
        for chore in self._chores:
            chore.cancel()
        try:
            await self._provider.close(patience)
        finally:
            await self._evaluator.close()
            if self._chores:
                await asyncio.wait(self._chores, timeout=patience)
            await self.storage.backend.close()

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

    def _check_event(self, event: Event) -> None:
        if not isinstance(event, Event):
            raise BadInput(f"`decide` takes an `Event`, not {type(event).__name__}")
        if not self._open:
            raise SandhostError("the host is not open")
        if asyncio.get_running_loop() is not self._loop:
            self._check_process()
            if self._thread:
                raise SandhostError("the host was opened with a plain `with`; call `decide_sync`")
            raise SandhostError("the host was opened on another event loop; use it there, or open it with `with`")
