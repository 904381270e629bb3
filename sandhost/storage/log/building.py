"""Makes segments of records. This runs in a process of its own, which `indexer` starts and gives the rows."""

import signal
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce
from operator import or_

import msgspec
from msgspec.msgpack import encode

from sandhost.storage.log import segment
from sandhost.storage.log.sums import Sums, facts_of
from sandhost.storage.log.terms import WORDY, terms_of, text_of, trigrams
from sandhost.storage.records import Record

# Of distinct words. These bound the memory that building takes, whatever the records hold.
_SEGMENT_CHARACTERS, _RECORD_CHARACTERS = 1 << 18, 1 << 15
_MOST_TRIGRAMS = 100_000


class NewSegment(msgspec.Struct):
    last_id: int
    records: int
    earliest: float
    latest: float
    parts: dict[int, bytes]


class _Builder:
    def __init__(self) -> None:
        self.ids: list[int] = []
        self.times: list[float] = []
        self._characters = 0
        self._sums = Sums()
        # By what they have: the places of records in `ids`.
        self._terms: dict[str, list[int]] = defaultdict(list)
        self._words: dict[str, list[int]] = defaultdict(list)
        self._facts: dict[str, list[int]] = defaultdict(list)
        self._bits: list[int] = []

    def add(self, number: int, record: Record) -> None:
        place = len(self.ids)
        self.ids.append(number)
        self.times.append(record.time)
        terms, words, facts = terms_of(record), set(text_of(record).split()), facts_of(record)
        characters = sum(len(word) for word in words if word not in self._words)
        if characters > _RECORD_CHARACTERS:
            terms.add(WORDY)
            words, characters = set(), 0
        self._characters += characters
        for names, places in ((terms, self._terms), (words, self._words), (facts, self._facts)):
            for name in names:
                places[name].append(place)
        self._sums.note_newest(number, record, facts)

    @property
    def is_full(self) -> bool:
        return self._characters >= _SEGMENT_CHARACTERS

    def finish(self) -> NewSegment:
        return NewSegment(self.ids[-1], len(self.ids), min(self.times), max(self.times), self._parts())

    def _bitmap(self, places: Iterable[int]) -> int:
        return reduce(or_, map(self._bits.__getitem__, places))

    def _parts(self) -> dict[int, bytes]:
        order = sorted(range(len(self.ids)), key=self.times.__getitem__)
        self._bits = [0] * len(order)
        for rank, place in enumerate(order):
            self._bits[place] = 1 << rank
        terms = self._text_bitmaps()
        for name, places in self._terms.items():
            terms[name] |= self._bitmap(places)
        packed: dict[int, dict[str, list[int] | bytes]] = {number: {} for number in range(segment.TERM_PARTS)}
        for name, bitmap in terms.items():
            packed[segment.part_of(name)][name] = segment.pack(bitmap)
        packed[segment.FACTS], packed[segment.VERDICTS] = {}, {}
        for fact, places in self._facts.items():
            part = segment.VERDICTS if fact.startswith("verdict\0") else segment.FACTS
            packed[part][fact] = segment.pack(self._bitmap(places))
        self._sums.add_counts({fact: len(places) for fact, places in self._facts.items()})
        return {number: encode(bitmaps) for number, bitmaps in packed.items()} | {
            segment.IDS: array("q", map(self.ids.__getitem__, order)).tobytes(),
            segment.TIMES: array("d", map(self.times.__getitem__, order)).tobytes(),
            segment.SUMS: encode(self._sums),
        }

    def _text_bitmaps(self) -> dict[str, int]:
        """For each character, and each trigram. A word ends in a space, so that each pair starts a trigram."""
        bitmaps: dict[str, int] = defaultdict(int)
        for word, places in self._words.items():
            bitmap = self._bitmap(places)
            for name in {*word, *trigrams(f"{word} ")} if len(bitmaps) < _MOST_TRIGRAMS else [WORDY]:
                bitmaps[name] |= bitmap
        return bitmaps


def _segments_of(rows: list[tuple[int, str]]) -> Iterator[NewSegment]:
    """One, unless the records have very many different words."""
    builder, decode = _Builder(), msgspec.json.Decoder(Record).decode
    for number, text in rows:
        if builder.is_full:
            yield builder.finish()
            builder = _Builder()
        builder.add(number, decode(text))
    yield builder.finish()


def main() -> None:
    """Each message comes after its length. Rows with a damaged record are answered with None."""
    incoming, outgoing = sys.stdin.buffer, sys.stdout.buffer
    while (length := int.from_bytes(incoming.read(4))) and len(data := incoming.read(length)) == length:
        try:
            reply = encode(list(_segments_of(msgspec.msgpack.decode(data))))
        except msgspec.DecodeError:
            reply = encode(None)
        outgoing.write(len(reply).to_bytes(4) + reply)
        outgoing.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # to end quietly if its host has been killed
    main()
