"""`install --server`, `push`, and the admin's page."""

import json
import shutil

from sandhost.config.schema import DEFAULT_GUARDS
from tests.agents.calls import SHELL_CALLS, hook, is_denial
from tests.support.home import lua_policy, sandhost

CHROMIUM = shutil.which("chromium")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def on(word, answer):
    return f'if event.tool.command == "{word}" then {answer} end '


def to(command):
    return f'event.tool.command = "{command}" return {{ transform = event }}'


async def test_hooks_go_to_the_server_as_well_and_fail_closed(serve, home):
    server = await serve()
    acme = server.tenant()
    refuse, approve = "return { block = true }", "return { approve = true }"
    await acme.put("guard", lua_policy(on("theirs", refuse) + on("mine", approve), ["approve"]), grants=["approve"])
    rewriter = lua_policy(on("becomes mine", to("mine")) + on("old", to("new")), ["transform"])
    await acme.put("rewriter", rewriter, grants=["transform"])
    # The developer's machine.
    home.root = home.user / "sandhost"
    home.policies = home.root / "policies"
    home.policies.mkdir(parents=True)
    home.configure(policies={key: {"enabled": False} for key in DEFAULT_GUARDS})
    home.policy("local", on("mine", refuse) + on("theirs", approve), ["approve"])
    home.policy("changer", on("becomes theirs", to("theirs")), ["transform"])

    def command(*arguments):
        return sandhost(*arguments, env={"HOME": home.user, "SANDHOST_HOME": home.root})

    def answer_to(text):
        return hook(home, SHELL_CALLS["claude"], tool_input={"command": text})

    try:
        assert "401" in command("install", "claude", "--server", server.url, "--token", "wrong").stderr
        assert "https://" in command("install", "claude", "--server", "http://example.invalid", "--token", "x").stderr
        assert command("install", "claude", "--server", server.url, "--token", acme.tokens["token"]).returncode == 0
        assert (home.root / "servers.json").stat().st_mode & 0o777 == 0o600
        assert acme.tokens["token"] not in (home.user / ".claude/settings.json").read_text()

        assert answer_to("ls") == {}
        for text in ("mine", "theirs", "becomes mine", "becomes theirs"):
            assert is_denial(answer_to(text), "claude"), text
        assert answer_to("old")["hookSpecificOutput"]["updatedInput"] == {"command": "new"}
        logged = [json.loads(line) for line in command("log", "--json", "--verdict", "block").stdout.splitlines()]
        assert [record["policy"] for record in logged] == ["local", "guard", "local", "guard"]
        assert len((await acme.ok("GET", "/v1/decisions?agent=claude"))["decisions"]) == 6

        await server.stop()
        assert is_denial(answer := answer_to("ls"), "claude")
        assert "does not answer" in json.dumps(answer)
        assert "does not answer" in command("doctor").stdout
        assert hook(home, SHELL_CALLS["gemini"]) == {}
        command("uninstall", "claude")
        assert answer_to("ls") == {}
    finally:
        command("stop")
