import hashlib
import json
import sqlite3
import subprocess

from sandhost import Event
from tests.agents.calls import hook
from tests.support.events import kinds, shell
from tests.support.home import SANDHOST, sandhost

GUARD = (
    'if (event.tool.command or ""):find("^rm") then return { block = true, reason = "not " .. event.tool.command } end'
)
# Put together here, so that no scanner takes this file for a leak.
TOKEN = "ghp_" + "a1B2" * 9


def run(home, command):
    hook(home, "claude-code/PreToolUse-Bash", tool_input={"command": command})


def logged(*filters):
    return [json.loads(line) for line in sandhost("log", "--json", *filters).stdout.splitlines()]


def test_what_is_kept_and_what_is_not(home):
    path = home.policy("guard", {"tool:permission": GUARD, "prompt:pre": "", "tool:post": ""})
    hook(home, "claude-code/UserPromptSubmit", prompt="private prompt")
    hook(home, "claude-code/PreToolUse-Write", tool_input={"file_path": "a.txt", "content": "private content"})
    hook(home, "claude-code/PostToolUse-Bash", tool_response={"stdout": "private output"})
    hook(home, "claude-code/PreToolUse-WebFetch", tool_input={"url": "https://a.test/?token=private-value"})
    run(home, f"rm {TOKEN}\x1b[2J")
    prompt, write, _, fetch, refusal = logged()
    assert (prompt["hook"], prompt["verdict"], prompt["agent"]) == ("prompt:pre", "continue", "claude")
    assert write["tool"] == {"name": "Write", "kind": "edit", "paths": ["/home/user/project/a.txt"]}
    assert fetch["tool"]["urls"] == ["https://a.test/?token=[masked]"]
    assert refusal["tool"]["commands"] == ["rm [masked]\x1b[2J"]
    assert (refusal["policy"], refusal["policy_hash"]) == ("guard", hashlib.sha256(path.read_bytes()).hexdigest())
    assert (refusal["duration_ms"] > 0, refusal["time"].endswith("+00:00"), len(refusal["session"])) == (True, True, 36)
    table = sandhost("log").stdout
    assert ("guard: not rm [masked]" in table, "\x1b" in table) == (True, False)
    stored = b"".join(file.read_bytes() for file in home.root.glob("sandhost.db*"))
    assert (b"private" in stored, TOKEN.encode() in stored) == (False, False)


def test_filters_and_following(home):
    home.policy("guard", GUARD)
    hook(home, "gemini/BeforeTool-read_file")
    for command in ("ls", "rm a", "rm b"):
        run(home, command)
    for filters, count in (
        *(
            ("--verdict block", 2),
            ("--agent gemini", 1),
            ("--agent gemini --agent claude", 4),
            ("--policy guard -n 1", 1),
        ),
        *(("--hook permission:pre", 4), ("--session x'--", 0), ("--since 1h", 4), ("--since 2999-01-01", 0)),
    ):
        assert len(logged(*filters.split())) == count, filters
    assert sandhost("log", "--verdict", "deny").returncode == sandhost("log", "--since", "soon").returncode == 2

    with subprocess.Popen([*SANDHOST, "log", "--json", "-f", "-n", "1"], stdout=subprocess.PIPE) as follower:
        try:
            assert b"rm b" in follower.stdout.readline()
            run(home, "pwd")
            assert b"pwd" in follower.stdout.readline()
        finally:
            follower.terminate()


def test_old_decisions_are_dropped(home):
    home.policy("guard", GUARD)
    for command in ("rm 40", "rm 20", "rm 5"):
        run(home, command)
    database = sqlite3.connect(home.root / "sandhost.db", isolation_level=None)
    for days in (40, 20, 5):
        database.execute("UPDATE decisions SET time = time - ? WHERE record LIKE ?", (days * 86400, f"%rm {days}%"))
    database.close()
    for settings, oldest in (({}, "rm 20"), ({"keep_days": 7}, "rm 5")):
        home.configure(log=settings)
        sandhost("stop")
        run(home, "rm now")
        assert logged()[0]["tool"]["commands"] == [oldest]


async def test_an_approval_that_cannot_be_logged_is_not_given(home, open_host):
    home.policy("p", "return { approve = true }", ["approve"])
    host = await open_host()
    database = sqlite3.connect(home.root / "sandhost.db", isolation_level=None)
    database.execute("CREATE TRIGGER full BEFORE INSERT ON decisions BEGIN SELECT RAISE(FAIL, 'disk is full'); END")
    decision = await host.decide(shell())
    assert (decision.verdict, kinds(decision), "disk is full" in decision.reason) == ("ask", ["crash"], True)
    database.execute("DROP TRIGGER full")
    database.close()
    assert (await host.decide(shell())).verdict == "approve"
    assert [record["verdict"] for record in logged()] == ["ask", "approve"]


async def test_text_that_is_not_unicode_is_refused_and_logged_and_stops_nothing_else(home, open_host, caplog):
    caplog.set_level("ERROR", "sandhost")  # pytest cannot report such text
    home.policy("quiet", "")
    host = await open_host()
    events = [
        Event.shell("ls \udcff"),
        Event.shell("ls", cwd="/\udcff"),
        Event.shell("ls", "\udcff"),
        Event.shell("ls"),
    ]
    assert [(await host.decide(event)).verdict for event in events] == ["ask", "ask", "ask", "continue"]
    await host.close()
    records = map(json.loads, sandhost("log", "--json").stdout.splitlines())
    assert [record["tool"]["commands"] for record in records] == [["ls ?"], ["ls"], ["ls"], ["ls"]]
