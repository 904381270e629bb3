"""`sandhost why`: a stop, and each way to allow it."""

from pathlib import Path
from urllib.parse import urlencode

from sandhost.config.projects import is_project_name
from sandhost.config.toml import toml_key, toml_value
from sandhost.model.decisions import HOST
from sandhost.stops.allowing import rule_name, why_not
from sandhost.stops.finding import project_of
from sandhost.storage.allowances import Scope
from sandhost.storage.records import Record
from sandhost.util.text import local_time, one_line, plain_lines

_MOST_LINES = 20
# By how much the server's clock may differ.
_CLOCK_SECONDS = 120


def ways_to_allow(stop: Record) -> dict[str, str]:
    """By command: what it allows."""
    rule = rule_name(stop.policy, stop.rule)
    meanings: dict[Scope, str] = {
        "once": f"this very {'call' if stop.tool else 'prompt'}, once, in the next ten minutes",
        "session": f"{rule}, for that session",
        "project": f"{rule}, in {project_of(stop)}",
        "always": f"{rule}, everywhere",
    }
    return {
        f"sandhost allow {stop.id}{f' --{scope}' * (scope != 'once')}": meaning
        for scope, meaning in meanings.items()
        if not why_not(stop, scope)
    }


def _table(policy: str | None, root: str | None = None) -> str:
    keys = [*(("projects", root) if root and not is_project_name(policy or "") else ()), "policies", policy or ""]
    return f"[{'.'.join(map(toml_key, keys))}]"


def setting_lines(stop: Record) -> tuple[str, ...]:
    """The policy's own suggestion, as a table for the stop's project."""
    lines = [f"config.{key} = {toml_value([value])}" for key, value in stop.unless.items()]
    return (_table(stop.policy, project_of(stop)), *lines) if lines else ()


def _address_on_server(stop: Record) -> str:
    """A search of the server's page. The record's id there is not known here, and offline it has none yet."""
    period = {"since": int(stop.time) - _CLOCK_SECONDS, "until": int(stop.time) + _CLOCK_SECONDS}
    filters = {"session": stop.session, "policy": stop.policy, "verdict": stop.verdict} | period
    return f"{stop.server}/#/decisions?{urlencode(filters, errors='replace')}"


def explain(stop: Record, config_file: Path) -> list[str]:
    moment = local_time(stop.time)
    tool = stop.tool
    call = plain_lines(tool.summary if tool else "a prompt").splitlines()
    facts = [("Call", call[0] if call else ""), *(("", line) for line in call[1:_MOST_LINES])]
    facts += [("", "…")] * (len(call) > _MOST_LINES)
    facts += [("Folder", folder) for folder in filter(None, [(tool and tool.cwd) or stop.cwd])]
    facts += [("Policy", f"{stop.policy}{f', rule {stop.rule}' * bool(stop.rule)}"), ("Reason", stop.reason or "")]
    if stop.server:
        is_cached = stop.offline and stop.policy != HOST
        facts += [("Server", stop.server + ", by this machine's copy of its policy, as it was offline" * is_cached)]
    verb = "was asked about" if stop.verdict == "ask" else "was stopped"
    lines = [f"Stop {stop.id}: {stop.agent} {verb} at {moment}", *(f"  {name:7} {text}" for name, text in facts), ""]

    ways = ways_to_allow(stop)
    if not ways:
        lines = [*map(one_line, lines), f"It cannot be allowed: {why_not(stop, 'once')}."]
        if stop.server and stop.policy != HOST:
            lines.append(f"Its admin finds it{', once it is delivered,' * stop.offline} at {_address_on_server(stop)}")
        return lines
    width = max(map(len, ways))
    lines += ["To allow it, run one of these, or send it as a prompt in that session:"]
    lines += (f"  {command:{width}}   {meaning}" for command, meaning in ways.items())
    if settings := setting_lines(stop):
        lines += [f"To allow just this for good, add to {config_file}:", *(f"  {line}" for line in settings)]
    if stop.verdict == "block" and tool and len(ways) > 1:
        lines += [f'To be asked where it would block, put mode = "ask" under {_table(stop.policy)} in {config_file}.']
    return list(map(one_line, lines))
