"""Every error that sandhost raises on purpose. Each message is fit to show to a person, with secrets masked.

SandhostError
├── BadInput      an event, permission or file that cannot be read
├── StoreError    the database cannot be read or written
│   ├── StoreBusy     another program holds its lock
│   └── NewerStore    a later sandhost wrote it
├── CallFailed    a script's call to the host did not work, which the script may catch
│   └── DaemonError   the hydra daemon refused a call, or is not there
├── OverQuota     a tenant has more under way, or stored, than it may
└── PolicyFault   a policy failed; the engine turns this into a verdict
    └── ConfigFault   its `config` does not fit the settings that it declares
"""

from typing import Literal

FaultKind = Literal["error", "cpu", "memory", "deadline", "size", "permission", "crash", "load"]

# What a server's clients are told of any `StoreError`, whose own text may name the database's address.
NO_DATABASE = "the server cannot reach its database"


def without_secrets(text: str) -> str:
    """For a message. A word in a password's place stays, as messages show how to write such things."""
    try:
        # Not at the top, as the relay starts for every hook, and `doctor` must work with a package missing.
        from sandhost.detection import LIKELY, mask_secrets
    except ImportError:
        return text
    return mask_secrets(text, LIKELY)


class SandhostError(Exception):
    def __str__(self) -> str:
        return without_secrets(super().__str__())


class BadInput(SandhostError):
    pass


class StoreError(SandhostError):
    pass


class StoreBusy(StoreError):
    pass


class NewerStore(StoreError):
    pass


class CallFailed(SandhostError):
    pass


class DaemonError(CallFailed):
    pass


class OverQuota(SandhostError):
    def __init__(self, quota: str, retry_after: float = 1) -> None:
        super().__init__(f"this tenant is past its quota of {quota}")
        self.quota = quota
        self.retry_after = retry_after


class PolicyFault(SandhostError):
    def __init__(self, kind: FaultKind, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.kind: FaultKind = kind
        self.line = line

    @property
    def message(self) -> str:
        return str(self)

    def at(self, file: str) -> str:
        return f"{file}:{self.line}: {self.message}" if self.line else f"{file}: {self.message}"


class ConfigFault(PolicyFault):
    def at(self, file: str) -> str:
        """The mistake is not in the policy's file, and the message says where it is."""
        return self.message
