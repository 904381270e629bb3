"""JSON as agents really send it."""

import gc
import re
from typing import Any, TypeVar

import msgspec

from sandhost.errors import BadInput
from sandhost.util.text import unknown

Json = dict[str, Any]
_Struct = TypeVar("_Struct", bound=msgspec.Struct)

MOST_VALUES = 500_000

_CONTAINERS = (dict, list, tuple)
_SHALLOW_LEVELS, _NARROW_ITEMS = 8, 64

encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode

# Matches whole escapes, so that an escaped backslash or a proper pair is never taken for a lone surrogate.
_ESCAPE = re.compile(rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


class TooDeep(BadInput):
    pass


class TooManyValues(BadInput):
    pass


def check_value_count(data: bytes | bytearray) -> None:
    """Decoding takes time and memory by the value, however short each is. Counting them takes little."""
    if len(data) <= MOST_VALUES or _separators(data) <= MOST_VALUES:
        return
    # What is inside strings does not count. A value has at most two of them, with its key.
    plain = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    if plain.count(b'"') > 4 * MOST_VALUES or _separators(b"".join(plain.split(b'"')[::2])) > MOST_VALUES:
        raise TooManyValues(f"the JSON has more than {MOST_VALUES:,} values")


def _separators(data: bytes | bytearray) -> int:
    return data.count(b",") + data.count(b"[") + data.count(b"{")


def decode(data: bytes | bytearray) -> Any:
    try:
        try:
            return _decode(data)
        except msgspec.DecodeError:
            # JavaScript writes half a surrogate pair when it cuts a string, and runs it as U+FFFD.
            return _decode(_ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], data))
    except RecursionError:
        raise TooDeep("the JSON is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"not valid JSON: {error}") from None


def decode_head(data: bytes | bytearray, key: str, depth: int) -> Any:
    """What precedes the member `key`, `depth` objects down: enough to answer a message too big to read whole."""
    head, found, _ = data[:65536].partition(f'"{key}"'.encode())
    return decode(bytes(head + found + b":{}" + b"}" * depth))


def convert(fields: object, kind: type[_Struct]) -> _Struct:
    """Raises `BadInput`, with a hint for a misspelt key."""
    for key in as_object(fields):
        if key not in kind.__struct_fields__:
            raise BadInput(unknown("key", key, kind.__struct_fields__))
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise BadInput(str(error)) from None


def convert_query(fields: object, kind: type[_Struct]) -> _Struct:
    """For a URL's query, where every value is text."""
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"the query: {error}") from None


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def deeper_than(value: Any, levels: int) -> bool:
    """Whether the list or dict `value` nests more than `levels` deep."""
    # The collector lists a whole level in one call, which settles it for the usual small and shallow value.
    level = [value]
    for _ in range(min(levels, _SHALLOW_LEVELS)):
        level = gc.get_referents(*level)
        if not level:
            return False
        if len(level) > _NARROW_ITEMS:
            break
    return _reaches(value, levels)


def _reaches(value: Any, levels: int) -> bool:
    if not levels:
        return True
    for item in value.values() if isinstance(value, dict) else value:
        if type(item) is not str and isinstance(item, _CONTAINERS) and _reaches(item, levels - 1):
            return True
    return False
