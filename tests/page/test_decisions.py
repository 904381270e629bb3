"""Finding out why a call was stopped."""

import re
import time
from datetime import datetime
from zoneinfo import ZoneInfo

from playwright.async_api import expect

from tests.page.acme import FILLERS, MARKUP
from tests.page.conftest import PHONE, fits, in_shared_loop, link, rows, shows, sign_in
from tests.support.home import lua_policy

pytestmark = in_shared_loop


async def enter(page, label, text):
    field = page.get_by_label(label, exact=True)
    await field.fill(text)
    await field.press("Enter")


async def test_a_row_tells_one_call_from_another_and_all_of_it_is_text(reader):
    hostile, mcp, delete, edit, crlf, rewritten, long, audited, asked = (rows(reader).nth(row) for row in range(9))
    await shows(mcp, "github \u203a create_issue")
    await shows(delete, "delete", "/srv/shop/app.py")
    await shows(edit, "edit", "/srv/shop/app.py")
    await shows(crlf, "echo one ↵ echo two")
    await shows(rewritten, "npm install", "rewritten to pnpm install")
    await shows(long, "block", "git push --force origin main", "rules · git.force", "No force pushes", "laptop-17")
    await shows(audited, "continue", "would block", "trial", "No curl")
    await shows(asked, "ask", "It needs root", "claude")
    await shows(hostile, f"echo {MARKUP} U+202Egnp.exe U+001B[2J")

    view = reader.locator("#view")
    await hostile.get_by_role("link").click()
    await shows(view, "Blocked by rules")
    # The command, the reason, the agent and the session.
    assert (await view.inner_text()).count(MARKUP) == 4
    assert not re.search("[\u202e\x1b]", await reader.content())
    await expect(view.locator("img")).to_have_count(0)
    await reader.go_back()
    await crlf.get_by_role("link").click()
    await expect(view.locator("pre")).to_have_text("echo one\necho two")
    await expect(view.locator(".control")).to_have_count(0)


async def test_filters_are_kept_in_the_address(reader):
    await reader.get_by_role("searchbox").press_sequentially("FORCE origin")
    await expect(rows(reader)).to_have_count(1)
    await reader.reload()
    await expect(reader.get_by_role("searchbox")).to_have_value("FORCE origin")
    await expect(rows(reader)).to_have_count(1)
    await link(reader, "Clear filters").click()
    await link(reader, "Stops").click()
    await expect(rows(reader)).to_have_count(3)
    await reader.get_by_role("button", name="Filters").click()
    await enter(reader, "User", "ci")
    await shows(reader.get_by_role("status"), "No decision matches.")
    await expect(reader.get_by_role("columnheader")).to_have_count(0)
    assert reader.url.endswith("#/decisions?verdict=block%2Cask&user=ci")
    await reader.go_back()
    await expect(rows(reader)).to_have_count(3)
    await expect(reader.get_by_label("User", exact=True)).to_have_value("")
    await reader.go_forward()
    await expect(reader.get_by_label("User", exact=True)).to_have_value("ci")
    await expect(rows(reader)).to_have_count(0)
    await link(reader, "User ci").click()
    await expect(rows(reader)).to_have_count(3)

    for label, value, count in [
        ("Rule", "root", 1),
        ("Policy", "broken", 4),
        ("Policy", "trial", 1),
        ("Agent", "claude", 8),
        ("Session", "finished", 4),
        ("Hook", "tool:post", 4),
    ]:
        await link(reader, "Clear filters").click()
        await expect(rows(reader)).to_have_count(50)
        await enter(reader, label, value)
        await expect(rows(reader)).to_have_count(count)

    # In the browser's own time zone.
    soon = datetime.fromtimestamp(time.time() + 600, ZoneInfo("Asia/Kolkata")).strftime("%Y-%m-%dT%H:%M")
    await reader.get_by_label("From").fill(soon)
    await expect(rows(reader)).to_have_count(0)
    assert 540 <= int(re.search(r"since=(\d+)", reader.url)[1]) - time.time() + 60 <= 660
    await reader.get_by_label("Period").select_option("Last hour")
    await expect(rows(reader)).to_have_count(4)
    await reader.get_by_label("Until").fill("2020-01-01T00:00")
    await expect(rows(reader)).to_have_count(0)
    await link(reader, "Clear filters").click()
    await link(reader, "Audit").click()
    await expect(rows(reader)).to_have_text([re.compile("would block")])


