"""`ctx.run`, with real programs."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from sandhost import Event, Script, define_transformer
from sandhost.config.parse import parse_config
from sandhost.errors import BadInput
from tests.support.events import eventually, kinds
from tests.support.home import SANDHOST, lua_policy, sandhost

# The prompt is the call's arguments, as JSON. The result comes back as the reply.
RUNNER = """local given = json.decode(event.text)
if given[1] then return { handled = true, reply = json.encode(ctx.run(given[1], given[2])) } end"""
STARLARK_RUNNER = """load("sandhost/json", "json")
def on_prompt(event, ctx):
    task, options = json.decode(event["text"])
    return {"handled": True, "reply": json.encode(ctx.run(task, **options))}
policy = {"permissions": ["emit", "run:*"], "hooks": {"prompt:pre": on_prompt}}"""
# It leaves a process that ignores SIGTERM, in a session of its own and with no parent, and writes down its id.
ESCAPE = f"""({sys.executable} -S -c "
import os, signal, time
os.setsid(); signal.signal(15, signal.SIG_IGN); open('escaped', 'w').write(str(os.getpid())); time.sleep(99)" &)
until [ -s escaped ]; do sleep 0.01; done"""
GATED = "touch started; until [ -e go ]; do sleep 0.01; done; echo through"


def sh(script, **more):
    return {"command": ["sh", "-c", script], **more}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project/sub").mkdir(parents=True)
    return tmp_path / "project"


@pytest.fixture
def install(home):
    def install(settings=None, **tasks):
        home.configure(tasks=tasks)
        grants = ["emit", "run:undefined", *(f"run:{name}" for name in tasks)]
        top = 'local json = require "sandhost.json"'
        home.policy("runner", {"prompt:pre": RUNNER}, ["emit", "run:*"], top, grants=grants, **settings or {})

    return install


@pytest.fixture
def asking(project):
    def asking(*call, session="s", **fields):
        payload = {"prompt": [{"type": "text", "text": json.dumps(call)}]}
        return Event("prompt:pre", payload, session, project / "sub", project=project, **fields)

    return asking


async def result(host, event):
    decision = await host.decide(event)
    assert decision.faults == []
    return json.loads(decision.reply[0]["text"])


async def escaped(project):
    file = project / "escaped"
    return psutil.Process(int(await eventually(lambda: file.exists() and file.read_text())))


def is_gone(project):
    return not psutil.pid_exists(int((project / "escaped").read_text()))


async def test_each_language_gets_the_same(home, open_host, install, asking, project):
    async def in_python(event, ctx):
        task, options = json.loads(event["text"])
        return {"handled": True, "reply": json.dumps(await ctx.run(task, **options))}

    install(show={"command": ["sh", "-c", 'pwd; echo "$@"; cat >&2; exit 3', "sh", "{files}"]})
    starlark = Script("p.star", STARLARK_RUNNER, grants=["emit", "run:show"])
    for policy in ("runner", starlark, define_transformer({"prompt:pre": in_python})):
        host = await open_host([policy], home=home.root)
        assert await result(host, asking("show", {"files": ["a b"], "stdin": "é"})) == {
            "ok": False,
            "code": 3,
            "output": f"{project}\n{project}/a b\né",
        }


async def test_a_task_gets_only_the_listed_variables(open_host, install, asking, project, monkeypatch):
    (project / "sub/own-env").symlink_to("/usr/bin/env")
    install(env={"command": ["own-env"], "env": ["LISTED", "UNSET"]})
    monkeypatch.setenv("UNSET", "the host's")
    host = await open_host()
    environment = {"PATH": f"{project}/sub", "LISTED": "yes", "TOKEN": "no"}
    assert (await result(host, asking("env", environment=environment)))["output"] == f"PATH={project}/sub\nLISTED=yes\n"
    assert (await result(host, asking("env")))["error"] == '"own-env" was not found in the agent\'s PATH'


async def test_new_files_are_as_open_as_the_project(open_host, install, asking, project):
    install(umask=sh("umask"))
    host = await open_host()
    for mode, umask in [(0o755, "0022\n"), (0o700, "0077\n"), (0o777, "0002\n")]:
        project.chmod(mode)
        assert (await result(host, asking("umask")))["output"] == umask


async def test_files_stay_files_of_the_project(open_host, install, asking, project, tmp_path):
    each = {"command": ["printf", "%s\\n", "{files}"]}
    install(each=each, python=each | {"files": ["*.py", "!sub"]}, whole=sh("echo ran", files=["*.py"]))
    for name, target in {"out": tmp_path, "dangling": tmp_path / "none", "in": project / "sub"}.items():
        (project / name).symlink_to(target)
    (project / "a.py").touch()
    host = await open_host()

    async def given(task, **options):
        got = await result(host, asking(task, options))
        return (
            "skipped"
            if got.get("skipped")
            else got.get("error") or got["output"].replace(f"{project}/", "./").split("\n")[:-1]
        )

    names = ["--help", "-rf", "@list", "$(touch x)", "; id", "*", "{files}", "~", "é"]
    assert await given("each", files=names) == [f"./{name}" for name in names]
    assert await given("each", files=["in/a", "sub/a", f"{project}/sub/../b"]) == ["./sub/a", "./b"]
    for path in ("..", "../project2/a", "/etc/passwd", "out/a", "dangling", "in/../../a"):
        assert "outside the project" in await given("each", files=["a.py", path]), path
    for path in ("", "a\0b", "a" * 5000):
        assert "is not a path" in await given("each", files=[path])
    assert await given("python", files=["a.py", "a.md", "sub/b.py"]) == ["./a.py"]
    assert await given("python", changed=["a.py", "gone.py", "out/a.py"]) == ["./a.py"]
    assert await given("whole", changed=["gone.py"]) == await given("whole") == ["ran"]
    for task, options in [
        ("python", {"files": ["a.md"]}),
        ("python", {"changed": ["gone.py"]}),
        ("whole", {"changed": []}),
    ]:
        assert await given(task, **options) == "skipped"
    for options in ({"args": ["-x"]}, {"files": "a"}, {"files": [1]}, {"stdin": 1}, {"files": ["a"] * 5000}):
        assert kinds(await host.decide(asking("each", options))) == ["error"]


async def test_a_task_that_misbehaves_gets_a_clear_result(open_host, install, asking, project):
    (project / "plain").write_text("no program")
    install(
        plain={"command": ["./plain"]},
        hangs=sh("echo so far; sleep 99", seconds=0.2),
        floods={"command": ["yes"], "seconds": 0.2},
        long=sh("echo first; seq 300000; echo last"),
        binary={"command": ["printf", r"\033[31mred\033[0m \377\000\007é"]},
        crashes=sh("kill -SEGV $$"),
        deaf={"command": ["true"]},
        echoes={"command": ["wc", "-c"]},
        kills=sh("echo $$ > escaped; sleep 0.1; kill -9 $PPID; exec sleep 99"),
    )
    host = await open_host()

    def run(task, **options):
        return result(host, asking(task, options))

    assert "add [tasks.undefined]" in (await run("undefined"))["error"]
    assert await run("plain") == {
        "ok": False,
        "output": "",
        "error": '"./plain" could not be started (Permission denied)',
    }
    assert await run("hangs") == {
        "ok": False,
        "output": "so far\n",
        "timedOut": True,
        "error": "it timed out after 0.2 s",
    }
    flood, long = await run("floods"), await run("long")
    assert (flood["timedOut"], flood["truncated"], len(flood["output"]) < 66_000) == (True, True, True)
    assert (long["ok"], long["output"][:6], long["output"][-5:]) == (True, "first\n", "last\n")
    assert "MiB left out" in long["output"]
    assert (await run("binary"))["output"] == "red \ufffd\ufffd\ufffdé"
    crash = await run("crashes")
    assert (crash["code"], "signal 11" in crash["error"]) == (139, True)
    assert (await run("deaf", stdin="x" * 500_000))["ok"]
    assert (await run("echoes", stdin="x" * 500_000))["output"].strip() == "500000"
    assert "was killed" in (await run("kills"))["error"]
    await eventually(
        lambda: is_gone(project) or (psutil.Process(int((project / "escaped").read_text())).status() == "zombie")
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the reaper")
@pytest.mark.parametrize("end", ["exit", "session:cancel", "session:close", "caller", "host"])
async def test_no_process_is_left(open_host, install, asking, project, end):
    install(forks=sh(ESCAPE + "\nsleep 99" * (end != "exit")))
    host = await open_host()
    running = asyncio.create_task(result(host, asking("forks")))
    if end == "exit":
        assert (await running)["ok"]
    elif end == "caller":
        await escaped(project)
        running.cancel()
        await eventually(lambda: is_gone(project))
    else:
        await escaped(project)
        queued = asyncio.create_task(result(host, asking("forks")))
        await asyncio.sleep(0)
        await (host.close() if end == "host" else host.decide(Event(end, {}, "s")))
        assert [(await each)["cancelled"] for each in (running, queued)] == [True, True]
    assert is_gone(project)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the reaper")
async def test_a_killed_host_leaves_no_task(install, project):
    install(forks=sh(ESCAPE + "\nsleep 99"))
    event = {"hook": "prompt:pre", "cwd": str(project), "event": {"prompt": [{"type": "text", "text": '["forks"]'}]}}
    with subprocess.Popen([*SANDHOST, "run", "runner"], stdin=subprocess.PIPE, start_new_session=True) as host:
        host.stdin.write(json.dumps(event).encode() + b"\n")
        host.stdin.flush()
        try:
            await escaped(project)
        finally:
            os.killpg(host.pid, signal.SIGKILL)
    await eventually(lambda: is_gone(project))


async def test_the_next_task_finds_a_reaper_waiting_and_does_without_one_that_has_died(open_host, install, asking):
    def spares():
        return [each for each in psutil.Process().children() if "reaper.py" in " ".join(each.cmdline())]

    install(parent=sh("echo $PPID"))
    host = await open_host()
    await result(host, asking("parent"))
    (spare,) = await eventually(spares)
    assert int((await result(host, asking("parent")))["output"]) == spare.pid
    (spare,) = await eventually(spares)
    spare.kill()
    await eventually(lambda: spare.status() == "zombie")
    assert (await result(host, asking("parent")))["ok"]


async def test_time_limits_stand_still_and_other_sessions_go_on(open_host, install, asking, project):
    install({"limits": {"wall_ms": 1500}}, slow=sh(GATED), quick={"command": ["true"]})
    host = await open_host()
    slow = asyncio.create_task(result(host, asking("slow")))
    await eventually((project / "started").exists)
    behind = asyncio.create_task(host.decide(asking()))
    assert (await result(host, asking("quick", session="other")))["ok"]
    await asyncio.sleep(2)
    assert not (slow.done() or behind.done())
    (project / "go").touch()
    assert (await slow)["output"] == "through\n"
    assert ((await behind).verdict, (await behind).faults) == ("continue", [])


async def test_the_time_limit_holds_again_after_a_task(home, open_host, asking):
    async def hook(event, ctx):
        assert (await ctx.run("quick"))["ok"]
        await asyncio.sleep(99)

    home.configure(tasks={"quick": {"command": ["true"], "seconds": 600}})
    host = await open_host([define_transformer({"prompt:pre": hook}, limits={"wall_ms": 1000})], home=home.root)
    assert kinds(await asyncio.wait_for(host.decide(asking()), 30)) == ["deadline"]


async def test_an_event_has_one_allowance_for_all_its_tasks(home, open_host, asking, monkeypatch):
    home.configure(tasks={"slow": {"command": ["sleep", "99"]}})
    twice = 'return { context = ctx.run("slow").error .. "; " .. ctx.run("slow").error }'
    home.policy("twice", {"prompt:pre": twice}, ["context", "run:slow"])
    host = await open_host()
    assert (await host.decide(asking(task_seconds=0.2))).context.count("the agent waits only 0.2 s") == 2
    monkeypatch.setattr("sandhost.engine.tasks.LONGEST_TASK_SECONDS", 0.2)
    assert (await host.decide(asking())).context.count("the tasks of one event have") == 2


async def test_a_changed_task_counts_and_runs_are_logged(open_host, install, asking):
    install(check=sh("exit 2"))
    host = await open_host()
    assert (await result(host, asking("check")))["code"] == 2
    install(check=sh("exit 0"))
    await host.refresh()
    assert (await result(host, asking("check")))["ok"]
    await result(host, asking("check", {"files": ["/private-name"]}))
    await host.close()
    logged = [json.loads(line)["tasks"][0] for line in sandhost("log", "--json").stdout.splitlines()]
    assert [(each["policy"], each["name"], each.get("code"), each.get("error")) for each in logged] == [
        ("runner", "check", 2, None),
        ("runner", "check", 0, None),
        ("runner", "check", None, "one of its files is outside the project"),
    ]
    assert "runner asked for the task check" in sandhost("log").stdout


async def test_nothing_runs_on_trial_or_elsewhere(home, open_host, install, asking, project):
    install(touch={"command": ["touch", f"{project}/ran"]})
    host = await open_host()
    elsewhere = asking("touch", session="far")
    elsewhere.project = "/not/on/this/machine"
    for event in (asking("touch", dry_run=True), elsewhere):
        assert (await result(host, event))["unavailable"]
    install({"mode": "audit"}, touch={"command": ["touch", f"{project}/ran"]})
    await host.refresh()
    assert (await host.decide(asking("touch"))).faults == []
    in_setup = lua_policy("", ["run:touch"], setup='assert(ctx.run("touch").unavailable)')
    assert (await open_host([Script("p.lua", in_setup, grants=["run:touch"])], home=home.root)).problems == []
    assert not Path(project, "ran").exists()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            "command = 'ruff check {files}'",
            ':2: a task has no shell, so its command is a list of words: write ["ruff", "check", "{files}"]',
        ),
        ("command = 'a && b'", 'write ["sh", "-c", "a && b"]'),
        ("command = []", "must start with a program"),
        ("command = ['{files}']", "must start with a program"),
        ("command = ['sh', '-c', 'lint {files}']", "must be a word of its own"),
        ("seconds = 1", "missing required field `command`"),
        ("command = ['a']\nseconds = 601", ":3: Expected `float` <= 600"),
        ("command = ['a']\nenv = ['CI=1']", '"CI=1" is not a name'),
        ("comand = ['a']", 'did you mean "command"'),
        ("command = ['a']\n[tasks.'*']", "cannot be the name of a task"),
    ],
)
def test_a_wrong_task_is_named(table, message):
    with pytest.raises(BadInput) as raised:
        parse_config(f"[tasks.lint]\n{table}", "config.toml")
    assert message in str(raised.value)
