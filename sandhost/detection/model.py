"""What the parts of the detector share."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import re2

# How sure a finding is. A weak one has a secret's place but not its looks, as in `PASSWORD=postgres`.
NO, WEAK, LIKELY, CERTAIN = range(4)

# Where it starts and ends, in bytes; how sure it is; its kind.
Finding = tuple[int, int, int, str]


class Reader(NamedTuple):
    """RE2 finds the few spots that are worth a closer look, in linear time, and `read` looks at each."""

    trigger: str
    # Takes the text and the trigger's span. It looks only a bounded way past what it finds.
    read: Callable[[bytes, int, int], Iterable[Finding]]
    # Of one `read`, in units of about 3 µs.
    cost: int
    # Harmless text may have its trigger on every line, so it gives up before it could use up a search's budget.
    is_guess: bool = False


@cache
def compiled(pattern: str) -> re.Pattern[bytes]:
    """On first use, as most processes never meet a secret."""
    return re.compile(pattern.encode())


def _options() -> Any:
    options = re2.Options()
    options.encoding, options.never_capture, options.log_errors = re2.Options.Encoding.LATIN1, True, False
    # With RE2's usual 8 MiB, varied text makes it drop its automaton and build it anew, which takes most of the time.
    options.max_mem = 24 << 20
    return options


@cache
def finder(pattern: str) -> Any:
    return re2.compile(pattern.encode(), _options())


def screen_of(patterns: Iterable[str]) -> Any:
    """Its `Match` tells in one pass which of the patterns occur."""
    screen = re2.Set.SearchSet(_options())
    for pattern in patterns:
        screen.Add(pattern.encode())
    screen.Compile()
    return screen


def either(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"
