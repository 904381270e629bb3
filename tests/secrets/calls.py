"""Events for the `secrets` guard. Their commands are data, and none is ever run."""

from sandhost import Event
from sandhost.model.results import REDACTED
from tests.guards.calls import HOME, ROOT

GRANTS = ["redact", "inspect", "read:/**", "explain"]


def call_of(call):
    return {"kind": "execute", "rawInput": {"command": call}} if isinstance(call, str) else call


def before(call, root=ROOT, **fields):
    return Event("tool:permission", {"toolCall": call_of(call)}, str(root), root, HOME, project=root, **fields)


def after(call, output, session="s", **fields):
    payload = {"toolCallId": "c1", "status": "completed", **call_of(call), "rawOutput": {"stdout": output}}
    return Event("tool:post", payload, session, ROOT, HOME, project=ROOT, **fields)


async def read_by_model(host, output, call="tail app.log"):
    decision = await host.decide(after(call, output))
    assert decision.faults == []
    return decision.event["rawOutput"]["stdout"] if decision.event else output


async def rule(host, call, **fields):
    """That stops the call, if one does."""
    decision = await host.decide(before(call, **fields))
    assert decision.faults == [], call
    return decision.rule


async def misjudged(host, by_rule, **fields):
    found = [(call, await rule(host, call, **fields), wanted) for wanted, calls in by_rule.items() for call in calls]
    return [(call, got) for call, got, wanted in found if got != wanted]


def write(content, path="a.py"):
    return {"kind": "edit", "rawInput": {"path": path, "content": content}}


def hidden(text, *secrets):
    for secret in secrets:
        text = text.replace(secret, REDACTED)
    return text
