"""When the host does not answer: start one, and failing that refuse in the agent's dialect. Standard library only."""

import contextlib
import fcntl
import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from sandhost.adapters.agents.dialect import refusal
from sandhost.adapters.agents.dialects import identify

STARTUP_LOG = "startup.log"

_ATTEMPTS = 4
# All that the host takes from an agent's environment, which holds API keys.
_KEPT_VARIABLES = ("HOME", "LANG", "LC_ALL", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR", "PYTHONUSERBASE")


def _start_host(settings: str, data: str, address: str) -> None:
    """Binds the socket here and hands it over, so that every caller can connect at once and wait in its queue."""
    run = Path(data, "run")
    run.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    run.mkdir(mode=0o700, exist_ok=True)
    run.chmod(0o700)
    os.chdir(run)
    os.umask(0o077)
    with open("start.lock", "wb") as lock, socket.socket(socket.AF_UNIX) as listener:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(address) == 0:
                return  # another caller was first
        Path(address).unlink(missing_ok=True)
        listener.bind(address)
        listener.listen(1024)
        environment = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
        with open(STARTUP_LOG, "wb") as log:
            subprocess.Popen(
                [sys.executable, "-P", "-m", "sandhost.resident", settings, data],
                stdin=listener.fileno(),
                stdout=log,
                stderr=log,
                env=environment | {"PYTHONPATH": str(Path(__file__).parents[2])},
                start_new_session=True,
            )


def exchange_starting_host(settings: str, data: str, address: str, exchange: Callable[[], bytes]) -> bytes:
    """A host also hangs up when it is idle or has been upgraded, so a few tries are normal."""
    for _ in range(_ATTEMPTS):
        _start_host(settings, data, address)
        try:
            return exchange()
        except OSError as error:
            problem = str(error)
    with contextlib.suppress(OSError, IndexError):
        problem = Path(data, "run", STARTUP_LOG).read_text(errors="replace").splitlines()[-1]
    raise ConnectionError(problem)


def refuse(agent: str, event: str, scope: str, payload: bytes, cause: str) -> bytes:
    try:
        fields = json.loads(payload)
    except (ValueError, RecursionError):
        fields = None
    uninstall = f"sandhost uninstall {agent}" + f" --{scope}" * (not scope.startswith("user"))
    reason = (
        f"sandhost could not judge this, because its host failed: {cause[:300]}. The user can run `sandhost stop`, then"
        f" `sandhost doctor`; or `{uninstall}` to go on without it."
    )
    return json.dumps(refusal(*identify(agent, event, fields, payload), reason, fields)).encode() + b"\n"
