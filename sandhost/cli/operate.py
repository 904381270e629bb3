"""Commands about the resident host and the health of the setup."""

import sys

import click

from sandhost.cli.common import json_option, print_json, say, verdict_text
from sandhost.util.text import one_line


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show whether the resident host is running."""
    from sandhost.home import Home
    from sandhost.relay import control

    home = Home.locate()
    found = control.status(home)
    if as_json:
        print_json(found or {"running": False, "pid": None})
    elif found is None:
        say("The host is not running. The next hook call starts it.")
    else:
        say(f"sandhost {found['version']} has been running for {found['uptime_seconds']} s, as process {found['pid']}")
        say(f"Policies: {', '.join(found['policies']) or 'none'}")
        for problem in found["problems"]:
            say(f"Did not load: {problem}")
        say(f"Its log is {home.host_log}")


@click.command()
def reload() -> None:
    """Load every policy anew in the resident host."""
    from sandhost.home import Home
    from sandhost.relay import control

    home = Home.locate()
    if control.status(home) is None:
        say("The host is not running. It loads the policies when it starts.")
        return
    found = control.ask(home, "reload")
    say(f"Running: {', '.join(found['policies']) or 'no policies'}")
    for problem in found["problems"]:
        say(problem, error=True)
    sys.exit(1 if found["problems"] else 0)


@click.command()
def stop() -> None:
    """End the resident host.

    The next hook call starts another.
    """
    from sandhost.home import Home
    from sandhost.relay import control

    pid = control.stop(Home.locate())
    say(f"Stopped process {pid}." if pid else "The host is not running.")


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@json_option
@click.argument("command", metavar="COMMAND", nargs=-1, required=True)
def check(as_json: bool, command: tuple[str, ...]) -> None:
    """Show what the policies say to a shell command.

    The command is not run, and no state or log entry is kept. Exits 0 if it may run, else 1.
    """
    import shlex

    from sandhost.cli.in_force import print_settings, settings_here, settings_json
    from sandhost.home import Home
    from sandhost.relay import control

    # After a whole line in quotes, it cannot be meant for that command.
    if command[1:] == ("--json",) and len(command[0].split()) > 1:
        command, as_json = command[:1], True
    found = control.ask(Home.locate(), "check", command[0] if len(command) == 1 else shlex.join(command))
    decision = found["decision"]
    verdict = decision["verdict"]
    settings = settings_here(Home.locate())
    if as_json:
        print_json(decision | ({"in_force": settings_json(settings)} if settings else {}))
    else:
        why = ": ".join(filter(None, (decision.get("policy"), decision.get("reason"))))
        why += f" [{decision['rule']}]" if "rule" in decision else ""
        why = why or (
            "no policy objects" if found["judged"] else "no active policy judges commands; see `sandhost list`"
        )
        click.echo(f"{verdict_text(verdict)}  {one_line(why)}")
        if "event" in decision:
            say(f"rewritten to: {decision['event']['toolCall'].get('rawInput', {}).get('command')}")
        for entry in decision.get("audit", ()):
            say(f"in audit mode, {entry['policy']} would {entry['verdict']}: {entry.get('reason', '')}")
        notes = [
            *(fault["message"] for fault in decision.get("faults", ())),
            *(m["text"] for m in decision.get("messages", ())),
        ]
        for note in dict.fromkeys(notes):
            if note != decision.get("reason"):
                say(note)
        print_settings(settings)
    sys.exit(0 if verdict in ("continue", "approve") else 1)


@click.command()
def doctor() -> None:
    """Check the jail, the policies and each installed hook.

    Exits 1 if something is broken.
    """
    from sandhost.doctor import examine
    from sandhost.doctor.managed import prepare_user
    from sandhost.home import Home

    prepare_user(Home.locate())
    colours = {"ok": "green", "note": "blue", "warn": "yellow", "FAIL": "red"}
    failed = False
    for finding in examine(Home.locate()):
        level, text = finding.level, finding.text
        click.echo(f"{click.style(f'{level:4}', fg=colours[level])}  {one_line(text)}")
        failed |= level == "FAIL"
    sys.exit(1 if failed else 0)


COMMANDS = (status, reload, stop, check, doctor)
