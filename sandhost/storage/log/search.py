"""Finds a page of records: by the index where it has them, and row by row in its gaps."""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple

from sandhost.storage.log import rows, segment
from sandhost.storage.log.filter import Filter, Query
from sandhost.storage.log.rows import MOST_ROWS, Row
from sandhost.storage.log.segment import Gap, Segment, read_part
from sandhost.storage.log.steps import Steps
from sandhost.storage.log.terms import WORDY
from sandhost.storage.tables import Tables

_PAGE_BYTES = 4 << 20
# Segments are searched together: a few at first, as most searches end there.
_FIRST_SEGMENTS, _MOST_SEGMENTS = 4, 128
# With no more candidates than this, reading them is quicker than narrowing them further.
_FEW_CANDIDATES = 64


class Page(NamedTuple):
    rows: list[Row]
    # Whether there are further matches.
    has_more: bool


def search(tables: Tables, query: Query, limit: int, newest_first: bool) -> Steps[Page]:
    """At most `limit` records, and fewer if they are large."""
    wanted = Filter(query, tables)
    return segment.consistently(lambda: _Search(wanted, limit, newest_first).page())


class _Search:
    def __init__(self, wanted: Filter, limit: int, backwards: bool) -> None:
        self._wanted = wanted
        self._limit = limit
        self._backwards = backwards
        self._found: list[Row] = []
        self._bytes = 0

    def page(self) -> Steps[Page]:
        yield from rows.note_masking(self._wanted)
        return Page(self._found, (yield from self._run()))

    def _take(self, row: Row) -> bool:
        self._bytes += len(row.text)
        has_room = len(self._found) < self._limit and (self._bytes <= _PAGE_BYTES or not self._found)
        if has_room:
            self._found.append(row)
        return has_room

    def _run(self) -> Steps[bool]:
        query = self._wanted.query
        everything = Gap(query.after, query.before - 1)
        pieces: list[Segment | Gap] = [everything]
        if self._wanted.uses_index:
            pieces = yield from segment.layout(self._wanted.tables, *everything)
        for kind, run in groupby(reversed(pieces) if self._backwards else pieces, type):
            if kind is Gap:
                gap = next(run)
                steps = rows.scan(self._wanted, Gap(gap.after, gap.last), self._take, self._backwards, self._limit + 1)
            else:
                segments = (each for each in run if isinstance(each, Segment))
                steps = self._search(
                    each for each in segments if each.latest >= query.since and each.earliest < query.until
                )
            if (yield from steps):
                return True
        return False

    def _search(self, segments: Iterator[Segment]) -> Steps[bool]:
        count = _FIRST_SEGMENTS
        while batch := list(islice(segments, count)):
            candidates = yield from self._candidates(batch)
            ids = self._ids(candidates, (yield from read_part(segment.IDS, list(candidates))))
            at_once = min(self._limit + 1 - len(self._found), MOST_ROWS)
            while some := list(islice(ids, at_once)):
                if (yield from rows.pick(self._wanted, some, self._take, self._backwards)):
                    return True
                at_once = MOST_ROWS
            count = min(8 * count, _MOST_SEGMENTS)
        return False

    def _ids(self, candidates: dict[Segment, int], parts: list[bytes]) -> Iterator[int]:
        query = self._wanted.query
        for bitmap, part in zip(candidates.values(), parts, strict=True):
            ids = map(memoryview(part).cast("q").__getitem__, segment.places(bitmap))
            yield from sorted((each for each in ids if query.after < each < query.before), reverse=self._backwards)

    def _candidates(self, segments: list[Segment]) -> Steps[dict[Segment, int]]:
        """By segment: a bitmap that has each of its matches."""
        query = self._wanted.query
        candidates = {each: (1 << each.records) - 1 for each in segments}
        cut = [each for each in segments if each.earliest < query.since or each.latest >= query.until]
        for each, times in zip(cut, (yield from read_part(segment.TIMES, cut)), strict=True):
            candidates[each] = segment.earlier_than(query.until, times) & ~segment.earlier_than(query.since, times)
        wordy: dict[Segment, int] = {}
        for terms in self._wanted.index_choices():
            if sum(bitmap.bit_count() for bitmap in candidates.values()) <= _FEW_CANDIDATES:
                break
            left = [each for each, bitmap in candidates.items() if bitmap]
            having = dict.fromkeys(left, 0)
            for term in terms:
                if term == WORDY:
                    wordy = found = wordy or (yield from self._bitmaps(term, left))
                else:
                    found = yield from self._bitmaps(term, left)
                having = {each: bitmap | found[each] for each, bitmap in having.items()}
            candidates = {each: candidates[each] & bitmap for each, bitmap in having.items()}
        return {each: bitmap for each, bitmap in candidates.items() if bitmap}

    def _bitmaps(self, term: str, segments: list[Segment]) -> Steps[dict[Segment, int]]:
        parts = yield from read_part(segment.part_of(term), segments)
        return {each: segment.bitmap_of(term, part) for each, part in zip(segments, parts, strict=True)}
