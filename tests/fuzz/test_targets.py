"""A short, seeded run of each target, with no guidance."""

import importlib
import random

import pytest

from tests.fuzz import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_takes_its_seeds_and_their_mutants(name):
    target, chance = importlib.import_module(f"tests.fuzz.{name}"), random.Random(1)
    for data in target.SEEDS:
        target.check(data)
    for _ in range(300):
        data = chance.choice(target.SEEDS)
        for _ in range(3):
            target.check(data := target.mutate(data, chance.getrandbits(32)))
