"""An event as a worker takes it."""

from typing import Any

import cbor2
import msgspec

from sandhost.errors import PolicyFault
from sandhost.util import jsonio
from sandhost.util.jsonio import Json

_LARGE = 1 << 16
_SHAREABLE, _SHARED = 28, 29


class Packed(msgspec.Struct, frozen=True):
    data: bytes
    # With each text counted as often as the script sees it. Limits grow with this.
    size: int

    @classmethod
    def of(cls, value: Any) -> "Packed":
        data = pack(value)
        return cls(data, len(data))


def pack(value: Any) -> bytes:
    try:
        return cbor2.dumps(value)
    except (cbor2.CBORError, UnicodeError) as error:
        raise PolicyFault("error", f"the event is not JSON data: {error}") from None


def pack_repeating(event: Json, text: object, tool_input: object = None) -> Packed:
    """A view repeats the event's longest text and its tool's input. If large, each travels once, as a shared value."""
    sizes = {}
    if isinstance(text, str) and len(text) >= _LARGE:
        sizes[id(text)] = len(text) if text.isascii() else len(text.encode(errors="replace"))
    has_text = bool(sizes)
    if tool_input and (size := _rough_size(tool_input)) >= _LARGE:
        sizes[id(tool_input)] = size
    if not sizes:
        data = pack(event)
        return Packed(data, len(data))
    numbers: dict[int, int] = {}
    repeats = []

    def tagged(value: Any) -> Any:
        if (key := id(value)) in numbers:
            repeats.append(sizes[key])
            return cbor2.CBORTag(_SHARED, numbers[key])
        if key not in sizes:
            return inside(value)
        numbers[key] = len(numbers)
        return cbor2.CBORTag(_SHAREABLE, inside(value) if has_text else value)

    def inside(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: tagged(item) for name, item in value.items()}
        return list(map(tagged, value)) if isinstance(value, list) else value

    data = pack(tagged(event))
    return Packed(data, len(data) + sum(repeats))


def _rough_size(value: object) -> int:
    try:
        return len(jsonio.encode(value))
    except (TypeError, ValueError):
        return 0  # `pack` says what is wrong
