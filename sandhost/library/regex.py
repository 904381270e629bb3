"""Regular expressions in linear time, by RE2."""

from functools import lru_cache
from typing import Any

import re2

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.max_mem = 2 << 20


@lru_cache(64)
def compiled(pattern: str) -> Any:
    """Works on bytes, for which re2 need not convert offsets."""
    try:
        return re2.compile(pattern.encode(), _OPTIONS)
    except re2.error as error:
        problem = error.args[0]
        raise ValueError(problem.decode(errors="replace") if isinstance(problem, bytes) else problem) from None


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")


def _described(match: Any) -> dict[str, Any]:
    return {
        "text": _text(match[0]),
        "groups": [_text(group) for group in match.groups()],
        "named": {
            name if isinstance(name, str) else _text(name): _text(group)
            for name, group in match.groupdict().items()
            if group is not None
        },
    }


def test(pattern: str, text: str) -> bool:
    return compiled(pattern).search(text.encode()) is not None


def all_match(tests: list[list[Any]]) -> bool:
    """Whether each `[pattern, texts]` has a text that matches. Every pattern is compiled, to show its mistakes."""
    searches = [(compiled(pattern).search, texts) for pattern, texts in tests]
    return all(any(search(text.encode()) for text in texts) for search, texts in searches)


def find(pattern: str, text: str) -> dict[str, Any] | None:
    match = compiled(pattern).search(text.encode())
    return _described(match) if match else None


def find_all(pattern: str, text: str) -> list[dict[str, Any]]:
    return [_described(match) for match in compiled(pattern).finditer(text.encode())]


def replace(pattern: str, text: str, replacement: str) -> str:
    return _text(compiled(pattern).sub(replacement.encode(), text.encode()))


def split(pattern: str, text: str) -> list[str]:
    return [_text(part) for part in compiled(pattern).split(text.encode())]


def escape(text: str) -> str:
    return str(re2.escape(text))
