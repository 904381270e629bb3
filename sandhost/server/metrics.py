"""What Prometheus scrapes."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Metric, ProcessCollector, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from sandhost.model.decisions import Decision

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 10, float("inf"))
# Of these the least is shown, as a sum over processes would mean nothing.
_LEAST = ("sandhost_database_up", "process_start_time_seconds", "_created")


class Tally:
    """One tenant's decisions, in plain numbers: the library's counters look up their labels and take a lock."""

    def __init__(self) -> None:
        self.verdicts: dict[tuple[str, str], int] = defaultdict(int)
        self.faults: dict[str, int] = defaultdict(int)
        self.buckets = [0] * len(_BUCKETS)
        self.seconds = 0.0

    def add(self, hook: str, decision: Decision, seconds: float) -> None:
        self.verdicts[hook, decision.verdict] += 1
        self.buckets[bisect_left(_BUCKETS, seconds)] += 1
        self.seconds += seconds
        for fault in decision.faults:
            self.faults[fault.kind] += 1


class Snapshot(NamedTuple):
    """The metrics of one process."""

    pid: int
    families: list[Metric]
    # The ids of those that it has loaded.
    tenants: list[str]


class Metrics:
    def __init__(self) -> None:
        self.tallies: dict[str, Tally] = defaultdict(Tally)
        self._registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        self.over_quota = Counter(
            "sandhost_over_quota", "Requests past a quota", ["tenant", "quota"], registry=registry
        )
        self.database_up = Gauge("sandhost_database_up", "Whether the database answers", registry=registry)
        # By process, its counters at the last scrape; and the sum of those that have ended since.
        self._last: dict[int, list[Metric]] = {}
        self._ended: list[Metric] = []

    def collect(self) -> Iterator[Metric]:
        decisions = CounterMetricFamily("sandhost_decisions", "Decisions", labels=["tenant", "hook", "verdict"])
        faults = CounterMetricFamily("sandhost_faults", "Faults of policies", labels=["tenant", "kind"])
        times = HistogramMetricFamily("sandhost_decision_seconds", "Time to decide, waits included", labels=["tenant"])
        bounds = list(map(floatToGoString, _BUCKETS))
        for tenant, tally in self.tallies.items():
            for labels, count in tally.verdicts.items():
                decisions.add_metric([tenant, *labels], count)
            for kind, count in tally.faults.items():
                faults.add_metric([tenant, kind], count)
            times.add_metric([tenant], list(zip(bounds, accumulate(tally.buckets), strict=True)), tally.seconds)
        yield from (decisions, faults, times)

    def snapshot(self, tenants: Iterable[str]) -> Snapshot:
        return Snapshot(os.getpid(), list(self._registry.collect()), list(tenants))

    def text(self, snapshots: list[Snapshot]) -> bytes:
        """Of all processes. What one that has ended had counted stays in, as Prometheus takes a drop for a restart."""
        for pid in self._last.keys() - {each.pid for each in snapshots}:
            self._ended = _summed(self._ended + self._last.pop(pid))
        for pid, families, _ in snapshots:
            self._last[pid] = [family for family in families if family.type != "gauge"]
        loaded = len({tenant for each in snapshots for tenant in each.tenants})
        gauge = GaugeMetricFamily("sandhost_tenants_loaded", "Tenants that this replica has loaded", loaded)
        families = [family for each in snapshots for family in each.families]
        return generate_latest(_Collected(_summed([*families, *self._ended, gauge])))


class _Collected(NamedTuple):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def _summed(families: list[Metric]) -> list[Metric]:
    merged: dict[str, Metric] = {}
    places: dict[object, int] = {}
    for family in families:
        samples = merged.setdefault(family.name, Metric(family.name, family.documentation, family.type)).samples
        for sample in family.samples:
            place = places.setdefault((sample.name, *sorted(sample.labels.items())), len(samples))
            if place == len(samples):
                samples.append(sample)
            else:
                combine = min if sample.name.endswith(_LEAST) else sum
                samples[place] = sample._replace(value=combine((samples[place].value, sample.value)))
    return list(merged.values())
