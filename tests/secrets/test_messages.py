"""What sandhost itself writes and says holds no secret."""

import json

from sandhost.home import Home
from tests.agents.setups import call_installed
from tests.secrets.fakes import fake, shows
from tests.support.events import prompt, shell
from tests.support.home import sandhost

TOKEN, PASSWORD = fake("github"), fake("password")
TEXT = f"line\\n{TOKEN} password={PASSWORD}"


def is_masked(text):
    return "[masked]" in text and not shows(text, TOKEN) and not shows(text, PASSWORD)


def test_the_hosts_log_and_the_agents_answer_hold_no_secret(home):
    home.policy("noisy", f'local text = "{TEXT}" print("printed", text) ctx.logger.warn("logged", text) error(text)')
    sandhost("install", "claude")
    answer = json.dumps(call_installed("claude", None, home.user))
    sandhost("stop")
    lines = Home.locate(home.root).host_log.read_text().splitlines()
    marked = [line for word in ("printed", "logged", "error fault") for line in lines if word in line]
    assert [is_masked(text) for text in (*marked, answer, sandhost("log").stdout)] == [True] * 5


async def test_a_fault_is_masked_before_it_is_cut(home, open_host):
    home.policy("p", {"prompt:pre": "error(event.text)"})
    host = await open_host()
    for padding in range(640, 700, 10):
        decision = await host.decide(prompt("a" * padding + f" {TOKEN}"))
        assert decision.faults and TOKEN[:10] not in json.dumps(decision.to_json())


async def test_a_reason_and_a_notice_are_masked(home, open_host):
    home.policy("p", "ctx.notify('info', event.tool.command) return { block = true, reason = event.tool.command }")
    decision = await (await open_host()).decide(shell(TEXT))
    assert is_masked(decision.reason) and is_masked(decision.messages[0].text)


def test_an_error_of_a_command_is_masked():
    assert is_masked(sandhost("enable", TOKEN).stderr)
