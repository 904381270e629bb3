"""Reads TOML, with errors that name their line."""

import json
import re
import tomllib
from collections.abc import Iterable
from typing import Any

from sandhost.errors import BadInput

_CONFLICT = re.compile(r"^(?:<{7}|={7}|>{7})(?!\S)", re.MULTILINE)
# `tomllib` takes time and memory by the square of a dotted key's parts.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){100}""")


def parse_toml(text: str, file: str) -> dict[str, Any]:
    if long_key := _LONG_KEY.search(text):
        raise BadInput(f"{file}:{_line_at(text, long_key.start())}: nested too deeply")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if conflict := _CONFLICT.search(text):
            line = _line_at(text, conflict.start())
            raise BadInput(f"{file}:{line}: a merge conflict; keep one side, and delete the markers") from None
        found = re.search(r"at line (\d+)", str(error))
        raise BadInput(f"{file}:{found[1] if found else len(text.splitlines())}: {error}") from None
    except RecursionError:
        raise BadInput(f"{file}: nested too deeply") from None
    except ValueError:
        raise BadInput(f"{file}: has a number with too many digits") from None


def toml_value(value: Any) -> str:
    """JSON data as TOML on one line, for the person to paste."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{toml_key(key)} = {toml_value(item)}' for key, item in value.items())} }}"
    # JSON leaves DEL bare, which TOML refuses, and other characters that the person could not see.
    return re.sub(r"[^ -~]", lambda found: _visible(found[0]), json.dumps(value, ensure_ascii=False))


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    code = ord(character)
    return f"\\U{code:08x}" if code > 0xFFFF else f"\\u{code:04x}"


def toml_key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else toml_value(key)


def line_of(text: str, keys: Iterable[str]) -> int:
    """The line of a nested key: `tomllib` keeps no positions, so each key is sought after the one before."""
    position = 0
    for key in keys:
        if found := re.compile(rf"^[^#\n]*?(?<![\w-]){re.escape(key)}(?![\w-])", re.MULTILINE).search(text, position):
            position = found.start()
    return _line_at(text, position)


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
