"""Outputs and resumes, where the person's policies and a server's both have a say."""

from sandhost.config.schema import DEFAULT_GUARDS
from sandhost.model.results import REDACTED
from tests.agents.calls import hook, recorded, relay_command, send
from tests.support.home import lua_policy, sandhost

GRANTS = ["redact", "control", "context"]


def policy(word, first_block):
    count = "ctx.state.n = (ctx.state.n or 0) + 1"
    context = f'"{word[0]} found the first at " .. tostring(event.tool.output:find("alpha"))'
    return {
        "tool:post": f'return {{ redact = {{ "{word}" }}, context = {context} }}',
        "turn:end": f"{count} if ctx.state.n >= {first_block} then return {{ block = true }} end",
    }


async def test_both_redact_and_they_cannot_take_turns_at_resuming(serve, home):
    server = await serve()
    tenant = server.tenant()
    await tenant.put("theirs", lua_policy(policy("beta", 2), GRANTS), grants=GRANTS)
    home.root = home.user / "sandhost"
    home.policies = home.root / "policies"
    home.policies.mkdir(parents=True)
    home.configure(policies={name: {"enabled": False} for name in DEFAULT_GUARDS})
    home.policy("mine", policy("alpha", 1), GRANTS)
    environment = {"HOME": home.user, "SANDHOST_HOME": home.root}
    sandhost("install", "claude", "--server", server.url, "--token", tenant.tokens["token"], env=environment)

    def after(text):
        payload = recorded("claude-code/PostToolUse-Bash", tool_response={"stdout": text})
        return send(relay_command(home, "claude"), payload)["hookSpecificOutput"]

    try:
        answer = after("alpha beta")
        assert answer["updatedToolOutput"] == {"stdout": f"{REDACTED} {REDACTED}"}
        assert answer["additionalContext"] == "a found the first at 1\n\nb found the first at nil"
        assert "cannot replace" in hook(home, "claude-code/PostToolUseFailure-Bash", error="beta")["systemMessage"]
        assert ["decision" in hook(home, "claude-code/Stop") for _ in range(4)] == [True, True, True, False]
        await server.stop()
        assert after("gamma")["updatedToolOutput"] == {"stdout": REDACTED}
    finally:
        sandhost("stop", env=environment)
