"""Only what the person typed is taken for `sandhost allow`, and the guard knows each prompt that would be."""

import re

from lupa.lua54 import LuaRuntime

from sandhost.library import regex
from sandhost.resources import BUNDLED_POLICIES
from sandhost.stops.chat import words_of
from tests.fuzz.texts import mutator, text_of
from tests.stops.test_typed_text import WRAPPED
from tests.support.events import prompt

TYPED = ["sandhost allow", "`$ Sandhost allow #7 --always`.", "/sandhost allow --revoke=3", "sandhost why 2"]
SEEDS = [typed.encode() for typed in TYPED]
SEEDS += [wrapper.format(typed=typed, quoted="a").encode() for _, wrapper in WRAPPED for typed in TYPED[:2]]
AGENTS = sorted({agent for agent, _ in WRAPPED})
LIFTS = re.compile(r"allow( --session| --project| --always| #?\d+)*")
mutate = mutator(SEEDS)

# The guard's own module, outside the jail, so that it is quick enough.
is_guarded = LuaRuntime().execute(
    """local folder, test = ...
    package.path = folder .. "/?.lua"
    package.loaded["sandhost.re"] = { test = test }
    local control = require "lib.guard.control"
    return function(text) return control.tool({ kind = "other", input = { prompt = text } }) end""",
    str(BUNDLED_POLICIES),
    regex.test,
)


def check(data):
    text = text_of(data)
    for agent, wrapper in WRAPPED:
        assert words_of(prompt(wrapper.format(typed="explain this", quoted=text), agent=agent)) is None, wrapper
    for agent in AGENTS:
        if LIFTS.fullmatch(" ".join(words_of(prompt(text, agent=agent)) or ())):
            assert is_guarded(text), agent
