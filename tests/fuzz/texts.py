"""Changes one place in a text, by whole words and marks."""

import random
import re

_TOKEN = re.compile(rb"\s+|[\w./=-]+|.", re.DOTALL)


def mutator(seeds):
    """A target's `mutate`, which takes its words from the seeds."""
    known = sorted({token for seed in seeds for token in _TOKEN.findall(seed)})

    def mutate(data, seed):
        chance, tokens = random.Random(seed), _TOKEN.findall(data)
        at, word = chance.randint(0, len(tokens)), chance.choice(known)
        tokens[at : at + chance.randint(0, 2)] = chance.choice([[], [word], [word, b" "], [chance.choice(seeds)]])
        return b"".join(tokens)

    return mutate


def text_of(data):
    return data.decode(errors="replace")
