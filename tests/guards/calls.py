"""Tool calls for the guards to judge. They are data, and none is ever run."""

import tomlkit

from sandhost import Event
from sandhost.resources import BUNDLED_POLICIES

BUNDLED = sorted(path.stem for path in BUNDLED_POLICIES.glob("*.lua") if "." not in path.stem)
HOME = "/home/user"
ROOT = f"{HOME}/project"


async def verdict(host, call, cwd=ROOT, root=ROOT):
    """`call` is a shell line, or an ACP tool call."""
    if isinstance(call, str):
        call = {"kind": "execute", "rawInput": {"command": call}}
    decision = await host.decide(Event("tool:permission", {"toolCall": call}, root, cwd, HOME, project=root))
    assert decision.faults == [], str(call)[:300]
    return decision.verdict


async def wrong(host, by_verdict, **place):
    """The calls that get another verdict than the one they are listed under."""
    found = [(call, got, await verdict(host, call, **place)) for got, calls in by_verdict.items() for call in calls]
    return [(call, got) for call, expected, got in found if got != expected]


def file_tool(kind, *paths):
    return {"kind": kind, "rawInput": {"paths": list(paths)}}


async def configured(home, open_host, policy, **config):
    """A host with one bundled policy, and these settings for it."""
    settings = {"enabled": True, "grants": ["approve"] * (policy == "auto-approve"), "config": config}
    home.root.mkdir(parents=True, exist_ok=True)
    (home.root / "config.toml").write_text(tomlkit.dumps({"policies": {policy: settings}}))
    return await open_host()
