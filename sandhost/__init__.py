"""Runs hook scripts for AI coding agents in a jail. docs/python.md describes this API."""

from importlib import import_module

TYPE_CHECKING = False  # importing `typing` for this would slow every short-lived process

if TYPE_CHECKING:
    from sandhost.adapters.hydra.main import run_transformer
    from sandhost.config.definitions import Script, define_transformer
    from sandhost.errors import SandhostError
    from sandhost.host.host import Host
    from sandhost.model.decisions import Decision, Fault, Message
    from sandhost.model.events import Event
    from sandhost.policies.trusted import Context

__version__ = "0.1.0"
__all__ = [
    "Context",
    "Decision",
    "Event",
    "Fault",
    "Host",
    "Message",
    "SandhostError",
    "Script",
    "define_transformer",
    "run_transformer",
]

_MODULES = {
    "Context": "policies.trusted",
    "Decision": "model.decisions",
    "Event": "model.events",
    "Fault": "model.decisions",
    "Host": "host.host",
    "Message": "model.decisions",
    "SandhostError": "errors",
    "Script": "config.definitions",
    "define_transformer": "config.definitions",
    "run_transformer": "adapters.hydra.main",
}


def __getattr__(name: str) -> object:
    # Lazy, because workers import this package too and must not carry the host.
    if name not in _MODULES:
        raise AttributeError(f"module 'sandhost' has no attribute {name!r}")
    return getattr(import_module(f"sandhost.{_MODULES[name]}"), name)
