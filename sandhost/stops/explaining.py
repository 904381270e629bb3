"""`sandhost why`: a stop, and each way to allow it."""

import json
import time
from pathlib import Path

import tomlkit

from sandhost.stops.allowing import rule_name, why_not
from sandhost.stops.finding import root_of
from sandhost.storage.allowances import Scope
from sandhost.storage.records import Record
from sandhost.util.text import one_line, plain_lines

_MOST_LINES = 20


def ways_to_allow(stop: Record) -> dict[str, str]:
    """By command: what it allows."""
    rule = rule_name(stop.policy, stop.rule)
    meanings: dict[Scope, str] = {
        "once": f"this very {'call' if stop.tool else 'prompt'}, once, in the next ten minutes",
        "session": f"{rule}, for that session",
        "project": f"{rule}, in {root_of(stop)}",
        "always": f"{rule}, everywhere",
    }
    return {
        f"sandhost allow {stop.id}{f' --{scope}' * (scope != 'once')}": meaning
        for scope, meaning in meanings.items()
        if not why_not(stop, scope)
    }


def table_of(policy: str | None) -> str:
    return f"[policies.{tomlkit.key(policy or '').as_string()}]"


def setting_lines(stop: Record) -> list[str]:
    """The policy's own suggestion, as lines of its table."""
    return [f"config.{key} = {json.dumps([value], ensure_ascii=False)}" for key, value in stop.unless.items()]


def explain(stop: Record, config_file: Path) -> list[str]:
    moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(stop.time))
    tool = stop.tool
    call = plain_lines(tool.summary if tool else "a prompt").splitlines()
    facts = [("Call", call[0] if call else ""), *(("", line) for line in call[1:_MOST_LINES])]
    facts += [("", "…")] * (len(call) > _MOST_LINES)
    facts += [("Folder", folder) for folder in filter(None, [(tool and tool.cwd) or stop.cwd])]
    facts += [("Policy", f"{stop.policy}{f', rule {stop.rule}' * bool(stop.rule)}"), ("Reason", stop.reason or "")]
    verb = "was asked about" if stop.verdict == "ask" else "was stopped"
    lines = [f"Stop {stop.id}: {stop.agent} {verb} at {moment}", *(f"  {name:7} {text}" for name, text in facts), ""]

    ways = ways_to_allow(stop)
    if not ways:
        return [*map(one_line, lines), f"It cannot be allowed: {why_not(stop, 'once')}."]
    width = max(map(len, ways))
    lines += ["To allow it, run one of these, or send it as a prompt in that session:"]
    lines += (f"  {command:{width}}   {meaning}" for command, meaning in ways.items())
    settings = [f"{line}   # allows just this; add to the list if there is one" for line in setting_lines(stop)]
    settings += ['mode = "ask"   # asks you, where it would block'] * (stop.verdict == "block" and tool is not None)
    if settings and len(ways) > 1:
        lines += [f"Or add a line under {table_of(stop.policy)} in {config_file}:", *(f"  {line}" for line in settings)]
    return list(map(one_line, lines))
