"""What Prometheus scrapes."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, Counter, Gauge, Metric, ProcessCollector, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from sandhost.decisions import Decision

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 10, float("inf"))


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
        self.tenants = Gauge("sandhost_tenants_loaded", "Tenants that this replica has loaded", registry=registry)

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

    def text(self) -> bytes:
        return generate_latest(self._registry)
