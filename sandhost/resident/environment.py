"""An agent's variables, as the relay sends them."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property


class Environment(Mapping[str, str]):
    """Parsed only if a task needs it. Its `repr` shows nothing, as it holds API keys."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    @cached_property
    def _variables(self) -> dict[str, str]:
        words = os.fsdecode(self._data).split("\0")
        half = len(words) // 2
        return dict(zip(words[:half], words[half:], strict=False))

    def __getitem__(self, name: str) -> str:
        return self._variables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)
