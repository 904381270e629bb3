"""Reads the rows of the log that match a filter, a bounded amount at a time."""

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from sandhost.errors import StoreError
from sandhost.storage.database import Rows
from sandhost.storage.log.filter import NO_LAST_ID, Filter
from sandhost.storage.log.segment import Gap, listed
from sandhost.storage.log.steps import Steps
from sandhost.storage.records import Record, is_plain, masked
from sandhost.util import jsonio

DAMAGED = "a record of the log is damaged; `sandhost repair` mends it"
# In the table `remasking`, in place of the last id that is done: all are, and their old bytes have yet to be erased.
ALL_MASKED = 1 << 62

MOST_ROWS = 512
# Larger records are read a few at a time, as one can have megabytes.
_LARGE_BYTES, _LARGE_AT_ONCE = 16_384, 4

_decode = msgspec.json.Decoder(Record).decode


class Row(NamedTuple):
    id: int
    text: str
    record: Record

    @property
    def json(self) -> msgspec.Raw:
        """The record as it is shown. The id is its row's, which never changes and is never used again."""
        return msgspec.Raw(f'{{"id":{self.id},{self.text[1:]}')


# Takes each matching row, and returns whether it wants more.
Take = Callable[[Row], bool]


def masked_again(text: str) -> str | None:
    """None if nothing changes."""
    with contextlib.suppress(msgspec.MsgspecError):
        record = _decode(text)
        if not is_plain(record) and (safe := masked(record)) != record:
            return jsonio.encode(safe).decode()
    return None


def note_masking(wanted: Filter) -> Steps[None]:
    """Comes before `scan` and `pick`, which then mask what `remask` has not reached."""
    for (done,) in (yield "SELECT done FROM remasking", ()):
        wanted.masked_until = min(done, wanted.masked_until)


def _select(wanted: Filter, where: str, backwards: bool) -> str:
    columns = f"id, CASE WHEN {wanted.tables.record_size} <= {_LARGE_BYTES} THEN record END"
    return f"SELECT {columns} FROM decisions WHERE {where} ORDER BY id {'DESC' if backwards else 'ASC'}"


def scan(
    wanted: Filter, gap: Gap, take: Take, backwards: bool = False, first: int = MOST_ROWS, turn: int = MOST_ROWS
) -> Steps[bool]:
    """Returns whether `take` stopped it. It reads `first` rows at first, and lets other work run after each `turn`."""
    count = min(first, MOST_ROWS)
    while True:
        where, values = wanted.where(*gap)
        rows = yield f"{_select(wanted, where, backwards)} LIMIT {count:d}", values
        for start in range(0, len(rows), turn):
            if (yield from _offer(wanted, rows[start : start + turn], take)):
                return True
            yield None
        if len(rows) < count:
            return False
        gap, count = Gap(gap.after, rows[-1][0] - 1) if backwards else Gap(rows[-1][0], gap.last), MOST_ROWS


def pick(wanted: Filter, ids: Sequence[int], take: Take, backwards: bool = False) -> Steps[bool]:
    """As `scan`, for at most `MOST_ROWS` ids."""
    where, values = wanted.where(0, NO_LAST_ID, ids=listed(ids))
    return (yield from _offer(wanted, (yield _select(wanted, where, backwards), values), take))


def _offer(wanted: Filter, rows: Rows, take: Take) -> Steps[bool]:
    large: dict[int, str | None] = {}
    for place, (number, text) in enumerate(rows):
        if text is None:
            if number not in large:
                ids = [each for each, small in rows[place:] if small is None][:_LARGE_AT_ONCE]
                select = f"SELECT id, record FROM decisions WHERE id IN ({listed(ids)}) AND record != '{{}}'"
                large = dict.fromkeys(ids) | dict((yield select, ()))
            if (text := large[number]) is None:
                continue  # it has just expired
        if number > wanted.masked_until:
            text = masked_again(text) or text
        try:
            record = _decode(text)
        except msgspec.DecodeError:
            raise StoreError(DAMAGED) from None
        record.id = number
        if wanted.matches(record) and not take(Row(number, text, record)):
            return True
    return False
