"""An event as a worker takes it."""

from typing import Any

import cbor2
import msgspec

from sandhost.errors import PolicyFault
from sandhost.util.jsonio import Json

_LONG_TEXT = 1 << 16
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


def pack_repeating(event: Json, text: object) -> Packed:
    """A view repeats the event's longest text. If that is long, it travels once, as a shared value of CBOR."""
    if not isinstance(text, str) or len(text) < _LONG_TEXT:
        data = pack(event)
        return Packed(data, len(data))
    tags: list[cbor2.CBORTag] = []
    data = pack(_with_tags(event, text, tags))
    return Packed(data, len(data) + (len(tags) - 1) * (len(text) if text.isascii() else len(text.encode())))


def _with_tags(value: Any, text: str, tags: list[cbor2.CBORTag]) -> Any:
    if value is text:
        tags.append(cbor2.CBORTag(_SHARED, 0) if tags else cbor2.CBORTag(_SHAREABLE, text))
        return tags[-1]
    if isinstance(value, dict):
        return {key: _with_tags(item, text, tags) for key, item in value.items()}
    return [_with_tags(item, text, tags) for item in value] if isinstance(value, list) else value
