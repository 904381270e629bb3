import contextlib
import logging
import os

import psutil
import pytest
from hypothesis import HealthCheck, settings

from sandhost import Host
from sandhost.home import Home
from sandhost.relay import control
from tests.support.home import UserHome
from tests.support.web import Web

_REDIRECTING = (
    "HYDRA_ACP_",
    "XDG_",
    "SANDHOST_",
    "CLAUDE_",
    "CODEX_",
    "GEMINI_",
    "COPILOT_",
    "QWEN_",
    "PI_",
    "OPENCODE_",
)

# Or each of the thousands of processes that the tests start would compile sandhost again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, caplog):
    """Every test gets its own HOME, so none can touch the real one."""
    for name in list(os.environ):
        if name.startswith(_REDIRECTING) and name not in ("HYDRA_ACP_BIN", "SANDHOST_TEST_AGENTS"):
            monkeypatch.delenv(name)
    home = UserHome(tmp_path)
    monkeypatch.setenv("HOME", str(home.user))
    monkeypatch.setenv("SANDHOST_HOME", str(home.root))
    caplog.set_level(logging.INFO, "sandhost")
    yield home
    control.stop(Home.locate(home.root))


@pytest.fixture
async def open_host(caplog):
    """Opens hosts, and checks at the end that they leave no process behind."""
    before = set(psutil.Process().children(recursive=True))
    async with contextlib.AsyncExitStack() as hosts:

        async def open_host(*arguments, **options):
            return await hosts.enter_async_context(Host(*arguments, **options))

        yield open_host
    assert set(psutil.Process().children(recursive=True)) <= before
    assert not [record for record in caplog.get_records("call") if record.exc_info]


@pytest.fixture
async def web():
    async with Web() as server:
        yield server


@pytest.fixture
async def other_web():
    async with Web() as server:
        yield server


def pytest_terminal_summary(terminalreporter):
    reasons = {report.longrepr[2] for report in terminalreporter.stats.get("skipped", ())}
    for reason in sorted(reason for reason in reasons if "is not installed" in reason):
        terminalreporter.write_line(reason, yellow=True)
