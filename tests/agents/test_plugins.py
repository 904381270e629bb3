"""The installed plugins under Node, with a real host. tests/clients/ has them in the real agents."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sandhost.install import plugins
from sandhost.install.hook_files import installations
from sandhost.model.results import REDACTED
from sandhost.relay import main as relay_main
from tests.agents.calls import hook, recorded
from tests.agents.setups import failures
from tests.support.home import sandhost

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")

TOKEN = "dop_v1_" + hashlib.sha256(b"a").hexdigest()
IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
JUDGE = """local command = event.tool.command or ""
print("<<" .. ctx.sessionId .. " " .. command)
if command == "refuse" then return { block = true, reason = "no way" } end
if command:find("^ask") then return { ask = true, reason = command } end
if command == "old" then event.tool.command = "new" return { transform = event } end"""


class Agent:
    def __init__(self, name, source, folder):
        self.name, self.calls = name, 0
        # Node takes a `.js` file for a module only from version 22.
        (folder / "plugin.mjs").write_text(source)
        command = ["node", Path(__file__).with_name("plugin_driver.mjs"), name, folder / "plugin.mjs"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder, text=True)

    def fire(self, *callback):
        print(json.dumps(callback), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def before(self, command, session="s1"):
        """The command that would run, or the reason why none does."""
        self.calls += 1
        given = {"command": command}
        if self.name == "opencode":
            about = {"tool": "bash", "sessionID": session, "callID": f"c{self.calls}"}
            outcome = self.fire("tool.execute.before", about, {"args": given})
            return outcome.get("thrown") or outcome["given"][1]["args"]["command"]
        if self.name == "pi":
            outcome = self.fire("tool_call", {"toolName": "bash", "toolCallId": f"c{self.calls}", "input": given})
            returned = outcome.get("returned", {})
            return returned["reason"] if returned.get("block") else outcome["given"][0]["input"]["command"]
        call = {"toolCall": {"toolName": "run_commands", "toolCallId": "c"}, "input": given}
        returned = self.fire("beforeTool", call)["returned"]
        return returned["reason"] if returned.get("skip") else returned.get("input", given)["command"]

    def after(self, text):
        """What the model reads."""
        given = {"command": "cat file"}
        if self.name == "opencode":
            about = {"tool": "bash", "sessionID": "s1", "callID": "c", "args": given}
            return self.fire("tool.execute.after", about, {"output": text})["given"][1]["output"]
        if self.name == "pi":
            event = {"toolName": "bash", "input": given, "content": [{"type": "text", "text": text}]}
            return self.fire("tool_result", event)["returned"]["content"][0]["text"]
        call = {"toolCall": {"toolName": "run_commands"}, "input": given, "result": {"output": [{"text": text}]}}
        return self.fire("afterTool", call).get("returned", call)["result"]["output"][0]["text"]


@pytest.fixture
def start(home, tmp_path):
    agents = []

    def start(name, *flags, **settings):
        """`settings` replace those that `install` wrote."""
        assert sandhost("install", name, *flags, cwd=tmp_path).returncode == 0
        path = plugins.cline_plugin() if name == "cline" else installations(name, flags and tmp_path)[0].path
        pattern = "(?<=const SETTINGS = ).*(?=;)"
        source = re.sub(pattern, lambda found: json.dumps(json.loads(found[0]) | settings), path.read_text())
        agents.append(Agent(name, source, tmp_path))
        return agents[-1]

    yield start
    for agent in agents:
        agent.process.communicate(timeout=30)


def judged(home):
    return re.findall("<<(.*)", (home.root / "host.log").read_text())


def host_pid():
    return json.loads(sandhost("status", "--json").stdout)["pid"]


@pytest.fixture
def short_home(home, tmp_path_factory):
    """Where the socket's path fits its address."""
    (link := tmp_path_factory.mktemp("h") / "h").symlink_to(home.root)
    return {"socket": str(link / "run/host.sock")}


@pytest.mark.parametrize("name", ["pi", "opencode", "cline"])
def test_it_applies_answers_and_fails_closed(home, start, short_home, name):
    home.policy("p", JUDGE, ["transform"])
    # The relay is reached through a script, which the test can take away.
    python = home.user / "python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    relay = [str(python), "-I", "-S", *map(str, (relay_main.__file__, home.root, home.root)), name]
    agent = start(name, relay=relay, milliseconds=60_000, **short_home)
    assert (agent.before("ls"), agent.before("old"), "no way" in agent.before("refuse")) == ("ls", "new", True)
    assert (agent.after("plain é"), agent.after(f"a {TOKEN} b").startswith(f"a {REDACTED} b")) == ("plain é", True)

    os.kill(host_pid(), signal.SIGKILL)
    assert ("no way" in agent.before("refuse"), agent.before("ls")) == (True, "ls")

    # With a host, no process is needed. Without either, nothing passes.
    python.unlink()
    assert agent.before("ls") == "ls"
    sandhost("stop")
    assert ("could not judge" in agent.before("ls"), agent.after(TOKEN).startswith(REDACTED)) == (True, True)


def test_a_hung_host_is_given_up_on_but_a_long_task_is_awaited(home, start, short_home):
    home.configure(tasks={"slow": {"command": ["sleep", "4"]}})
    home.policy("p", "if event.tool.command == 'slow' then ctx.run('slow') end", ["run:slow"])
    agent = start("pi", milliseconds=2500, **short_home)
    assert agent.before("ls") == "ls"
    assert agent.before("slow") == "slow"
    os.kill(pid := host_pid(), signal.SIGSTOP)
    try:
        assert "could not judge" in agent.before("ls")
    finally:
        os.kill(pid, signal.SIGCONT)


