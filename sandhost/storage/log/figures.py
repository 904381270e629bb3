"""Counts verdicts over time, and each policy's calls, faults and times. Every record of the period counts."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping

import msgspec

from sandhost.storage.log import rows, segment
from sandhost.storage.log.filter import NO_LAST_ID, Filter, Query
from sandhost.storage.log.rows import Row
from sandhost.storage.log.segment import Gap, Segment, read_part
from sandhost.storage.log.steps import Steps
from sandhost.storage.log.sums import VERDICT_FACTS, Sums, facts_of
from sandhost.storage.tables import Tables

_BUCKETS = 48
_SEGMENTS_AT_ONCE = 64
_TURN_RECORDS = 128

# By policy: the SHA-256 of the version that runs now.
Versions = Mapping[str, str | None]


class LastFault(msgspec.Struct):
    id: int
    time: float
    kind: str
    message: str


class Health(msgspec.Struct):
    calls: int = 0
    # The calls that faulted: all, those of the version that runs now, and the rest.
    faults: int = 0
    current_faults: int = 0
    older_faults: int = 0
    # How often it decided each verdict, would have in audit mode, and stopped a call by each rule.
    verdicts: dict[str, int] = {}
    audit: dict[str, int] = {}
    rules: dict[str, int] = {}
    p50_ms: float | msgspec.UnsetType = msgspec.UNSET
    p99_ms: float | msgspec.UnsetType = msgspec.UNSET
    last_call: float | msgspec.UnsetType = msgspec.UNSET
    # Of the version that runs now.
    last_fault: LastFault | msgspec.UnsetType = msgspec.UNSET


class Figures(msgspec.Struct):
    start: float
    # The length of each period in `verdicts`.
    seconds: float
    verdicts: list[dict[str, int]]
    policies: dict[str, Health]


def figures(tables: Tables, hours: float, versions: Versions) -> Steps[Figures]:
    seconds = hours * 3600 / _BUCKETS
    start = (time.time() // seconds + 1 - _BUCKETS) * seconds
    return segment.consistently(lambda: _Tally(tables, start, seconds).figures(versions))


class _Tally:
    def __init__(self, tables: Tables, start: float, seconds: float) -> None:
        self._wanted = Filter(Query(since=start), tables)
        self._start, self._seconds = start, seconds
        self._verdicts: list[Counter[str]] = [Counter() for _ in range(_BUCKETS)]
        self._sums = Sums()
        # Those of the records that are in no segment.
        self._facts: Counter[str] = Counter()

    def figures(self, versions: Versions) -> Steps[Figures]:
        pieces = yield from segment.layout(self._wanted.tables, 0, NO_LAST_ID)
        segments = [each for each in pieces if isinstance(each, Segment) and each.latest >= self._start]
        for first in range(0, len(segments), _SEGMENTS_AT_ONCE):
            yield from self._add_segments(segments[first : first + _SEGMENTS_AT_ONCE])
        for gap in (each for each in pieces if isinstance(each, Gap)):
            yield from rows.scan(self._wanted, gap, self._add_row, turn=_TURN_RECORDS)
        self._sums.add_counts(self._facts)
        policies = self._health(versions)
        yield from self._add_last_faults(policies, versions)
        return Figures(self._start, self._seconds, [dict(+counts) for counts in self._verdicts], policies)

    def _bucket(self, moment: float) -> int:
        """The last also takes what a replica with a fast clock has logged."""
        return max(0, min(int((moment - self._start) // self._seconds), _BUCKETS - 1))

    def _add_row(self, row: Row) -> bool:
        record, facts = row.record, facts_of(row.record)
        self._verdicts[self._bucket(record.time)][record.verdict] += 1
        for fact in facts:
            self._facts[fact] += 1
        self._sums.note_newest(row.id, record, facts)
        return True

    def _add_segments(self, segments: list[Segment]) -> Steps[None]:
        early = [each for each in segments if each.earliest < self._start]
        spread = [
            each for each in segments if each in early or self._bucket(each.earliest) != self._bucket(each.latest)
        ]
        times = dict(zip(spread, (yield from read_part(segment.TIMES, spread)), strict=True))
        verdicts = dict(zip(spread, (yield from read_part(segment.VERDICTS, spread)), strict=True))
        facts = dict(zip(early, (yield from read_part(segment.FACTS, early)), strict=True))
        for each, part in zip(segments, (yield from read_part(segment.SUMS, segments)), strict=True):
            sums = segment.decode_sums(part)
            if each in verdicts:
                self._spread_verdicts(each, times[each], verdicts[each])
            else:
                totals = {verdict: sums.counts.get(fact, 0) for verdict, fact in VERDICT_FACTS.items()}
                self._verdicts[self._bucket(each.latest)].update(totals)
            if each in facts:
                within = ~segment.earlier_than(self._start, times[each])
                sums.counts, sums.times = {}, {}
                sums.add_counts(
                    {fact: (bits & within).bit_count() for fact, bits in segment.bitmaps(facts[each]).items()}
                )
                yield None
            self._sums.add(sums, self._start)

    def _spread_verdicts(self, spread: Segment, times: bytes, part: bytes) -> None:
        first, last, bitmaps = self._bucket(spread.earliest), self._bucket(spread.latest), segment.bitmaps(part)
        counted = segment.earlier_than(self._start, times)
        for bucket in range(first, last + 1):
            upto = -1 if bucket == last else segment.earlier_than(self._start + (bucket + 1) * self._seconds, times)
            for fact, bitmap in bitmaps.items():
                self._verdicts[bucket][_value(fact)] += (bitmap & upto & ~counted).bit_count()
            counted = upto

    def _health(self, versions: Versions) -> dict[str, Health]:
        policies: dict[str, Health] = defaultdict(Health)
        for fact, count in self._sums.counts.items():
            kind, value, name = fact.split("\0", 2)
            if kind == "fault":
                policies[name].faults += count
                policies[name].current_faults += count * _is_current(fact, versions)
                policies[name].older_faults = policies[name].faults - policies[name].current_faults
            elif kind != "verdict":
                health = policies[name]
                {"decided": health.verdicts, "audit": health.audit, "rule": health.rules}[kind][value] = count
        for name in self._sums.times:
            health = policies[name]
            health.calls, health.p50_ms, health.p99_ms = self._sums.latency(name)
            health.last_call = self._sums.newest_calls[name][0]
        return dict(policies)

    def _add_last_faults(self, policies: dict[str, Health], versions: Versions) -> Steps[None]:
        newest = sorted((stamp, fact) for fact, stamp in self._sums.newest_faults.items())
        ids = {fact.split("\0", 2)[2]: number for (_, number), fact in newest if _is_current(fact, versions)}

        def take(row: Row) -> bool:
            for fault in row.record.faults:
                if ids.get(fault.policy) == row.id:
                    policies[fault.policy].last_fault = LastFault(row.id, row.record.time, fault.kind, fault.message)
            return True

        if ids:
            yield from rows.note_masking(self._wanted)
            yield from rows.pick(self._wanted, list(ids.values()), take)


def _value(fact: str) -> str:
    return fact.split("\0", 2)[1]


def _is_current(fault: str, versions: Versions) -> bool:
    """The host's own faults, and a removed policy's, have no version to compare with."""
    _, version, name = fault.split("\0", 2)
    return name not in versions or version == (versions[name] or "")
