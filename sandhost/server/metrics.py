"""What Prometheus scrapes."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from sandhost.decisions import Decision

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 10)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._decisions = Counter("sandhost_decisions", "Decisions", ["tenant", "hook", "verdict"], registry=registry)
        self._faults = Counter("sandhost_faults", "Faults of policies", ["tenant", "kind"], registry=registry)
        self.over_quota = Counter(
            "sandhost_over_quota", "Requests past a quota", ["tenant", "quota"], registry=registry
        )
        self._seconds = Histogram(
            "sandhost_decision_seconds",
            "Time to decide, waits included",
            ["tenant"],
            registry=registry,
            buckets=_BUCKETS,
        )
        self.database_up = Gauge("sandhost_database_up", "Whether the database answers", registry=registry)
        self.tenants = Gauge("sandhost_tenants_loaded", "Tenants that this replica has loaded", registry=registry)

    def decided(self, tenant: str, hook: str, decision: Decision, seconds: float) -> None:
        self._decisions.labels(tenant, hook, decision.verdict).inc()
        self._seconds.labels(tenant).observe(seconds)
        for fault in decision.faults:
            self._faults.labels(tenant, fault.kind).inc()

    def text(self) -> bytes:
        return generate_latest(self._registry)
