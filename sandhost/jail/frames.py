"""Reading what a worker sent. A worker may have been taken over, so this yields plain data or raises."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NoReturn

import cbor2
import msgspec

from sandhost.errors import PolicyFault
from sandhost.worker.wire import NOTHING


class BadFrame(Exception):
    pass


class Done(msgspec.Struct, array_like=True, tag="done"):
    answer: bytes
    # None if the script left its state alone.
    state: bytes | None


class Failed(msgspec.Struct, array_like=True, tag="fault"):
    kind: Literal["error", "memory", "size", "load"]
    message: str
    line: int | None


class Ask(msgspec.Struct, array_like=True, tag="ask"):
    """The script waits for the host's reply."""

    # A host call's name, or "raw".
    operation: str
    payload: bytes


class Tell(msgspec.Struct, array_like=True, tag="tell"):
    """The script goes on without a reply."""

    operation: Literal["log", "notify", "emit", "command"]
    payload: bytes


NOTHING_DONE = Done(NOTHING, None)

_Frame = Done | Failed | Ask | Tell
_KINDS = {"done": Done, "fault": Failed, "ask": Ask, "tell": Tell}


def _refuse_tag(*_: object) -> NoReturn:
    raise ValueError("tags are not plain data")


class _OnlyBigIntegers(Mapping[int, Any]):
    """Takes the place of cbor2's tag decoders, which would build regular expressions, sets and more."""

    def __getitem__(self, tag: int) -> Any:
        if tag in (2, 3):
            raise KeyError(tag)
        return _refuse_tag

    def __iter__(self) -> Iterator[int]:
        return iter(())

    def __len__(self) -> int:
        return 0


_TAGS = _OnlyBigIntegers()


def _loads(data: bytes, depth: int) -> Any:
    return cbor2.loads(
        data,
        semantic_decoders=_TAGS,
        max_depth=depth,
        allow_indefinite=False,
        allow_duplicate_keys=False,
        strict_hashable_types=True,
        value_sharing=False,
    )


def read_frame(data: bytes) -> _Frame:
    try:
        fields = _loads(data, 1)
        frame: _Frame = msgspec.convert(fields, _KINDS[fields[0]], builtin_types=(bytes,))
    except (cbor2.CBORError, msgspec.ValidationError, LookupError, TypeError) as error:
        raise BadFrame(str(error)[:200]) from None
    return frame


def read_value(data: bytes, name: str, depth: int) -> Any:
    """A value inside a frame. Strings that are not UTF-8 come back as bytes; see `check_json`."""
    try:
        return _loads(data, depth)
    except cbor2.CBORError as error:
        raise PolicyFault("size" if "depth" in str(error) else "error", f"{name} cannot be read: {error}") from None


def check_json(value: Any, name: str) -> None:
    """Faults, naming the field, unless `value` is JSON data."""
    if found := _find_problem(value):
        raise PolicyFault("error", f"{name}{found}")


def _find_problem(value: Any) -> str | None:
    kind = type(value)
    if kind is dict:
        for key, item in value.items():
            if type(key) is not str:
                return " has a key that is not valid UTF-8"
            if type(item) is not str and (found := _find_problem(item)):
                return f".{key[:40]}{found}"
    elif kind is list:
        for index, item in enumerate(value, 1):
            if type(item) is not str and (found := _find_problem(item)):
                return f"[{index}]{found}"
    elif kind is float:
        return None if math.isfinite(value) else " is not a finite number"
    elif kind is int:
        return None if value.bit_length() < 14_000 else " is too large a number"
    elif kind is bytes:
        return " is not valid UTF-8"
    elif value is not None and kind not in (str, bool):
        return " is not JSON data"
    return None


def readable(value: object) -> object:
    """Text that is only shown may have been cut inside a character, which is no reason to lose it."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value
