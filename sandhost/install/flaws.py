"""What is wrong with sandhost's own entries in a settings file, judged without running them."""

from collections.abc import Iterator
from pathlib import Path

from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.install.hook_files import Handler, Installation
from sandhost.install.hooklines import Relay, waits
from sandhost.install.validity import why_dropped
from sandhost.relay.client import MANAGED

# Releases have added these since the first. They judge nothing, so an older installation still guards without them.
LATER_EVENTS = ("ConfigChange", "Interrupt", "Notification", "notification")

_MATCH_ALL = (None, "", "*", ".*")
# Each makes the agent skip the hook at times, or not wait for it, or run something else.
_NARROWING = ("if", "async", "asyncRewake", "once", "args")
_TIMEOUTS = ("timeout", "timeoutSec")


def why_unread(place: Installation) -> str | None:
    """Why the agent takes no hook at all from this file."""
    if place.site.entry is None:
        return None
    try:
        document = place.read(place.site.syntax)
    except BadInput as error:
        return str(error)
    # An administrator's file holds much else, which the agent reads by other rules.
    if place.scope == MANAGED:
        document = {"hooks": document.get("hooks", {})}
    problem = why_dropped(place.agent, document)
    return problem and f"{place.path}: {problem}"


def flaws(place: Installation) -> Iterator[tuple[str, str]]:
    """Each event whose hook is missing or weakened, and words that complete "the hook ..."."""
    commands, handlers = place.commands(), place.handlers()
    for event in place.events:
        found = [_flaw(place, handler) for handler in handlers if handler.event == event]
        if event not in commands:
            yield event, "is missing"
        elif found and all(found):
            yield event, str(found[0])


def is_as_written(place: Installation, event: str, command: str, home: Home) -> bool:
    """Whether this copy of sandhost could have written the command, for this home."""
    named, own = Relay.named_in(command), Relay.of(home)
    # An environment has several names for its Python.
    is_own = not named or (
        (named.script, Path(named.python).parent) == (own.script, Path(own.python).parent) and named.uses(home)
    )
    return is_own and command == place.command_for(event, named, waits(command))


def _flaw(place: Installation, handler: Handler) -> str | None:
    if (matcher := handler.entry.get("matcher")) not in _MATCH_ALL:
        return f'runs only for "{matcher}"'
    if key := next(filter(handler.fields.get, _NARROWING), None):
        return f'is weakened by "{key}"'
    assert place.site.entry
    entry = place.site.entry(handler.command, place.events[handler.event])
    if ("hooks" in entry) != (handler.entry is not handler.fields):
        return "is not in the form that the agent reads"
    for key, wanted in entry.get("hooks", [entry])[0].items():
        value = handler.fields.get(key)
        if key in _TIMEOUTS:
            # No agent's default is long enough for tasks.
            if (value is not None or waits(handler.command)) and not (
                isinstance(value, int | float) and value >= wanted
            ):
                return f'has a "{key}" below {wanted}, and the agent goes on without an answer that comes later'
        elif key != "name" and value != wanted:
            return f'has lost its "{key}"'
    return None
