import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

OPTIONS = [
    {"optionId": "yes-once", "name": "Allow", "kind": "allow_once"},
    {"optionId": "yes-always", "name": "Always allow", "kind": "allow_always"},
    {"optionId": "no-once", "name": "Reject", "kind": "reject_once"},
]
POLICIES = Path(__file__).parent / "policies"


def permission_request(command: str) -> dict:
    call = {"toolCallId": "call-1", "title": "Run a command", "kind": "execute", "rawInput": {"command": command}}
    return {"sessionId": "agent-session", "toolCall": call, "options": OPTIONS}


def percentile(samples: Sequence[float], share: float) -> float:
    return sorted(samples)[min(len(samples) - 1, int(len(samples) * share))]


def family_memory(pid: int) -> int:
    """The proportional set size of a process and its descendants, so shared pages count once."""
    root = psutil.Process(pid)
    return sum(process.memory_full_info().pss for process in (root, *root.children(recursive=True)))


@contextlib.contextmanager
def scratch_home(*policies: str) -> Iterator[dict[str, str]]:
    """An environment with a new HOME, in which these policies are active."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder, "sandhost")
        (home / "policies").mkdir(parents=True)
        for name in policies:
            (home / "policies" / f"{name}.lua").write_bytes((POLICIES / f"{name}.lua").read_bytes())
        yield {"PATH": os.environ["PATH"], "HOME": folder, "SANDHOST_HOME": str(home)}
