"""What `sandhost push --dry-run` prints of the tenant's logged calls."""

import time
from itertools import islice
from typing import Any

import click
import msgspec

from sandhost.adapters.servers import ServerLink
from sandhost.authoring.dry_run import DryRun
from sandhost.cli.admin import newest_first
from sandhost.cli.author import print_skipped
from sandhost.cli.common import run_async, say, verdict_text
from sandhost.cli.log import record_json, what_was_judged
from sandhost.config.entry import Entry
from sandhost.config.parse import settings_from
from sandhost.server.releases import Library
from sandhost.server.rules import entries_of
from sandhost.storage.records import Record
from sandhost.util.text import one_line

_DEFAULT_SECONDS = 7 * 86400
_MOST_CALLS = 50_000
_MOST_SHOWN = 100


def show_effect(link: ServerLink, before: dict[str, Any], after: dict[str, Any], since: float) -> dict[str, Any]:
    """Returns the same for `--json`, with every call that would change."""
    records = _logged_calls(link, since or time.time() - _DEFAULT_SECONDS)
    dry_run = DryRun(_enabled(before), _enabled(after))
    changed = run_async(_print_differences(dry_run, records))
    which = f"the newest {_MOST_CALLS:,} logged calls" if len(records) >= _MOST_CALLS else "the logged calls"
    period = "" if since else " of the last 7 days"
    say(f"Of {which}{period}, {len(changed)} of {dry_run.replayed} would get another verdict")
    if dry_run.skipped:
        say(f"{dry_run.skipped.total()} more could not be reproduced")
    print_skipped(dry_run.skipped)
    return {"replayed": dry_run.replayed, "skipped": dry_run.skipped, "changed": changed}


def _enabled(fields: dict[str, Any]) -> list[Entry]:
    library = msgspec.convert(fields, Library)
    entries = entries_of(library, lambda name: settings_from(name, library.settings.get(name, {})))
    return [entry for entry in entries if entry.enabled]


def _logged_calls(link: ServerLink, since: float) -> list[Record]:
    """Oldest first, for the policies that keep state."""
    logged = newest_first(link, f"/v1/decisions?hook=tool:permission&since={since:f}&limit=1000", "decisions")
    return [msgspec.convert(fields, Record) for fields in islice(logged, _MOST_CALLS)][::-1]


async def _print_differences(dry_run: DryRun, records: list[Record]) -> list[dict[str, Any]]:
    changed = []
    async for record, before, after, reason in dry_run.differences(records):
        changed.append({"before": before, "after": after, "reason": reason, "record": record_json(record)})
        if len(changed) <= _MOST_SHOWN:
            who = f"  ({one_line(record.user)})" if record.user else ""
            click.echo(f"{verdict_text(before)} -> {verdict_text(after)}  {what_was_judged(record)}{who}")
            if reason:
                click.secho(f"{'':22}{one_line(reason)}", dim=True)
    if len(changed) > _MOST_SHOWN:
        say(f"and {len(changed) - _MOST_SHOWN} more")
    return changed
