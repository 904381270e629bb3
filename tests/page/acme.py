"""What the tenant of the page's tests has been through."""

from tests.server.conftest import line
from tests.support.home import lua_policy

MARKUP = "<img src=x onerror=alert(1)>"
HERE_DOCUMENT = "cat > notes.txt <<EOF\n" + "a line of the notes\n" * 600 + "EOF\ngit push --force origin main"
FILLERS = 110

_RULES = """
local command = event.tool.command or ""
if command:find("--force", 1, true) then return { block = true, rule = "git.force", reason = "No force pushes" } end
if command:find("^sudo") then return { ask = true, rule = "root", reason = "It needs root" } end
if command:find("<img") then return { block = true, reason = command } end
if command == "npm install" then event.tool.command = "pnpm install" return { transform = event } end
"""
_TRIAL = 'if event.tool.command == "curl example.com" then return { block = true, reason = "No curl" } end'


def _after_tools(body):
    return lua_policy({"tool:post": body})


async def _send(tenant, event, user="laptop-17"):
    return await tenant.ok("POST", "/v1/events", event, user)


def _call(kind, session="work", **call):
    event = {"toolCall": {"toolCallId": "c1", "kind": kind, **call}}
    return {"hook": "tool:permission", "session": session, "event": event, "cwd": "/srv/shop", "agent": "claude"}


async def play(tenant):
    for name, role in (("laptop-17", "agent"), ("ci", "agent"), ("auditor", "reader")):
        tenant.tokens[name] = await tenant.new_token(name, role)

    await tenant.put("mended", _after_tools("error('the first version')"))
    await tenant.put("broken", _after_tools("error('no such field')"))
    for _ in range(3):
        await _send(tenant, line("make", "finished", hook="tool:post"))
    files = {
        "mended.lua": _after_tools("return nil"),
        "rules.lua": lua_policy(_RULES, ["transform"]),
        "trial.lua": lua_policy(_TRIAL),
        "ungranted.lua": lua_policy({"turn:end": "return nil"}, ["approve"]),
    }
    settings = {"rules": {"grants": ["transform"], "offline": True}, "trial": {"mode": "audit"}}
    await tenant.ok("POST", "/v1/releases", {"files": files, "settings": settings, "message": "Guard the pushes"})
    await _send(tenant, line("make", "finished", hook="tool:post"))

    for number in range(FILLERS):
        await _send(tenant, line(f"echo filler {number}", "build", agent="codex"), "ci")
    for command in ("sudo make install", "curl example.com", HERE_DOCUMENT, "npm install", "echo one\r\necho two"):
        await _send(tenant, _call("execute", rawInput={"command": command}))
    for kind in ("edit", "delete"):
        await _send(tenant, _call(kind, locations=[{"path": "/srv/shop/app.py"}]))
    await _send(tenant, _call("other", title="mcp__github__create_issue", rawInput={"title": "A bug"}))
    await _send(tenant, line(f"echo {MARKUP} \u202egnp.exe \x1b[2J", MARKUP, agent=MARKUP))
