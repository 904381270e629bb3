"""Keeps in touch with one server: whether it is there, its profile, and the records that wait for it."""

import asyncio
import contextlib
import math
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING

import msgspec

from sandhost.adapters.servers.cache import Cache
from sandhost.adapters.servers.link import SECONDS, Refusal, Reply, RequestFailed, ServerLink, Unreachable
from sandhost.adapters.servers.protocol import Profile
from sandhost.adapters.servers.undelivered import Undelivered
from sandhost.config.links import cache_folder
from sandhost.errors import SandhostError
from sandhost.home import Home
from sandhost.util import jsonio
from sandhost.util.logs import log

if TYPE_CHECKING:
    from aiohttp import ClientSession

_POLL_SECONDS = 3
# After a failure that took longer than this, calls do not wait for the server until it has answered a poll.
_SLOW_SECONDS = 1
_DOWNLOAD_SECONDS = 120


class Contact:
    def __init__(self, home: Home, link: ServerLink) -> None:
        self.link = link
        self.folder = cache_folder(home, link.url, link.token)
        self.cache = Cache(self.folder, link.token)
        self.undelivered = Undelivered(self.folder)
        # Why the last poll failed, if it did.
        self.problem: SandhostError | None = None
        self.is_hung = False
        # When the last poll began that the server answered, if only to refuse it.
        self.answered = -math.inf
        self._client: ClientSession | None = None
        self._poll: asyncio.Task[None] | None = None

    @property
    def profile(self) -> Profile | None:
        return self.cache.known.profile

    def open(self) -> "ClientSession":
        """Only silence is limited here, so that a large profile gets through a slow network."""
        import aiohttp

        if self._client is None:
            self._client = aiohttp.ClientSession(
                timeout=aiohttp.ClientTimeout(_DOWNLOAD_SECONDS, connect=SECONDS, sock_read=SECONDS),
                # With a limit, calls could keep the poll waiting, and pass for an outage.
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._client

    async def exchange(self, method: str, path: str, body: bytes = b"", etag: str | None = None) -> Reply:
        try:
            return await self.link.exchange(self.open(), method, path, body, etag)
        except Refusal as refusal:
            if refusal.is_own and refusal.status == 401:
                self.cache.note_token(is_revoked=True)
            raise

    async def poll(self, seconds: float | None = None) -> bool:
        """Joins the poll that is under way, or starts one. False if it is not over within `seconds`."""
        if self._poll is None or self._poll.done():
            self._poll = asyncio.create_task(self._poll_once())
        done, _ = await asyncio.wait([self._poll], timeout=seconds)
        for task in done:
            task.result()
        return bool(done)

    async def _poll_once(self) -> None:
        started = monotonic()
        try:
            await self._fetch_profile()
        except RequestFailed as error:
            self.note(error, started)
        else:
            self.note(None, started)
        if not isinstance(self.problem, Unreachable):
            self.answered = started

    async def _fetch_profile(self) -> None:
        self.cache.refresh()
        try:
            answer, _ = await self.exchange("GET", "/v1/offline", etag=self.profile.digest if self.profile else None)
            if answer is not None:
                self.cache.keep(msgspec.convert(answer, Profile))
        except msgspec.ValidationError as error:
            raise Unreachable(f"{self.link.url} gave no profile: {error}") from None

    def note(self, problem: SandhostError | None, started: float) -> None:
        self.problem = problem
        self.is_hung = isinstance(problem, Unreachable) and monotonic() - started > _SLOW_SECONDS

    async def deliver(self) -> None:
        """A file goes once the server has its record. If that answer is lost, the server skips it the next time."""
        with contextlib.suppress(SandhostError, OSError):
            while self.profile and not self.problem and (batch := self.undelivered.batch()):
                body = jsonio.encode({"decisions": {file.stem: record for file, record in batch.items()}})
                answer, _ = await self.exchange("POST", "/v1/offline/decisions", body)
                if (refused := jsonio.as_object(answer).get("refused")) is None:
                    return
                if refused:
                    log.warning("%s could not read %s of the decisions that waited for it", self.link.url, refused)
                for file in batch:
                    file.unlink(missing_ok=True)

    async def keep_up(self, *after_each_poll: Callable[[], None]) -> None:
        had_problem = False
        while True:
            try:
                await self.poll()
                if self.problem and not had_problem:
                    log.warning("%s", self.problem)
                elif had_problem and not self.problem:
                    log.info("%s is back", self.link.url)
                had_problem = self.problem is not None
                for callback in after_each_poll:
                    callback()
                await self.deliver()
            except Exception:
                # With no more polls, a server that hung once would never be asked again.
                log.exception("internal error")
                self.is_hung = False
            # A server that hangs always has a poll to answer, the moment that it wakes.
            await asyncio.sleep(0 if self.is_hung else _POLL_SECONDS)

    async def close(self) -> None:
        if self._poll:
            self._poll.cancel()
        if self._client:
            await self._client.close()
