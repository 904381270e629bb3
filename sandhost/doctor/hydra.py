"""Checks sandhost's entry in hydra's config."""

import os
import shlex
import subprocess
from collections.abc import Generator, Iterator
from typing import Any

from sandhost.adapters.hydra.needs import NEVER_DELIVERED
from sandhost.doctor.finding import Finding, fail, note, ok, warn
from sandhost.doctor.hooks import was_installed
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.install.hydra import NAME, config_path
from sandhost.policies.policy import Policy
from sandhost.relay.client import DEADLINE_SECONDS
from sandhost.util.jsonfile import STRICT, dig, read_json, rough_text
from sandhost.util.jsonio import as_list, as_text
from sandhost.util.text import edit_command


def check_hydra(home: Home, policies: list[Policy]) -> Generator[Finding, None, bool]:
    """Returns whether sandhost is installed there."""
    path = config_path()
    try:
        config = read_json(path, STRICT)
    except BadInput as error:
        is_ours = NAME in rough_text(path)
        yield fail(f"hydra: {error}", edit_command(path)) if is_ours else warn(str(error))
        return is_ours
    if dig(config, "transformers", NAME) is None:
        if is_gone := was_installed(home, path):
            yield fail(f"hydra: sandhost is gone from {path}", "sandhost install hydra")
        return is_gone
    problems = [fail(f"hydra: {problem}", "sandhost install hydra") for problem in _problems(home, config)]
    yield from problems or [ok(f"hydra: registered in {path}, and the command starts")]
    if NAME in (defaults := as_list(config.get("defaultTransformers"))) and defaults[0] != NAME:
        yield warn(f"hydra: {defaults[0]} comes before sandhost in defaultTransformers, and can approve a call unseen")
    if os.environ.get("SANDHOST_HOME") and not dig(config, "transformers", NAME, "env", "SANDHOST_HOME"):
        yield warn(f"hydra: its config does not name your SANDHOST_HOME, {home.settings}; run `sandhost install hydra`")
    yield note("hydra: lets everything through while its transformer is down")
    for policy in policies:
        for hook in filter(policy.hooks.__contains__, NEVER_DELIVERED):
            yield note(f"hydra: never sends {hook} ({policy.name})")
    return True


def _problems(home: Home, config: dict[str, Any]) -> Iterator[str]:
    entry = config["transformers"][NAME]
    if dig(entry, "enabled") is False:
        yield f"sandhost is disabled in {config_path()}"
    if NAME not in as_list(config.get("defaultTransformers")):
        yield f"sandhost is not among the defaultTransformers in {config_path()}, so no session gets it"
    if (folder := as_text(dig(entry, "env", "SANDHOST_HOME"))) and Home.locate(folder) != home:
        yield f"it uses the policies in {folder}, not those in {home.settings}"
    command = [str(word) for word in as_list(dig(entry, "command"))] or [NAME]
    try:
        done = subprocess.run([*command, "--version"], capture_output=True, check=True, timeout=DEADLINE_SECONDS)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        yield f"its command does not start ({error})"
    else:
        if not done.stdout.startswith(NAME.encode()):
            yield f"its command, {shlex.join(command)}, is not sandhost"
