"""A shell line is only ever parsed, never run. What follows a delete cannot hide it, unless the parser says so."""

import json
from pathlib import Path

import cbor2

from sandhost.library import shell
from tests.fuzz.texts import mutator, text_of
from tests.guards.calls import HOME, ROOT

CASES = sorted((Path(__file__).parents[1] / "guards").glob("*.jsonl"))
SEEDS = [json.loads(line)["command"].encode() for path in CASES for line in path.read_text().splitlines()]
CANARY = "/srv/canary"
mutate = mutator(SEEDS)


def check_sees_the_delete(line):
    cbor2.dumps(line)
    assert all(isinstance(word, str) for command in line["commands"] for word in command["argv"])
    deleted = [file["path"] for command in line["commands"] for file in command["files"] if file["access"] == "delete"]
    assert CANARY in deleted or any(each["kind"] == "syntax" for each in line["unresolved"])


def check(data):
    check_sees_the_delete(shell.parse(f"rm -rf {CANARY}\n{text_of(data)}", ROOT, HOME))
