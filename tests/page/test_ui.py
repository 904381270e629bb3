"""`sandhost ui`."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import aiohttp
import psutil
from playwright.async_api import expect
from yarl import URL

from tests.agents.calls import SHELL_CALLS, hook, is_denial
from tests.page.conftest import in_shared_loop, link, rows, shows
from tests.support.events import eventually
from tests.support.home import sandhost

pytestmark = in_shared_loop

WITHOUT_THE_SERVER_EXTRA = """import sys
sys.modules.update(dict.fromkeys(["asyncpg", "httptools", "prometheus_client"]))
from sandhost.cli import main
main()"""


@contextlib.contextmanager
def ui(*arguments, **environment):
    command = [sys.executable, "-c", WITHOUT_THE_SERVER_EXTRA, "ui", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | environment, text=True, **pipes) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read().count("\n")) == (0, 1)


async def test_a_stop_shows_how_to_allow_it(page, home, tmp_path):
    home.policy("mine", 'if event.tool.command == "deploy" then return { block = true, rule = "prod" } end')
    (home.root / "policies/lib").mkdir()
    home.save(home.root / "policies/lib/word.lua", b'return "fail" -- a module')
    home.policy("tuned", 'assert(event.tool.command ~= require "word")', config={"key": "ghp_" + "a1B2c3D4e5F6" * 3})
    assert is_denial(hook(home, SHELL_CALLS["claude"], tool_input={"command": "deploy"}), "claude")
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$@" > {opened}\n')
    browser.chmod(0o700)
    view = page.locator("#view")

    with ui(BROWSER=str(browser)) as (_, address):
        argument = await eventually(lambda: opened.exists() and opened.read_text().strip())
        file = Path(URL(argument).path)
        assert address.partition("#token=")[2] not in argument
        assert file.stat().st_mode & 0o777 == 0o600
        await page.goto(argument)
        await shows(rows(page), "deploy")
        assert "token" not in page.url
        await expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Decisions", "Policies"])
        await page.get_by_role("button", name="Filters").click()
        await expect(page.get_by_label("Session")).to_be_visible()
        await expect(page.get_by_text("User", exact=True)).to_have_count(0)

        await page.get_by_role("searchbox").fill("#1")
        await link(page, "Open the decision with the id 1").click()
        await shows(view, "the rule prod of mine, everywhere")
        command = await view.locator(".way pre").first.inner_text()
        assert sandhost(*command.split()[1:]).returncode == 0
        assert hook(home, SHELL_CALLS["claude"], tool_input={"command": "deploy"}) == {}

        await link(page, "tuned").click()
        await shows(view, "assert(event", "-- a module", "config.key", "from config.toml")
        assert "a1B2c3D4" not in await page.content()
        home.write("mine", "return {")
        await page.get_by_role("navigation").get_by_text("Policies").click()
        await shows(page.locator("#policies tr").first, "Does not load", "mine.lua:1")
        hook(home, SHELL_CALLS["claude"], tool_input={"command": "fail"})
        await link(page, "tuned").click()
        await link(page, "fail").click()
        await shows(view, "Put to the user because tuned failed")
        await expect(view.locator(".way")).to_have_count(1)
        home.save(home.root / "config.toml", b"[policies")
        await page.get_by_role("navigation").get_by_text("Decisions").click()
        await shows(view, "The policies cannot all be listed", "allowed by the user")
    assert not file.exists()


async def test_it_answers_only_its_owner_and_changes_nothing(home):
    with ui("--no-open") as (process, address):
        url, token = address.split("/#token=")
        listening = [each.laddr for each in psutil.Process(process.pid).net_connections()]
        assert listening == [("127.0.0.1", URL(url).port)]
        own = {"authorization": f"Bearer {token}"}
        reads = ("me", "decisions", "stats", "policies", "policies/shell-guard")
        async with aiohttp.ClientSession(url) as client:
            for method, path, headers, status in [
                ("GET", "/", {}, 200),
                ("GET", "/", {"host": "localhost:1"}, 200),
                *(("GET", f"/v1/{path}", own, 200) for path in reads),
                *(("GET", f"/v1/{path}?token={token}", {}, 401) for path in (*reads, "decisions/1")),
                ("GET", "/v1/decisions", {"authorization": "Bearer é"}, 401),
                ("GET", "/v1/decisions", own | {"host": "example.com"}, 403),
                ("GET", "/", {"host": "localhost.example.com"}, 403),
                ("GET", "/v1/decisions?limit=none", own, 400),
                ("GET", "/v1/decisions?verdict=blocked", own, 400),
                ("GET", "/v1/decisions?hook=tool:post,nope", own, 400),
                ("GET", "/v1/decisions/1", own, 404),
                ("GET", "/v1/policies/..%2Fconfig.toml", own, 404),
                ("PUT", "/v1/policies/mine.lua", own, 405),
            ]:
                async with client.request(method, URL(path, encoded=True), headers=headers) as answer:
                    assert answer.status == status, (path, headers)
    assert [each.name for each in home.root.iterdir()] == ["policies"]


async def test_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = sandhost("ui", "--port", port)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"cannot listen on port {port}: Address already in use" in done.stderr
