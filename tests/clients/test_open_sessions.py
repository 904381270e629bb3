"""What a client does only while it stays open: asking the person, and under OpenCode resuming a turn."""

import asyncio
import contextlib
import json
import os
import re
import signal
import subprocess

import aiohttp
import pytest

from tests.clients.conftest import PROMPT, only
from tests.clients.test_checks import UNUSED_IMPORT, lint_with, turn_verdicts
from tests.clients.test_clients import tool_verdicts
from tests.clients.test_support import APPROVE
from tests.support.events import eventually

ASK = 'return { ask = true, reason = "is a marker wanted" }'
WAITING = {"agent:waiting": 'print("<<waiting " .. event.reason)'}


@contextlib.asynccontextmanager
async def started(client, command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "limit": 1 << 22}
    process = await asyncio.create_subprocess_exec(
        *command, env=client.environment, cwd=client.project, start_new_session=True, **pipes
    )
    try:
        async with asyncio.timeout(90):
            yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


def waits(home):
    return re.findall("<<waiting (.*)", (home.root / "host.log").read_text())


async def converse(client, says_yes):
    """Has the model ask for a marker, over the client's JSON lines. Returns what the person was asked."""
    client.model.script, questions = ["touch marker"], []
    command = [word for word in client.command if word not in ("-p", PROMPT)]
    if client.name == "pi":
        flags, opening = ["--mode", "rpc"], [{"type": "prompt", "message": PROMPT}]
    else:
        flags = ["--input-format=stream-json", "--output-format=stream-json", "--approval-mode=default"]
        opening = [
            {"type": "control_request", "request_id": "1", "request": {"subtype": "initialize"}},
            {"type": "user", "message": {"role": "user", "content": PROMPT}, "parent_tool_use_id": None},
        ]
    async with started(client, [*command, *flags]) as process:

        def say(message):
            process.stdin.write(json.dumps(message).encode() + b"\n")

        for message in opening:
            say(message)
        while (message := json.loads(await process.stdout.readline()))["type"] not in ("agent_end", "result"):
            if message.get("method") == "confirm":
                questions.append(message["message"])
                say({"type": "extension_ui_response", "id": message["id"], "confirmed": says_yes})
            elif message["type"] == "control_request":
                questions.append(message["request"]["tool_name"])
                response = {"behavior": "allow" if says_yes else "deny"}
                reply = {"subtype": "success", "request_id": message["request_id"], "response": response}
                say({"type": "control_response", "response": reply})
    return questions


@only("pi")
@pytest.mark.parametrize("says_yes", [True, False])
async def test_the_person_answers_an_ask(home, client, says_yes):
    home.policy("p", {"tool:permission": ASK} | WAITING)
    (question,) = await converse(client, says_yes)
    assert ("is a marker wanted" in question, (client.project / "marker").exists()) == (True, says_yes)
    assert await eventually(lambda: waits(home)) == ["permission"]


@only("qwen")
@pytest.mark.parametrize("approves", [True, False])
async def test_an_approval_spares_the_person_qwens_question(home, client, approves):
    home.policy("p", APPROVE * approves, ["approve"])
    questions = await converse(client, says_yes=False)
    assert (len(questions), (client.project / "marker").exists()) == (not approves, approves)
    assert tool_verdicts() == ["approve" if approves else "continue"]


@contextlib.asynccontextmanager
async def opencode_session(client, *script):
    """Sends the prompt to `opencode serve`, which is what its terminal interface talks to."""
    client.model.script = list(script)
    async with started(client, [client.program, "serve", "--port", "0"]) as process:
        while not (url := re.search(r"http://127\.0\.0\.1:\d+", (await process.stdout.readline()).decode())):
            assert not process.stdout.at_eof()
        async with aiohttp.ClientSession(url[0], raise_for_status=True) as server:
            session = f"/session/{(await (await server.post('/session', json={})).json())['id']}"
            await server.post(f"{session}/prompt_async", json={"parts": [{"type": "text", "text": PROMPT}]})
            yield lambda action: server.post(f"{session}/{action}")


def turns_ended(home, count):
    log = home.root / "host.log"
    return eventually(lambda: log.exists() and log.read_text().count("<<ended") >= count, 60)


ENDED = {"turn:end": 'print("<<ended " .. event.stopReason)'}


@only("opencode")
async def test_opencode_goes_on_until_the_check_passes_and_no_resume_is_a_prompt(home, client):
    home.policy("a", ENDED | {"prompt:pre": 'print("<<prompt")'})
    async with opencode_session(client, lint_with(home, client, "before-finish"), None, "echo 'x = 1' > app.py"):
        await turns_ended(home, 2)
        await eventually(lambda: not client.model.script)
        verdicts = turn_verdicts()
    assert (verdicts, UNUSED_IMPORT in client.model.heard) == (["block", "continue"], True)
    assert (home.root / "host.log").read_text().count("<<prompt") == 1


@only("opencode")
async def test_opencode_reports_an_interrupt(home, client):
    home.policy("p", ENDED | {"session:cancel": 'print("<<cancel")'})
    async with opencode_session(client, "touch started; sleep 60") as post:
        await eventually((client.project / "started").exists, 60)
        await post("abort")
        await turns_ended(home, 1)
    assert re.findall("<<(.*)", (home.root / "host.log").read_text()) == ["cancel", "ended cancelled"]


@only("opencode")
@pytest.mark.parametrize(("rule", "approves"), [("ask", True), ("ask", False), ("deny", True)])
async def test_an_approval_answers_opencodes_question_but_not_its_refusal(home, client, rule, approves):
    client.environment["OPENCODE_PERMISSION"] = json.dumps({"bash": {"*": "allow", "touch *": rule}})
    home.policy("p", {"tool:permission": APPROVE * approves} | ENDED | WAITING, ["approve"])
    async with opencode_session(client, "touch marker"):
        await (turns_ended(home, 1) if approves else eventually(lambda: not client.model.script and waits(home), 60))
    assert (client.project / "marker").exists() == (approves and rule == "ask")
    assert waits(home) == ["permission"] * (not approves)
