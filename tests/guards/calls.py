"""Tool calls for the guards to judge. They are data, and none is ever run."""

from sandhost import Event

HOME = "/home/user"
ROOT = f"{HOME}/project"


async def verdict(host, call, cwd=ROOT, root=ROOT):
    """`call` is a shell line, or an ACP tool call."""
    if isinstance(call, str):
        call = {"kind": "execute", "rawInput": {"command": call}}
    decision = await host.decide(Event("tool:permission", {"toolCall": call}, root, cwd, HOME, project=root))
    assert decision.faults == [], call
    return decision.verdict


async def wrong(host, by_verdict, **place):
    """The calls that get another verdict than the one they are listed under."""
    found = [(call, got, await verdict(host, call, **place)) for got, calls in by_verdict.items() for call in calls]
    return [(call, got) for call, expected, got in found if got != expected]
