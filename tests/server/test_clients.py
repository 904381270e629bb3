"""`install --server`, `push`, and the admin's page."""

import asyncio
import json
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from sandhost.config.schema import DEFAULT_GUARDS
from tests.agents.calls import SHELL_CALLS, hook, is_denial
from tests.server.conftest import COUNTER, blocking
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


async def test_push_uploads_policies_and_their_modules(serve, tmp_path):
    server = await serve()
    acme = server.tenant()
    (tmp_path / "pack/lib").mkdir(parents=True)
    (tmp_path / "pack/lib/words.lua").write_text('return "pushed"')
    rules = lua_policy("return { block = true, reason = words }", ["context"], top='local words = require "words"')
    (tmp_path / "pack/rules.lua").write_text(rules)
    (tmp_path / "pack/rules.test.lua").write_text("return {}")
    push = ("push", tmp_path / "pack", "--server", server.url, "--token", acme.tokens["admin_token"])
    assert "rules.lua, which is not yet granted: context" in sandhost(*push).stdout
    (tmp_path / "pack/lib/words.lua").write_text("return {")
    assert "422" in sandhost(*push).stderr
    assert (await acme.decide())["reason"] == "pushed"


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed (Debian: apt install chromium)")
async def test_the_page_shows_policies_and_decisions_as_text(serve, tmp_path):
    server = await serve()
    acme = server.tenant()
    markup = "<img src=x onerror=alert(1)>"
    rules = blocking(markup).replace("return { block", 'if ctx.sessionId == "fine" then return end return { block')
    digest = (await acme.put("rules", rules.replace("permissions", f'description = "{markup}", permissions')))["sha256"]
    await acme.put("counter", COUNTER)
    await acme.decide(f"echo {markup}", markup, agent=markup)
    await asyncio.gather(*(acme.decide("ls", "fine") for _ in range(55)))

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page, errors = await browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        await page.goto(server.url)
        for role in ("token", "admin_token"):
            await page.get_by_label("Admin token").fill(acme.tokens[role])
            await page.get_by_role("button", name="Sign in").click()
            if role == "token":
                await expect(page.get_by_role("alert")).to_have_text("That is not an admin token.")
        rows = page.locator("#decisions tr")
        await expect(rows).to_have_count(50)
        await page.get_by_role("button", name="Older").click()
        await expect(rows).to_have_count(56)
        await page.locator("select[name=verdict]").select_option("block")
        await expect(rows).to_have_count(1)
        assert (await rows.inner_text()).count(markup) == 4
        policy = await page.locator("#policies tr", has_text="rules").inner_text()
        assert all(text in policy for text in (markup, digest[:12], "56"))
        await expect(page.locator("#legend")).to_contain_text("continue 55")
        assert (await page.locator("#chart .block").bounding_box())["height"] > 0
        assert (await page.locator("img").count(), errors) == (0, [])
        await browser.close()
