"""Runs the two policies in this folder over a session put together from recorded agent traffic."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from sandhost.cli.common import verdict_text

ARGUMENTS = ["run", "demo/rules.lua", "demo/runaway.lua", "--allow", "approve", "--events", "demo/session.jsonl"]

os.chdir(Path(__file__).parents[1])
click.echo(f"$ sandhost {' '.join(ARGUMENTS)}\n")
with tempfile.TemporaryDirectory() as home:
    command = [sys.executable, "-m", "sandhost", *ARGUMENTS]
    done = subprocess.run(command, env=os.environ | {"SANDHOST_HOME": home}, capture_output=True, text=True)
if done.returncode:
    sys.exit(done.stderr)

for line, answer in zip(Path(ARGUMENTS[-1]).read_text().splitlines(), done.stdout.splitlines(), strict=True):
    event, decision = json.loads(line)["event"], json.loads(answer)
    what = f"$ {event['toolCall']['rawInput']['command']}" if "toolCall" in event else f"> {event['prompt'][0]['text']}"
    verdict = verdict_text(decision["verdict"])
    click.echo(f"{what:16} {verdict} {decision.get('reason') or decision.get('policy', '')}")
