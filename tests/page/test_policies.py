"""Finding out whether each policy is healthy, and who changed it."""

import asyncio
import re

from playwright.async_api import expect

from tests.page.acme import FILLERS
from tests.page.conftest import in_shared_loop, link, rows, shows, sign_in
from tests.support.home import lua_policy

pytestmark = in_shared_loop


def policy(page, name):
    return page.locator("#policies tr").filter(has=link(page, name))


async def test_health_and_source(reader):
    view = reader.locator("#view")
    await expect(view.locator(".notice")).to_have_text("broken is failing: broken.lua:2: no such field")
    await link(reader, "Faults").click()
    await shows(rows(reader).last, "fault broken", "fault in an earlier version mended")
    await expect(reader.locator("#legend li")).to_have_text(["block 2", "ask 1", f"continue {FILLERS + 10}"])
    assert (await reader.locator("#chart .block").last.bounding_box())["height"] > 0

    await reader.get_by_role("navigation").get_by_text("Policies").click()
    await expect(reader.locator("#policies a")).to_have_text(["broken", "ungranted", "mended", "rules", "trial"])
    await shows(policy(reader, "broken"), "Failing", "no such field")
    await shows(policy(reader, "ungranted"), "Lacks grants", "approve")
    await shows(policy(reader, "mended"), "Healthy", "0 3 in earlier versions")
    await shows(policy(reader, "trial"), "audit mode", "0 1 in audit")
    await shows(policy(reader, "rules"), "runs offline", str(FILLERS + 9))

    await policy(reader, "broken").click()
    await shows(view, "This version had 4 faults", "error('no such field')")
    await link(reader, "See that call").click()
    await shows(view, "What else the policies did", "no such field", "tool:post")
    await reader.go_back()
    await link(reader, "4").click()
    await expect(rows(reader)).to_have_count(4)


async def test_releases_show_who_when_and_what(reader):
    await link(reader, "Releases").click()
    await expect(reader.locator("#releases tr")).to_have_count(3)
    await shows(reader.locator("#releases tr").first, "live", "Guard the pushes", "changed mended.lua", "admin")
    await link(reader, "Guard the pushes").click()
    changes = reader.locator(".card", has_text="mended.lua")
    await expect(changes.locator("del")).to_have_text("-error('the first version')")
    await expect(changes.locator("ins")).to_have_text("+return nil")
    await shows(reader.locator(".card", has_text="config.toml"), 'mode = "audit"')
    await expect(reader.locator("#view time")).to_have_text(re.compile(r"\d\d:\d\d:\d\d GMT\+5:30"))


async def test_the_operators_policy_in_audit_mode_does_not_pass_for_a_guard(page, own_server, home):
    home.policy("floor", "return { block = true }", mode="audit", offline=True)
    tenant = (server := await own_server()).tenant()
    await page.goto(f"{server.url}/#/policies")
    await sign_in(page, tenant.tokens["admin_token"])
    await shows(policy(page, "floor@operator"), "audit mode", "runs offline")
    await shows(page.locator("#view"), "Nothing guards this tenant. Each policy is in audit mode")


async def test_a_new_tenant_is_told_that_nothing_guards_it_and_then_gets_exact_figures(page, hosted, proxy):
    tenant, view = hosted.tenant("new"), page.locator("#view")
    await page.goto(proxy.url)
    await sign_in(page, tenant.tokens["admin_token"])
    await shows(view, "Nothing guards this tenant. No policy is on", "No decisions yet.")
    await link(page, "Releases").click()
    await shows(view, "No releases yet.")

    await tenant.put("flaky", lua_policy('if event.tool.command == "fail" then error("oops") end'), mode="audit")
    for _ in range(5):
        await tenant.decide("fail")
    for _ in range(13):
        await asyncio.gather(*(tenant.decide("echo " + "x " * 4000) for _ in range(40)))
    await link(page, "Policies").click()
    await shows(view, "Nothing guards this tenant. Each policy is in audit mode")
    await shows(policy(page, "flaky"), "5 faults", "525")

    # New decisions wait for a reader who has scrolled down.
    await link(page, "Decisions").click()
    await shows(page.locator("#legend"), "continue 525")
    await rows(page).last.scroll_into_view_if_needed()
    await tenant.decide("the newest")
    await page.get_by_title("Refresh").click()
    await shows(page.locator("#legend"), "continue 526")
    await expect(page.get_by_text("the newest", exact=True)).to_have_count(0)
    await page.get_by_role("button", name="Show new decisions").click()
    await expect(link(page, "the newest")).to_be_in_viewport()

    # A new module makes a new version, of which the calls so far say nothing.
    files = {"flaky.lua": lua_policy("", top='require "words"'), "lib/words.lua": "return 'first words'"}
    await tenant.ok("POST", "/v1/releases", {"files": files})
    await tenant.decide("ls")
    await link(page, "flaky").first.click()
    await shows(view, "Healthy", "lib/words.lua", "first words")
    await tenant.ok("PUT", "/v1/policies/lib/words.lua", "return 'other words'")
    await page.get_by_title("Refresh").click()
    await shows(view, "No calls", "other words")
