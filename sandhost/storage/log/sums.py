"""What records add to the figures, in a form that is quick to add up."""

import math
from bisect import bisect
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from typing import get_args

import msgspec

from sandhost.model.decisions import STOPS, Verdict
from sandhost.storage.records import Record

VERDICT_FACTS = {verdict: f"verdict\0{verdict}\0" for verdict in get_args(Verdict)}

# A policy's times are counted in steps of 5%.
_STEPS_PER_E = 20
_SHORTEST_MS, _LONGEST_MS = 0.001, 1e7
# A histogram is one long integer, with this many bytes for the count of each step. So to add two is one addition.
_STEP_BYTES = 4


class Sums(msgspec.Struct, array_like=True):
    # By fact, but for times.
    counts: dict[str, int] = {}
    # By policy: the histogram of its times.
    times: dict[str, bytes] = {}
    # The time and id of the newest record: for each fact of a fault, and for each policy's calls.
    newest_faults: dict[str, tuple[float, int]] = {}
    newest_calls: dict[str, tuple[float, int]] = {}

    def note_newest(self, number: int, record: Record, facts: list[str]) -> None:
        stamp = (record.time, number)
        for policy in record.policy_ms:
            if stamp > self.newest_calls.setdefault(policy, stamp):
                self.newest_calls[policy] = stamp
        for fact in facts if record.faults else ():
            if fact.startswith("fault\0") and stamp > self.newest_faults.setdefault(fact, stamp):
                self.newest_faults[fact] = stamp

    def add_counts(self, counts: Mapping[str, int]) -> None:
        histograms: dict[str, int] = {}
        for fact, count in counts.items():
            kind, value, policy = fact.split("\0", 2)
            if count and kind == "ms":
                histograms[policy] = histograms.get(policy, 0) + (count << 8 * _STEP_BYTES * int(value))
            elif count:
                self.counts[fact] = self.counts.get(fact, 0) + count
        for policy, histogram in histograms.items():
            self._add_times(policy, histogram)

    def add(self, other: "Sums", since: float) -> None:
        """Its newest records count only if they are from `since` on."""
        for fact, count in other.counts.items():
            self.counts[fact] = self.counts.get(fact, 0) + count
        for policy, times in other.times.items():
            self._add_times(policy, int.from_bytes(times, "little"))
        for own, others in ((self.newest_calls, other.newest_calls), (self.newest_faults, other.newest_faults)):
            own.update({name: stamp for name, stamp in others.items() if stamp > own.get(name, (since, 0))})

    def _add_times(self, policy: str, histogram: int) -> None:
        histogram += int.from_bytes(self.times.get(policy, b""), "little")
        steps = math.ceil(histogram.bit_length() / 8 / _STEP_BYTES)
        self.times[policy] = histogram.to_bytes(steps * _STEP_BYTES, "little")

    def latency(self, policy: str) -> tuple[int, float, float]:
        """The number of its calls, and the median and 99th percentile of their times."""
        totals = list(accumulate(memoryview(self.times[policy]).cast("I")))
        median, high = (bisect(totals, totals[-1] * percent // 100) for percent in (50, 99))
        return totals[-1], _milliseconds(median), _milliseconds(high)


def facts_of(record: Record) -> list[str]:
    """Each is a kind, a value and a policy, with NUL between them. The figures count them."""
    facts = [VERDICT_FACTS[record.verdict]]
    for policy, milliseconds in record.policy_ms.items():
        facts.append(_time_fact(milliseconds) + policy)
    # A client's own policy may have the name of one of the server's.
    own = record.server_verdict if record.reported else record
    if own and own.policy and own.verdict != "continue":
        facts.append(f"decided\0{own.verdict}\0{own.policy}")
        if own.rule and own.verdict in STOPS:
            facts.append(f"rule\0{own.rule}\0{own.policy}")
    if record.faults or record.audit:
        facts += {f"fault\0{record.fault_hashes.get(each.policy, '')}\0{each.policy}" for each in record.faults}
        facts += {f"audit\0{each.verdict}\0{each.policy}" for each in record.audit}
    return facts


@lru_cache(8192)  # times are logged to a microsecond, so they repeat
def _time_fact(milliseconds: float) -> str:
    bounded = min(max(_SHORTEST_MS, milliseconds), _LONGEST_MS)
    return f"ms\0{round(_STEPS_PER_E * math.log(bounded / _SHORTEST_MS))}\0"


def _milliseconds(step: int) -> float:
    return round(_SHORTEST_MS * math.exp(step / _STEPS_PER_E), 3)
