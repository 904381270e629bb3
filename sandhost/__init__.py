"""Runs hook scripts for AI coding agents in a jail."""

from importlib import import_module

TYPE_CHECKING = False  # importing `typing` for this would slow every short-lived process

if TYPE_CHECKING:
    from sandhost.decisions import Decision, Fault, Message
    from sandhost.engine.host import Host
    from sandhost.errors import SandhostError
    from sandhost.events import Event

__version__ = "0.1.0"
__all__ = ["Decision", "Event", "Fault", "Host", "Message", "SandhostError"]

_MODULES = {
    "Decision": "decisions",
    "Event": "events",
    "Fault": "decisions",
    "Host": "engine.host",
    "Message": "decisions",
    "SandhostError": "errors",
}


def __getattr__(name: str) -> object:
    # Lazy, because workers import this package too and must not carry the host.
    if name not in _MODULES:
        raise AttributeError(f"module 'sandhost' has no attribute {name!r}")
    return getattr(import_module(f"sandhost.{_MODULES[name]}"), name)
