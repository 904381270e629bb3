"""What the functions of a script return, as far as its text shows."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Return(NamedTuple):
    """A table that is written out, or with no keys a constant."""

    line: int
    keys: tuple[str, ...] = ()
    false_key: str | None = None


@dataclass
class Function:
    returns: list[Return] = field(default_factory=list)
    # The functions whose result it returns.
    passes_on: list[str] = field(default_factory=list)


class Outline(dict[str, Function]):
    """By a function's name, or the key that it is the value of."""

    def add(self, name: str, function: Function) -> None:
        # Which of two with one name is meant would take a compiler to tell.
        self[name] = Function() if name in self else function
