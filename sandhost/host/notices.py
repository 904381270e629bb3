"""What the person is told about the host itself: a store that fails or has been mended, and guards that are gone."""

from sandhost.config.schema import DEFAULT_GUARDS
from sandhost.engine.sessions import Session
from sandhost.model.catalogue import TOOL_PERMISSION
from sandhost.model.events import Event
from sandhost.policies.loader import Loaded
from sandhost.storage.user_file import UserFile
from sandhost.storage.versions import LastGood, Version
from sandhost.util.logs import log


class HostNotices:
    def __init__(self, file: UserFile, last_good: LastGood, roster_name: str) -> None:
        self._file = file
        self._last_good = last_good
        # The guards that the person knows of are stored, so that a loss is noticed even while no host is running.
        self._key = f"guards {roster_name}"
        self._acknowledged: list[str] | None = None
        self._active: list[str] = []
        self._lost: str | None = None

    def update(self, loaded: Loaded) -> None:
        active = [each.name for each in loaded.policies if TOOL_PERMISSION.name in each.hooks and not each.audited]
        if self._acknowledged is None:
            stored = self._last_good.get(self._key)
            self._acknowledged = stored.source.splitlines() if stored else []
        elif active == self._active:
            return
        self._active = active
        lost = [name for name in self._acknowledged if name not in active]
        # `sandhost disable` leaves `enabled = false`. A default guard with no such line has lost its table.
        forgotten = [name for name in lost if name in DEFAULT_GUARDS and loaded.config.settings(name).enabled is None]
        if lost and not active:
            self._lost = f"no guard is active any more, so every tool call passes. Until now: {', '.join(lost)}"
        else:
            self._lost = f"config.toml no longer enables {', '.join(forgotten)}" if forgotten else None
        if self._lost:
            self._lost += f". To be guarded again, run: sandhost enable {' '.join(forgotten or DEFAULT_GUARDS)}"
        else:
            self._acknowledge()

    def _acknowledge(self) -> None:
        """The person knows what is active, so the next host need not say it again."""
        if self._acknowledged not in (None, self._active):
            self._acknowledged = self._active
            self._last_good.save(self._key, Version("\n".join(filter(str.isprintable, self._active)), {}, {}))

    def news(self, session: Session, event: Event) -> list[str]:
        file = self._file
        if not (self._lost or file.problem or file.notices):
            return []
        news = list(filter(session.is_news, [*file.notices, *filter(None, [self._lost])]))
        if file.problem and session.is_news(file):
            news.append(
                f"{file.problem}. The policies still judge each call, but their state and the log are only in memory"
                " for now; `sandhost doctor` gives the way out"
            )
        if not event.dry_run:
            while file.notices:
                log.warning("%s", file.notices.pop())
            self._acknowledge()
        return news
