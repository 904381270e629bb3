"""The proxy as a pipe. `cat` is the agent here, so whatever the editor sends also comes back as the agent's."""

import json
import signal
import subprocess
import sys

import psutil
import pytest

from tests.acp import conftest
from tests.agents.test_resident import has_ended
from tests.support.events import eventually
from tests.support.home import SANDHOST, sandhost


def frame(**members):
    return json.dumps({"jsonrpc": "2.0", **members}) + "\n"


def test_what_no_policy_hooks_passes_byte_for_byte(home):
    home.policy("p", {"message:thought": "return { transform = event }"}, ["transform"])
    update = (
        '{"method":"session/update", "params":{"sessionId":"s","update":{"sessionUpdate":"%s","_meta":{"n":1.50}}}}\r\n'
    )
    lines = [
        '{ "id" : 1, "method":"_vendor/x", "params":{"\\u00e9":"\\ud83d", "big":1e2}}\n',
        '{"id":1,"result":null}\n',
        *(update % kind for kind in ("agent_thought_chunk", "agent_message_chunk", "novel")),
    ]
    assert sandhost("acp", "--", "cat", stdin="".join(lines)).stdout == "".join(lines)


def test_bad_lines_are_logged_and_never_passed_on(home):
    home.configure(limits={"event_mib": 0.1})
    bulk = "x" * 3_000_000
    lines = [
        "not json\n",
        "\n",
        '[{"id":1,"method":"terminal/create"}]\n',
        '{"id":2,"method":"session/prompt","params":NaN}\n',
        frame(id=3, method="x", params={"id": 9, "text": bulk}),
        frame(method="x", params={"id": 9, "text": bulk}, id="4"),
        frame(id=5, result={"text": bulk}),
        frame(method="fine"),
    ]
    done = sandhost("acp", "--", "cat", stdin="".join(lines))
    *errors, last = map(json.loads, done.stdout.splitlines())
    assert [(error["id"], error["error"]["code"]) for error in errors] == [
        (2, -32600),
        (3, -32600),
        ("4", -32600),
        (5, -32600),
    ]
    assert (last["method"], done.stderr.count("was dropped"), done.returncode) == ("fine", 6, 0)


def test_stderr_and_the_exit_status_pass_through():
    with subprocess.Popen(
        [*SANDHOST, "acp", "--", "sh", "-c", "echo '{}'; echo oops >&2; exit 7"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as proxy:
        assert (proxy.wait(), proxy.stdout.read(), proxy.stderr.read()) == (7, b"{}\n", b"oops\n")
    missing = sandhost("acp", "--", "no-such-agent")
    assert (missing.returncode, "no-such-agent: No such file" in missing.stderr) == (1, True)


@pytest.mark.parametrize("end", ["input closes", "output closes", "SIGTERM", "agent dies"])
def test_nothing_is_left_running(home, end):
    home.policy("p", "")
    stubborn = "sleep 600 & echo '{}'; exec sleep 600"
    with subprocess.Popen(
        [*SANDHOST, "acp", "--", "sh", "-c", stubborn], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as proxy:
        proxy.stdout.readline()
        family = psutil.Process(proxy.pid).children(recursive=True)
        agent = next(child for child in psutil.Process(proxy.pid).children() if "-S" not in child.cmdline())
        ends = {"input closes": proxy.stdin.close, "output closes": proxy.stdout.close, "SIGTERM": proxy.terminate}
        ends.get(end, agent.kill)()
        assert proxy.wait() == 128 + (signal.SIGKILL if end == "agent dies" else signal.SIGTERM)
    assert (len(family), all(map(has_ended, family))) == (4, True)


async def test_a_session_goes_idle(home, start_editor, monkeypatch):
    hurried = "import sandhost.adapters.acp.session as s; s.IDLE_SECONDS = 0.05; import sandhost.__main__"
    monkeypatch.setattr(conftest, "SANDHOST", [sys.executable, "-c", hurried])
    home.policy("p", {"session:idle": 'ctx.notify("info", "quiet")'})
    editor = await start_editor()
    await editor.say(session := await editor.session(), "hi")
    await eventually(lambda: "quiet" in editor.shown(session))