def test_the_host_of_another_copy_is_replaced(home, start, short_home):
    agent = start("pi", client=__file__, **short_home)
    sandhost("check", "true")
    old = host_pid()
    assert (agent.before("ls"), host_pid() != old) == ("ls", True)


def test_pi_asks_takes_prompts_and_resumes(home, start):
    prompts = """if event.text == "bad" then return { block = true, reason = "not that" } end
        event.text = event.text .. "!" return { transform = event, context = "some context" }"""
    hooks = {"tool:permission": JUDGE, "prompt:pre": prompts, "turn:end": 'return { block = true, reason = "go on" }'}
    home.policy("p", hooks, ["transform", "context", "control"])
    agent = start("pi")
    assert (agent.before("ask, say yes"), "sandhost policy" in agent.before("ask")) == ("ask, say yes", True)

    refused, changed = (agent.fire("input", {"text": text}) for text in ("bad", "good"))
    assert (refused["returned"], "not that" in str(refused["asked"])) == ({"action": "handled"}, True)
    assert changed["returned"] == {"action": "transform", "text": "good!"} and "some context" in str(changed["asked"])

    for reason, resumes in (("stop", True), ("aborted", False), ("error", False)):
        asked = agent.fire("agent_end", {"messages": [{"role": "assistant", "stopReason": reason}]})["asked"]
        assert ["go on" in given["content"] for name, given in asked if name == "send"] == [True] * resumes

    blocks = [{"type": "text", "text": TOKEN}, IMAGE]
    result = agent.fire("tool_result", {"toolName": "read", "input": {"path": "a"}, "content": blocks})["returned"]
    assert result["content"][:2] == [{"type": "text", "text": REDACTED}, IMAGE]


def test_opencode_checks_errors_and_counts_a_subagent_with_its_parent(home, start):
    home.policy("p", {"tool:permission": JUDGE, "tool:post": 'print("<<" .. event.status)'})
    agent = start("opencode")
    assert (agent.before("ls", session="child"), "no way" in agent.before("refuse")) == ("ls", True)

    def part(session, call, **state):
        names = {"type": "tool", "tool": "bash", "id": call, "callID": call, "sessionID": session}
        return names | {"state": {"status": "error", "input": {"command": "ls"}, "error": "no way"} | state}

    interrupted = part("s1", "earlier", metadata={"interrupted": True, "output": TOKEN})
    messages = {"messages": [{"parts": [part("child", "c1", error=TOKEN), part("s1", "c2"), interrupted]}]}
    for _ in range(2):
        sent = json.dumps(agent.fire("experimental.chat.messages.transform", {}, messages)["given"])
        assert (TOKEN in sent, sent.count(REDACTED) >= 2, "no way" in sent) == (False, True, True)
    assert judged(home) == ["s1 ls", "s1 refuse", "failed"]


def test_clines_hook_files_leave_the_plugin_only_the_calls_that_it_has_named(home, start, tmp_path):
    home.policy("p", {"tool:permission": JUDGE, "tool:post": 'print("<<post")'})
    agent = start("cline", milliseconds=60_000)
    where = {"sessionContext": {"rootSessionId": "s1"}, "workspaceRoots": [str(tmp_path)]}
    call = {"id": "c", "name": "run_commands", "input": {"command": "refuse"}}

    def file_refuses():
        return hook(home, "cline-cli/PreToolUse-run_commands", tool_call=call, **where)["cancel"]

    agent.fire("afterModel", {"assistantMessage": {"content": [{"type": "tool-call", "toolCallId": "c"}]}})
    assert (file_refuses(), "no way" in agent.before("emptied by the file")) == (False, True)
    hook(home, "cline-cli/PostToolUse-run_commands", tool_result=call | {"output": {"error": "no way"}}, **where)
    assert (judged(home), file_refuses()) == (["s1 refuse"], True)

    ran = recorded("cline-cli/PostToolUse-run_commands")["tool_result"]
    ran |= {"input": {"command": "cat file"}, "output": [{"text": TOKEN}]}
    assert hook(home, "cline-cli/PostToolUse-run_commands", tool_result=ran, **where)["cancel"] is False
    assert (agent.after(TOKEN), judged(home).count("post")) == (REDACTED, 1)


@pytest.mark.parametrize("name", ["pi", "opencode"])
def test_a_projects_plugin_guards_only_those_who_have_installed_it(home, start, tmp_path, name):
    home.policy("p", JUDGE)
    assert "no way" in start(name, "--project").before("refuse")
    (place,) = installations(name, tmp_path)
    committed = place.path.read_text()
    assert str(home.user) not in committed
    assert sandhost("uninstall", name, "--project", cwd=tmp_path).returncode == 0
    assert [path for path in home.user.rglob("*") if path.is_file()] == [] and not place.path.exists()

    teammate = Agent(name, committed, tmp_path)
    assert teammate.before("refuse") == "refuse"
    teammate.process.communicate(timeout=30)


def test_doctor_finds_a_changed_plugin_and_another_file_is_left_alone(home):
    sandhost("install", "opencode")
    (place,) = installations("opencode", None)
    place.path.write_text(place.path.read_text().replace("throw new Error(answer.refuse)", "{}"))
    (line,) = failures(sandhost("doctor"))
    assert "has been changed" in line and line.endswith("run `sandhost install opencode`")

    place.path.write_text("// mine")
    assert "did not write" in sandhost("install", "opencode").stderr
    assert ("Not installed" in sandhost("uninstall", "opencode").stdout, place.path.read_text()) == (True, "// mine")
