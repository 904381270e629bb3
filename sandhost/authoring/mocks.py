"""Checks a case's mocks. One with a typo would stand for something else, and the case would prove nothing."""

from collections.abc import Collection

from sandhost.disk.messages import Facts
from sandhost.errors import BadInput
from sandhost.util.jsonio import Json
from sandhost.util.text import quoted, unknown

# By call to the host: the keys of its result, or else the result's type. That of `rpc` can be anything.
_KEYS: dict[str, Collection[str]] = {
    "fetch": ("ok", "status", "headers", "body", "error"),
    "run": ("ok", "code", "output", "error", "truncated", "skipped", "timedOut", "cancelled", "unavailable"),
    "inspect": Facts.__struct_encode_fields__,
}
_TYPES = {"read": (str, "a text"), "keep": (str, "a text"), "allowed": (bool, "true or false")}


def check_mocks(mocks: dict[str, Json]) -> None:
    for call, results in mocks.items():
        kind, name = (dict, "a table") if call in _KEYS else _TYPES.get(call, (object, ""))
        for subject, result in results.items():
            place = f"the mock of {call} for {quoted(subject)}"
            if not isinstance(result, kind):
                raise BadInput(f"{place} must be {name}")
            for key in result if isinstance(result, dict) and call in _KEYS else ():
                if key not in _KEYS[call]:
                    raise BadInput(f"{place}: {unknown('key', key, _KEYS[call])}")
