"""One browser, and one server on PostgreSQL behind a proxy, for all of these tests."""

import contextlib
import os
import shutil

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.page import acme as story
from tests.page.proxy import Proxy
from tests.server.conftest import Server
from tests.support.home import SANDHOST
from tests.support.postgres import INITDB, Postgres

CHROMIUM = shutil.which("chromium")
ARGUMENTS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
ARGUMENTS += ["--disable-gpu", "--disable-software-rasterizer"]
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}

in_shared_loop = pytest.mark.asyncio(loop_scope="session")
_shared = pytest_asyncio.fixture(scope="package", loop_scope="session")
_for_each_test = pytest_asyncio.fixture(loop_scope="session")

expect.set_options(timeout=30_000)


@_shared
async def window(tmp_path_factory):
    """A window costs as much as most tests, so each has only its own tabs."""
    if not CHROMIUM:
        pytest.skip("Chromium is not installed (Debian: apt install chromium)")
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("browser"))}
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=ARGUMENTS, env=environment)
        window = await browser.new_context(viewport=DESKTOP, locale="en-US", timezone_id="Asia/Kolkata")
        await window.new_page()  # it would close with its last tab
        yield window
        await browser.close()


@_shared
async def hosted(tmp_path_factory):
    if not INITDB:
        pytest.skip("PostgreSQL is not installed (Debian: apt install postgresql)")
    folder = tmp_path_factory.mktemp("hosted")
    with Postgres() as cluster:
        place = {"HOME": str(folder), "SANDHOST_HOME": str(folder), "SANDHOST_DATABASE": cluster.url}
        server = Server(folder / "server.log", ["--workers", "1"], SANDHOST, **place)
        try:
            await server.ready()
            yield server
        finally:
            await server.stop()


@_shared
async def acme(hosted):
    """A tenant with a history. Tests add nothing to its log or policies."""
    tenant = hosted.tenant("acme")
    await story.play(tenant)
    return tenant


@_for_each_test
async def own_server(tmp_path):
    """Starts one on SQLite, with the test's home as its operator's."""
    async with contextlib.AsyncExitStack() as stack:

        async def start():
            server = Server(tmp_path / "server.log", ["--workers", "1"], SANDHOST)
            stack.push_async_callback(server.stop)
            await server.ready()
            return server

        yield start


@_for_each_test
async def proxy(hosted):
    async with Proxy(hosted.url) as proxy:
        yield proxy


@_for_each_test
async def page(window):
    """A test fails if the page raises, or tries what its content security policy forbids."""
    page, problems = await window.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: "Security Policy" in message.text and problems.append(message.text))
    yield page
    for tab in window.pages[1:]:
        await tab.close()
    assert problems == []


async def sign_in(page, token):
    await page.get_by_label("Reader or admin token").fill(token)
    await page.get_by_role("button", name="Sign in").click()


@_for_each_test
async def reader(page, proxy, acme):
    """The page, as acme's reader sees it first."""
    await page.goto(proxy.url)
    await sign_in(page, acme.tokens["auditor"])
    await expect(rows(page)).to_have_count(50)
    return page


def rows(page):
    return page.locator("#decisions tr")


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


async def shows(place, *texts):
    for text in texts:
        await expect(place).to_contain_text(text)


async def fits(page):
    """Whether nothing makes the page scroll sideways."""
    return await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
