import pytest

from tests.contract.interfaces import needs

pytestmark = pytest.mark.asyncio(loop_scope="module")

# Each blocks whatever it is called with, so an event that passes has reached neither.
POLICIES = {
    "in-lua.lua": r"""
local function refuse() return { block = true, reason = "seen by Lua" } end
return {
  permissions = { "explain" },
  match = {
    ["tool:permission"] = { kind = "execute", command = [[\brm\b]] },
    ["prompt:pre"] = { text = "^secret" },
  },
  hooks = { ["tool:permission"] = refuse, ["prompt:pre"] = refuse },
}
""",
    "in-starlark.star": """
def refuse(event, ctx):
    return {"block": True, "reason": "seen by Starlark"}

policy = {
    "permissions": ["explain"],
    "match": {
        "tool:permission": {"kind": ["edit", "delete"], "command": "ls"},
        "prompt:pre": {"text": "(?i)classified"},
    },
    "hooks": {"tool:permission": refuse, "prompt:pre": refuse},
}
""",
}
# The client's method, what it sends, and who must see that.
CASES = [
    ("ask", "cd build && rm notes.txt", "Lua"),
    ("ask", "git log --format=oneline", None),
    ("ask", "ls", None),
    ("ask", "secret", None),
    ("prompt", "secret plans", "Lua"),
    ("prompt", "no secret: rm it", None),
    ("prompt", "this is CLASSIFIED", "Starlark"),
]


@needs("no dialect")
async def test_a_policy_is_called_only_for_events_that_match_all_of_its_filter(interface, started, session):
    async with started(interface, POLICIES) as client:
        for method, text, language in CASES:
            answer = await getattr(client, method)(text, session)
            assert answer.verdict == ("block" if language else "continue"), (text, answer)
            assert not language or f"seen by {language}" in answer.reason
