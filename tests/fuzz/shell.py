"""A shell line is only ever parsed, never run. The parser describes it or says that it cannot, and raises nothing."""

import json
import random
import re
from pathlib import Path

import cbor2

from sandhost.library import shell

CASES = sorted((Path(__file__).parents[1] / "guards").glob("*.jsonl"))
SEEDS = [json.loads(line)["command"].encode() for path in CASES for line in path.read_text().splitlines()]
TOKEN = re.compile(rb"\s+|[\w./=-]+|.", re.DOTALL)
TOKENS = sorted({token for seed in SEEDS for token in TOKEN.findall(seed)})


def check(data):
    line = shell.parse(data.decode(errors="replace"), "/home/user/project", "/home/user")
    cbor2.dumps(line)
    assert all(isinstance(word, str) for command in line["commands"] for word in command["argv"])


def mutate(data, seed):
    chance, tokens = random.Random(seed), TOKEN.findall(data)
    at = chance.randint(0, len(tokens))
    tokens[at : at + chance.randint(0, 2)] = chance.choice([[], [chance.choice(TOKENS), b" "], [chance.choice(SEEDS)]])
    return b"".join(tokens)