async def test_a_decision_has_its_own_address_and_the_list_keeps_its_place(reader, proxy):
    view = reader.locator("#view")
    await reader.get_by_role("link", name="git push --force").press("Enter")
    await shows(view.locator(".outcome"), "Blocked by rules", "No force pushes", "git.force")
    await shows(view.locator("pre"), "cat > notes.txt", "git push --force origin main")
    await shows(view, "too long to keep whole", "/srv/shop", "laptop-17", "release 3", "sudo make install", "app.py")
    await expect(view.get_by_text("sandhost allow")).to_have_count(0)

    # A new tab needs no second sign-in.
    other = await reader.context.new_page()
    await other.goto(reader.url)
    await shows(other.locator(".outcome"), "No force pushes")
    for address, text in [
        ("decisions/999999", "no such decision"),
        ("decisions/%zz", "Go to the decisions"),
        ("nowhere", "no such page"),
        ("decisions?since=soon", "not valid"),
    ]:
        await other.goto(f"{proxy.url}#/{address}")
        await shows(other.locator("#view"), text)
    await other.close()

    await reader.go_back()
    await reader.get_by_role("button", name="Older").dblclick()
    await expect(rows(reader).nth(99)).to_be_attached()
    chosen = reader.get_by_role("link", name="echo filler 30", exact=True)
    await chosen.click()
    await shows(view, "Let through")
    await reader.go_back()
    await expect(chosen).to_be_focused()
    await expect(chosen).to_be_in_viewport()
    fillers = re.findall(r"filler (\d+)", await view.inner_text())
    assert list(map(int, fillers)) == list(range(FILLERS))[::-1][: len(fillers)]


async def test_what_a_laptop_decided_is_told_apart(page, hosted, proxy):
    tenant, outcome = hosted.tenant("laptops"), page.locator(".outcome")
    await tenant.put("theirs", lua_policy('return { ask = true, reason = "Are you sure?" }'))
    await tenant.decide("make clean", laptop={"outcome": {"verdict": "block", "policy": "mine", "reason": "Not here"}})
    late = {"time": time.time() - 2 * 86400, "agent": "codex", "session": "train", "hook": "prompt:pre"}
    late |= {"verdict": "block", "duration_ms": 1}
    await tenant.ok("POST", "/v1/offline/decisions", {"decisions": {"a" * 32: late}}, "token")
    await page.goto(proxy.url)
    await sign_in(page, tenant.tokens["admin_token"])
    await expect(rows(page)).to_contain_text(["A prompt offline", "make clean from the laptop"])
    await link(page, "make clean").click()
    await shows(outcome, "Blocked by mine", "Not here", "The server's own was ask theirs: Are you sure?")
    await page.go_back()
    await link(page, "A prompt").click()
    await shows(outcome, "Decided offline")


async def test_on_a_phone(reader, proxy):
    await reader.set_viewport_size(PHONE)
    await link(reader, "Stops").click()
    await expect(rows(reader)).to_have_count(3)
    row = rows(reader).filter(has_text="git.force")
    for part in (row.locator("code"), row.get_by_text("No force pushes")):
        await expect(part).to_be_in_viewport(ratio=1)
    await reader.get_by_role("button", name="Filters").click()
    assert await fits(reader)
    await row.get_by_role("link").click()
    await shows(reader.locator("#view"), "Before and after")
    assert await fits(reader)
    for address, text in [
        ("policies", "Failing"),
        ("policies/rules", "Source"),
        ("releases", "Guard"),
        ("releases/3", "@@"),
    ]:
        await reader.goto(f"{proxy.url}#/{address}")
        await shows(reader.locator("#view"), text)
        assert await fits(reader), address
