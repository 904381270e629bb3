"""Makes a segment of the first records in a gap."""

import secrets
from array import array
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import or_

from msgspec.msgpack import encode

from sandhost.storage.database import Write
from sandhost.storage.log import segment
from sandhost.storage.log.filter import Filter, Query
from sandhost.storage.log.rows import Row, scan
from sandhost.storage.log.segment import Gap
from sandhost.storage.log.steps import Steps
from sandhost.storage.log.sums import Sums, facts_of
from sandhost.storage.log.terms import WORDY, terms_of, text_of, trigrams
from sandhost.storage.remask import ALL_MASKED
from sandhost.storage.tables import Tables

SEGMENT_RECORDS = 4096
_SEGMENT_BYTES = 8 << 20
# Of distinct words. These bound the memory that building takes, whatever the records hold.
_SEGMENT_CHARACTERS, _RECORD_CHARACTERS = 1 << 18, 1 << 15
_MOST_TRIGRAMS = 100_000
# About a millisecond's work, after which decisions get their turn.
_TURN_RECORDS, _TURN_ITEMS = 50, 100


class _Builder:
    def __init__(self) -> None:
        self.ids: list[int] = []
        self.times: list[float] = []
        self._bytes = self._characters = 0
        self._sums = Sums()
        # By what they have: the places of records in `ids`.
        self._terms: dict[str, list[int]] = defaultdict(list)
        self._words: dict[str, list[int]] = defaultdict(list)
        self._facts: dict[str, list[int]] = defaultdict(list)
        self._bits: list[int] = []

    def add(self, row: Row) -> bool:
        """Whether there is room for more."""
        record, place = row.record, len(self.ids)
        self.ids.append(row.id)
        self.times.append(record.time)
        self._bytes += len(row.text)
        terms, words, facts = terms_of(record), set(text_of(record).split()), facts_of(record)
        characters = sum(len(word) for word in words if word not in self._words)
        if characters > _RECORD_CHARACTERS:
            terms.add(WORDY)
            words, characters = set(), 0
        self._characters += characters
        for names, places in ((terms, self._terms), (words, self._words), (facts, self._facts)):
            for name in names:
                places[name].append(place)
        self._sums.note_newest(row.id, record, facts)
        return place + 1 < SEGMENT_RECORDS and self._bytes < _SEGMENT_BYTES and self._characters < _SEGMENT_CHARACTERS

    def _bitmap(self, places: Iterable[int]) -> int:
        return reduce(or_, map(self._bits.__getitem__, places))

    def parts(self) -> Steps[dict[int, bytes]]:
        order = sorted(range(len(self.ids)), key=self.times.__getitem__)
        self._bits = [0] * len(order)
        for rank, place in enumerate(order):
            self._bits[place] = 1 << rank
        terms = yield from self._text_bitmaps()
        for name, places in self._terms.items():
            terms[name] |= self._bitmap(places)
        packed: dict[int, dict[str, list[int] | bytes]] = {number: {} for number in range(segment.TERM_PARTS)}
        for count, (name, bitmap) in enumerate(terms.items()):
            packed[segment.part_of(name)][name] = segment.pack(bitmap)
            if not count % _TURN_ITEMS:
                yield None
        packed[segment.FACTS], packed[segment.VERDICTS] = {}, {}
        for count, (fact, places) in enumerate(self._facts.items()):
            part = segment.VERDICTS if fact.startswith("verdict\0") else segment.FACTS
            packed[part][fact] = segment.pack(self._bitmap(places))
            if not count % _TURN_ITEMS:
                yield None
        self._sums.add_counts({fact: len(places) for fact, places in self._facts.items()})
        return {number: encode(bitmaps) for number, bitmaps in packed.items()} | {
            segment.IDS: array("q", map(self.ids.__getitem__, order)).tobytes(),
            segment.TIMES: array("d", map(self.times.__getitem__, order)).tobytes(),
            segment.SUMS: encode(self._sums),
        }

    def _text_bitmaps(self) -> Steps[dict[str, int]]:
        """For each character, and each trigram. A word ends in a space, so that each pair starts a trigram."""
        bitmaps: dict[str, int] = defaultdict(int)
        work = 0
        for word, places in self._words.items():
            bitmap = self._bitmap(places)
            for name in {*word, *trigrams(f"{word} ")} if len(bitmaps) < _MOST_TRIGRAMS else [WORDY]:
                bitmaps[name] |= bitmap
            if (work := work + len(word) + len(places)) > 40 * _TURN_ITEMS:
                work = 0
                yield None
        return bitmaps


def build(tables: Tables, gap: Gap, is_last: bool) -> Steps[tuple[int, list[Write]] | None]:
    """The segment's last id, and what stores it. None for the last gap, until that has enough for a segment."""
    everything = Filter(Query(), tables)
    where, values = everything.where(gap.after, gap.last)
    first = f"SELECT {tables.record_size} AS size FROM decisions WHERE {where} ORDER BY id LIMIT {SEGMENT_RECORDS}"
    ((records, size),) = yield f"SELECT count(*), sum(size) FROM ({first}) AS first_rows", values
    if not records or (is_last and records < SEGMENT_RECORDS and size < _SEGMENT_BYTES):
        return None
    builder = _Builder()
    is_full = yield from scan(everything, gap, builder.add, turn=_TURN_RECORDS)
    if not builder.ids:
        return None
    parts = yield from builder.parts()
    number, last = secrets.randbits(62), builder.ids[-1] if is_full or is_last else gap.last

    # Meanwhile another replica may have indexed these records, or some may have expired.
    where, values = everything.where(gap.after, last)
    marks = [f"${len(values) + each}" for each in range(1, 8)]
    _, owner, after_id, last_id, count, _, _ = marks
    insert = (
        f"INSERT INTO log_segments SELECT {', '.join(marks)}"
        f" WHERE (SELECT count(*) FROM decisions WHERE {where}) = {count} AND NOT EXISTS ("
        f"SELECT 1 FROM log_segments WHERE tenant = {owner} AND last_id > {after_id} AND after_id < {last_id})"
        f" AND NOT EXISTS (SELECT 1 FROM remasking WHERE done < {ALL_MASKED})"
    )
    row = (*values, number, tables.owner, gap.after, last, len(builder.ids), min(builder.times), max(builder.times))
    insert_part = "INSERT INTO log_parts SELECT $1, $2, $3 WHERE EXISTS (SELECT 1 FROM log_segments WHERE id = $1)"
    return last, [(insert, [row]), (insert_part, [(number, *part) for part in parts.items()])]
