import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from sandhost.relay import client as relay
from tests.agents.calls import SHELL_CALLS, hook, is_denial, recorded, relay_command, send
from tests.support.home import ROOT, sandhost

COUNT = 'ctx.state.n = (ctx.state.n or 0) + 1 return { block = true, reason = ctx.state.n .. " so far" }'
CALL = "gemini/BeforeTool-run_shell_command"


def count(answer):
    return int(answer["reason"].split()[0])


def host():
    return psutil.Process(json.loads(sandhost("status", "--json").stdout)["pid"] or -1)


def has_ended(process, seconds=30):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if process.status() == "zombie":
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.01)
    return False


def test_twenty_first_calls_start_one_host(home):
    home.policy("p", COUNT)
    with ThreadPoolExecutor(20) as pool:
        assert sorted(pool.map(lambda _: count(hook(home, CALL)), range(20))) == list(range(1, 21))
    assert (home.root / "host.log").read_text().count("is running as") == 1


def test_a_killed_host_loses_no_state_and_no_refusal_from_the_log(home):
    home.policy("p", COUNT)
    for number in (1, 2, 3):
        assert count(hook(home, CALL)) == number
        family = [host(), *host().children(recursive=True)]
        family[0].kill()
        assert all(map(has_ended, family))
    assert len(sandhost("log", "--json").stdout.splitlines()) == 3


def test_the_host_holds_nothing_of_the_agents(home, tmp_path):
    read_end, write_end = os.pipe()
    environment = os.environ | {"ANTHROPIC_API_KEY": "agent-key"}
    send(relay_command(home, "gemini"), recorded(CALL), env=environment, pass_fds=[write_end], cwd=tmp_path)
    os.close(write_end)
    assert os.read(read_end, 1) == b""
    os.close(read_end)
    process = host()
    assert "agent-key" not in process.environ().values()
    assert process.cwd() == str(home.root / "run")
    assert os.getsid(process.pid) == process.pid
    created = [home.root / "host.log", home.root / "run", *(home.root / "run").iterdir()]
    assert {path.stat().st_mode & 0o077 for path in created} == {0}


def test_the_relay_imports_only_built_in_modules(home):
    hook(home, CALL)
    python, *arguments = relay_command(home, "gemini")

    def imported(*arguments):
        done = subprocess.run([python, "-X", "importtime", *arguments], input="{}", capture_output=True, text=True)
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    assert imported(*arguments) - imported("-I", "-S", "-c", "pass") == {"_socket"}


def test_it_exits_when_idle_or_when_its_folder_is_deleted(home):
    home.policy("p", COUNT)
    hook(home, CALL)
    first = host()
    home.configure(host={"idle_seconds": 0.2})
    assert has_ended(first)
    assert json.loads(sandhost("status", "--json").stdout) == {"running": False, "pid": None}
    home.configure(host={})
    assert count(hook(home, CALL)) == 2
    second = host()
    shutil.rmtree(home.root, ignore_errors=True)  # the host may remove some of its files first
    assert has_ended(second)


def test_it_is_replaced_after_an_upgrade(home, tmp_path):
    home.policy("p", COUNT)
    hook(home, CALL)
    for folder in ("sandhost", "stdlib_lua", "scripts"):
        shutil.copytree(ROOT / folder, tmp_path / "other" / folder)
    command = [
        word.replace(str(ROOT / "sandhost"), str(tmp_path / "other/sandhost")) for word in relay_command(home, "gemini")
    ]
    version_file = tmp_path / "other/sandhost/__init__.py"
    for number in (2, 3):
        old = host()
        version_file.write_text(f"{version_file.read_text()}\n__version__ = '{number}.0'")
        assert count(send(command, recorded(CALL))) == number
        assert has_ended(old)
        assert json.loads(sandhost("status", "--json").stdout)["version"] == f"{number}.0"


def test_reload_sighup_and_stop(home):
    home.policy("p", COUNT, setup='print("set up")')
    assert "not running" in sandhost("reload").stdout
    hook(home, CALL)
    process = host()
    assert sandhost("reload").returncode == 0
    process.send_signal(signal.SIGHUP)
    home.write("p", "return {")
    broken = sandhost("reload")
    assert (broken.returncode, "p.lua:1:" in broken.stderr) == (1, True)
    answer = hook(home, CALL)
    assert (count(answer), "last good version" in answer["systemMessage"], host()) == (2, True, process)
    assert str(process.pid) in sandhost("stop").stdout
    assert has_ended(process)


def test_a_hung_host_is_a_refusal_and_stop_ends_it(home):
    hook(home, CALL)
    process = host()
    process.suspend()
    impatient = (
        f"import runpy, sys; m = runpy.run_path({relay.__file__!r}); m['relay'].__globals__.update(DEADLINE_SECONDS=1)"
    )
    for agent in ("claude", "cline"):
        command = [
            sys.executable,
            "-I",
            "-S",
            "-c",
            f"{impatient}; m['relay'](*sys.argv[1:])",
            *relay_command(home, agent)[4:],
        ]
        answer = send(command, recorded(SHELL_CALLS[agent]))
        assert is_denial(answer, agent)
        assert "did not answer within 1 s" in str(answer)
        assert "sandhost stop" in str(answer)
    sandhost("stop")
    assert has_ended(process)
    assert hook(home, CALL) == {}


@pytest.mark.parametrize(("obstacle", "cause"), [("run", "File exists"), ("host.log/", "Is a directory")])
def test_a_host_that_cannot_start_is_a_refusal_in_each_dialect(home, obstacle, cause):
    path = home.root / obstacle
    path.mkdir() if obstacle.endswith("/") else path.touch()
    for agent, name in SHELL_CALLS.items() if obstacle == "run" else [("claude", SHELL_CALLS["claude"])]:
        answer = hook(home, name)
        assert is_denial(answer, agent)
        assert cause in str(answer)
    assert hook(home, "claude-code/UserPromptSubmit")["decision"] == "block"
    assert hook(home, "claude-code/Stop").keys() == {"systemMessage"}
    assert is_denial(hook(home, SHELL_CALLS["cursor"], agent="claude"), "cursor")


def test_check_explains_and_keeps_nothing(home):
    body = 'if event.tool.command:find("^rm") then ' + COUNT + " end"
    home.policy("p", body)
    home.policy("trial", 'return { ask = true, reason = "hm" }', mode="audit")
    for arguments in (["rm -rf x"], ["rm", "-rf", "x"]):
        refused = sandhost("check", *arguments)
        assert (refused.returncode, refused.stdout.split()[:4]) == (1, ["block", "p:", "1", "so"])
    assert json.loads(sandhost("check", "rm -rf x", "--json").stdout)["verdict"] == "block"
    passed = sandhost("check", "ls")
    assert (passed.returncode, "trial would ask: hm" in passed.stdout) == (0, True)
    sandhost("stop")
    assert sandhost("log", "--json").stdout == ""
