"""A segment as it is stored: a row of `log_segments`, and its numbered parts in `log_parts`.

Its records are in order of time, and bit N of a bitmap stands for the Nth. So a span of time is a run of bits.
"""

import re
import zlib
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, TypeVar

import msgspec

from sandhost.errors import StoreError
from sandhost.storage.log.steps import Steps
from sandhost.storage.log.sums import Sums
from sandhost.storage.tables import Tables

# Parts 0 to 255 each map some of the terms to their bitmaps.
TERM_PARTS = 256
# The records' ids and times, as arrays of 8-byte numbers.
IDS, TIMES = -1, -2
# `Sums`; and the bitmaps of its facts, with those of the verdicts apart.
SUMS, FACTS, VERDICTS = -3, -4, -5

# Up to this many bits are stored as a list of their places.
_FEW_BITS = 16
_ATTEMPTS = 5

_Result = TypeVar("_Result")


class Segment(NamedTuple):
    # Random, so that one that is built again is never taken for the old.
    id: int
    # It has all of its owner's records with `after` < id <= `last`.
    after: int
    last: int
    records: int
    earliest: float
    latest: float


class Gap(NamedTuple):
    after: int
    last: int


class _Dropped(Exception):
    """Records have expired since the segments were listed."""


_decode_bitmaps = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode
_decode_bitmap = msgspec.msgpack.Decoder(list[int] | bytes).decode
decode_sums = msgspec.msgpack.Decoder(Sums).decode


def part_of(term: str) -> int:
    """Trigrams that start with the same two characters are in one part, for a search by only those."""
    return zlib.crc32((term if len(term) > 3 else term[:2]).encode()) % TERM_PARTS


def pack(bitmap: int) -> list[int] | bytes:
    if bitmap.bit_count() > _FEW_BITS:
        return zlib.compress(bitmap.to_bytes((bitmap.bit_length() + 7) // 8), 1)
    found = []
    while bitmap:
        found.append(place := bitmap.bit_length() - 1)
        bitmap ^= 1 << place
    return found


def _unpack(data: msgspec.Raw) -> int:
    packed = _decode_bitmap(data)
    return int.from_bytes(zlib.decompress(packed)) if isinstance(packed, bytes) else sum(1 << each for each in packed)


def bitmaps(part: bytes) -> dict[str, int]:
    return {name: _unpack(data) for name, data in _decode_bitmaps(part).items()}


def bitmap_of(term: str, part: bytes) -> int:
    stored = _decode_bitmaps(part)
    if len(term) != 2:
        return _unpack(stored[term]) if term in stored else 0
    bitmap = 0
    for name, data in stored.items():
        if name.startswith(term):
            bitmap |= _unpack(data)
    return bitmap


def places(bitmap: int) -> Iterator[int]:
    return (found.start() for found in re.finditer("1", f"{bitmap:b}"[::-1]))


def earlier_than(moment: float, times: bytes) -> int:
    """A bitmap."""
    return (1 << bisect_left(memoryview(times).cast("d"), moment)) - 1


def layout(tables: Tables, after: int, last: int) -> Steps[list[Segment | Gap]]:
    """The segments and gaps that have the ids `after` < id <= `last`, in order."""
    rows = yield (
        "SELECT id, after_id, last_id, records, earliest, latest FROM log_segments"
        " WHERE tenant = $1 AND last_id > $2 AND after_id < $3 ORDER BY last_id",
        (tables.owner, after, last),
    )
    found: list[Segment | Gap] = []
    for segment in map(Segment._make, rows):
        found += [Gap(after, segment.after), segment] if after < segment.after else [segment]
        after = segment.last
    return [*found, Gap(after, last)] if after < last else found


def listed(numbers: Collection[int]) -> str:
    return ", ".join(f"{number:d}" for number in numbers)


def read_part(number: int, segments: Sequence[Segment]) -> Steps[list[bytes]]:
    """Of each segment. Use it inside `consistently`."""
    if not segments:
        return []
    ids = [segment.id for segment in segments]
    found = dict(
        (yield f"SELECT segment, data FROM log_parts WHERE part = $1 AND segment IN ({listed(ids)})", [number])
    )
    if len(found) < len(ids):
        raise _Dropped
    return [found[each] for each in ids]


def consistently(attempt: Callable[[], Steps[_Result]]) -> Steps[_Result]:
    """Starts again if a segment goes while it is being read, as its records would be missed."""
    for _ in range(_ATTEMPTS):
        try:
            return (yield from attempt())
        except _Dropped:
            continue
        except (msgspec.DecodeError, zlib.error):
            raise StoreError("the log's index is damaged; `sandhost repair --force` has it built again") from None
    raise StoreError("records of the log are being deleted; try again")
