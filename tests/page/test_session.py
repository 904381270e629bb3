"""Signing in and out, and a server that is slow or away."""

import re

from playwright.async_api import expect

from tests.page.conftest import in_shared_loop, link, rows, shows, sign_in
from tests.server.conftest import blocking

pytestmark = in_shared_loop


async def settled(page):
    """Waits for a later request of the page's, so that an earlier answer has had its chance to be drawn."""
    await page.evaluate("fetch('v1/me').then((answer) => answer.text())")


async def test_signing_in(page, proxy, acme):
    alert = page.get_by_role("alert")
    # Without its slash, and with a place to go on to.
    await page.goto(proxy.url.rstrip("/") + "#/decisions?rule=root")
    for token, words in [("wrong", "not valid"), ("пароль", "not a token"), (acme.tokens["ci"], "an agent's")]:
        await sign_in(page, token)
        await shows(alert, words)
    await page.reload()
    await expect(page.get_by_role("button", name="Sign in")).to_be_visible()
    await expect(alert).to_have_count(0)

    await sign_in(page, f" \u201c{await acme.new_token('visitor', 'reader')}\u201d\u200b")
    await expect(rows(page)).to_have_count(1)
    await shows(page.get_by_role("banner"), "acme", "visitor")
    await acme.ok("DELETE", "/v1/tokens/visitor")
    await link(page, "Policies").click()
    await shows(alert, "revoked")
    assert "acme" not in await page.content()


async def test_nothing_is_left_after_signing_out_during_a_slow_load(reader, proxy, acme):
    other = await reader.context.new_page()
    await other.goto(proxy.url)
    await expect(rows(other)).to_have_count(50)
    await link(reader, "Stops").click()
    with proxy.holding("v1/decisions") as arrived:
        await reader.get_by_role("searchbox").fill("notes.txt")
        await expect(reader).to_have_url(re.compile("notes.txt"))
        await arrived.wait()
        await reader.get_by_role("button", name="Sign out").click()
    await settled(reader)
    for tab in (reader, other):
        await expect(tab.get_by_role("button", name="Sign in")).to_be_visible()
        assert not re.search("acme|auditor|notes|laptop-17|broken", await tab.content() + tab.url)
        assert acme.tokens["auditor"] not in await tab.evaluate("JSON.stringify([sessionStorage, localStorage])")
        await expect(tab.get_by_label("token")).to_have_value("")
    await reader.go_back()
    await expect(reader).to_have_url(proxy.url)
    await sign_in(reader, acme.tokens["admin_token"])
    await expect(rows(reader)).to_have_count(50)
    await expect(reader.get_by_role("searchbox")).to_have_value("")


async def test_answers_that_overtake_one_another_do_not_mix(reader, proxy):
    older = reader.get_by_role("button", name="Older")
    with proxy.holding("before=") as arrived:
        await older.click()
        await arrived.wait()
        with proxy.holding("faults=") as arrived:
            await link(reader, "Faults").click()
            await arrived.wait()
            await expect(older).to_be_hidden()
            await expect(rows(reader)).to_have_count(0)
            await link(reader, "Stops").click()
            await expect(rows(reader)).to_have_count(3)
    await settled(reader)
    await expect(rows(reader).locator(".badge")).to_have_text(["block", "block", "ask"])


async def test_a_failing_or_silent_proxy_is_shown_wherever_one_has_scrolled(reader, proxy):
    alert, again = reader.get_by_role("alert"), reader.get_by_role("button", name="Try again")
    await shows(reader.get_by_title("Refresh"), "Updated")
    await rows(reader).last.scroll_into_view_if_needed()
    proxy.fails_with = 502
    await reader.get_by_title("Refresh").click()
    await expect(alert).to_have_text(re.compile(r"a proxy answered 502\. What you see is from \d\d:\d\d:\d\d"))
    await expect(alert).to_be_in_viewport()
    await expect(rows(reader).last).to_be_in_viewport()
    with proxy.holding("v1/"):
        proxy.fails_with = None
        await link(reader, "Releases").click()
        await shows(reader.locator("#view"), "Loading")
        await expect(alert).to_be_visible()
    await expect(alert).to_have_count(0)
    await reader.go_back()
    await reader.clock.install()
    # A proxy's own sign-in page says nothing of the token, and a reload meanwhile does not lose it.
    for proxy.fails_with, words in [(401, "answered 401"), (200, "Something other than sandhost")]:
        await reader.reload()
        await shows(alert, words)
    proxy.fails_with = None
    with proxy.holding("v1/") as arrived:
        await again.click()
        await arrived.wait()
        await reader.clock.fast_forward(15_000)
        await shows(alert, "no answer in 15 seconds")
    await reader.clock.fast_forward(10_000)
    await expect(rows(reader)).to_have_count(50)
    await expect(alert).to_have_count(0)


async def test_with_no_proxy_on_sqlite_the_page_notices_by_itself_that_the_server_stopped(page, own_server):
    tenant = (server := await own_server()).tenant()
    await tenant.put("guard", blocking("Not today"))
    await tenant.decide("ls")
    await page.clock.install()
    await page.goto(server.url)
    await sign_in(page, tenant.tokens["admin_token"])
    await shows(rows(page), "Not today")
    await shows(page.get_by_title("Refresh"), "Updated")
    await server.stop()
    await page.clock.fast_forward(10_000)
    await shows(page.get_by_role("alert"), "The server cannot be reached. What you see is from")
