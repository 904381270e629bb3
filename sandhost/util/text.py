"""Text for people, made from text that cannot be trusted."""

import difflib
import re
import shlex
import time
from collections.abc import Iterable

# C0 and C1 controls, line separators, bidi controls, lone surrogates, and the invisible tag characters.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)
_BREAKS = re.compile("[\t\n\r]+")


def one_line(text: str, limit: int | None = None) -> str:
    """`text` as one line of at most `limit` characters that cannot steer a terminal."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    return text if text.isprintable() else _UNSAFE.sub("\ufffd", _BREAKS.sub(" ", text))


def plain_lines(text: str) -> str:
    return "\n".join("\t".join(map(one_line, line.split("\t"))) for line in text.splitlines())


def quoted(text: str) -> str:
    return f'"{one_line(text, 80)}"'


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a misspelt name, with a hint when one is close."""
    close = difflib.get_close_matches(name[:80], list(known), n=1)
    return f"unknown {what} {quoted(name)}" + (f'; did you mean "{close[0]}"?' if close else "")


def edit_command(path: object) -> str:
    """For a mistake that only the file's author can put right."""
    return f"${{EDITOR:-vi}} {shlex.quote(str(path))}"


def local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def byte_size(count: int) -> str:
    for unit, size in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= size:
            return f"{round(count / size, 1):g} {unit}"
    return f"{count} byte{'s' * (count != 1)}"
