"""The shape of `config.toml`."""

from typing import Annotated, Any, Literal

import msgspec

from sandhost.config.tasks import Task

KIB = 1 << 10
MIB = 1 << 20
# `sandhost install` enables these.
DEFAULT_GUARDS = ("shell-guard", "protect-files", "secrets")

_Amount = Annotated[float, msgspec.Meta(gt=0, le=1e7)]
_Count = Annotated[int, msgspec.Meta(ge=1)]
Mode = Literal["enforce", "ask", "audit"]
OnFault = Literal["continue", "block"]


class Limits(msgspec.Struct, frozen=True):
    cpu_ms: _Amount = 250
    cpu_ms_per_mib: Annotated[float, msgspec.Meta(ge=0, le=1e7)] = 100
    memory_mib: _Amount = 16
    worker_memory_mib: _Amount = 256
    wall_ms: _Amount = 10_000
    event_mib: _Amount = 32
    depth: Annotated[int, msgspec.Meta(ge=8, le=256)] = 128
    source_kib: _Amount = 1024
    state_kib: _Amount = 1024
    fetch_body_kib: _Amount = 1024
    host_calls: Annotated[int, msgspec.Meta(ge=0, le=10_000)] = 16
    log_kib: _Amount = 64
    # How many times in a row a policy may send the agent back to work.
    resumes: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 3

    @property
    def event_bytes(self) -> int:
        return int(self.event_mib * MIB)

    def cpu_seconds(self, event_size: int) -> float:
        return (self.cpu_ms + self.cpu_ms_per_mib * event_size / MIB) / 1000

    def answer_bytes(self, event_size: int) -> int:
        """Tied to the event, so that a small event cannot make the host unpack a huge answer."""
        return 4 * MIB + 2 * event_size


class PolicySettings(msgspec.Struct, frozen=True):
    enabled: bool | None = None
    grants: tuple[str, ...] = ()
    # The digest of the code that the grants are for.
    granted_to: str | None = None
    config: dict[str, Any] = {}
    on_fault: OnFault | None = None
    mode: Mode = "enforce"
    limits: Limits = Limits()
    # On a server: developers' machines may keep it, and run it while the server is out of reach.
    offline: bool = False

    def within(self, **ceilings: float) -> "PolicySettings":
        """With each named limit lowered to its ceiling, if it is above that."""
        limits = {key: min(getattr(self.limits, key), ceiling) for key, ceiling in ceilings.items()}
        return msgspec.structs.replace(self, limits=msgspec.structs.replace(self.limits, **limits))


class LogSettings(msgspec.Struct, frozen=True):
    keep_days: _Amount = 30


class UndoSettings(msgspec.Struct, frozen=True):
    keep_days: _Amount = 14
    # All copies together, and those for one call.
    total_mib: _Amount = 4096
    call_mib: _Amount = 512


class HostSettings(msgspec.Struct, frozen=True):
    idle_seconds: _Amount = 900


class Quotas(msgspec.Struct, frozen=True):
    """What one tenant of `sandhost serve` may have."""

    # The URL prefixes within which it may grant `fetch`.
    fetch: tuple[str, ...] = ()
    policies: _Count = 32
    stored_mib: _Amount = 1024
    log_mib: _Amount = 1024
    queue: _Count = 1024
    cpu_cores: _Amount | None = None
    memory_mib: _Amount | None = None
    sessions: _Count | None = None
    requests_per_second: _Amount | None = None


class Layer(msgspec.Struct, frozen=True):
    """The settings of one place, checked, and with only the keys that are written there."""

    policies: dict[str, dict[str, Any]] = {}
    tasks: dict[str, Task] = {}
    limits: dict[str, Any] = {}
    # The place, as a person reads it.
    source: str = "config.toml"


class Config(msgspec.Struct, frozen=True):
    limits: Limits = Limits()
    log: LogSettings = LogSettings()
    host: HostSettings = HostSettings()
    undo: UndoSettings = UndoSettings()
    policies: dict[str, PolicySettings] = {}
    tasks: dict[str, Task] = {}
    quotas: Quotas = Quotas()
    tenants: dict[str, Quotas] = {}
    # By folder, as it is written.
    projects: dict[str, Layer] = {}
    # Not a key of the file: what its top level says, with no defaults.
    written: Layer = Layer()

    def settings(self, policy: str) -> PolicySettings:
        return self.policies.get(policy) or PolicySettings(limits=self.limits)
