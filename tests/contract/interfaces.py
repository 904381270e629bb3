"""The interfaces, what does not apply to each, and how one is started with the contract's policies."""

import contextlib
from pathlib import Path

import tomlkit

from benchmarks.common import scratch
from benchmarks.interfaces import Acp, Api, Cursor, CursorOverHttp, Hook, Http, Hydra, Run, Stream
from benchmarks.interfaces.hosted import Hosted

# By name: the client. A server whose name does not say otherwise is on SQLite.
CLIENTS = {
    "api": Api,
    "run": Run,
    "hook": Hook,
    "cursor": Cursor,
    "acp": Acp,
    "hydra": Hydra,
    "http": Http,
    "http-postgres": Http,
    "http-cursor": CursorOverHttp,
    "stream": Stream,
    "stream-postgres": Stream,
}
_SERVERS = {name for name, kind in CLIENTS.items() if issubclass(kind, Hosted)}
_POSTGRES = {name for name in CLIENTS if name.endswith("-postgres")}
_CURSOR = {"cursor", "http-cursor"}

# By what a scenario needs: the interfaces that it cannot apply to, and why.
LEFT_OUT = {
    "a store": ({"run"}, "its state lasts for the run, and it keeps no log"),
    "answers out of order": ({"run"}, "its decisions come in the order of its input"),
    "one connection": (
        {"hook", "http", "http-postgres", *_CURSOR},
        "each event comes by itself, so those that are sent together have no order",
    ),
    "one order for all policies": (
        set(CLIENTS) - _SERVERS - {"run"},
        "a local host orders only the events that share a policy",
    ),
    "approvals": (_CURSOR, "Cursor cannot be told that a call is approved"),
    "allowances": ({"run", *_SERVERS}, "only the user's own host has them"),
    "tenants": (set(CLIENTS) - _SERVERS, "a local host has one user"),
    "PostgreSQL": (set(CLIENTS) - _POSTGRES, "SQLite has one lock for all tables, and does not list who holds it"),
    "no dialect": (_CURSOR, "the dialect makes no difference, and hook and http cover the same way in"),
    "outputs": ({"hydra"}, "the daemon reports a tool's output only once the model has it"),
    "few ways in": ({"cursor", "stream-postgres"}, "others cover their dialect and their store"),
    "a long wait": ({"api", "acp", "http", "stream-postgres"}, "it takes five seconds, and others cover their stores"),
}

_SOURCE = Path(__file__).with_name("obedient.lua").read_text()


def needs(*names):
    """Leaves a test out for the interfaces that `LEFT_OUT` gives for these."""

    def mark(test):
        test.left_out = {interface for name in names for interface in LEFT_OUT[name][0]}
        return test

    return mark


def obedient(stateful="tool:permission", stateless="prompt:pre"):
    """Two policies, by file name. Each obeys the events of one hook."""
    without_state = "".join(line for line in _SOURCE.splitlines(keepends=True) if "state" not in line)
    return {
        "stateful.lua": _SOURCE.replace("HOOK", stateful),
        "stateless.lua": without_state.replace("HOOK", stateless),
    }


class Interfaces:
    """Makes clients whose policies may fetch from `web`."""

    def __init__(self, web, get_cluster):
        self._web = web
        self._get_cluster = get_cluster

    @contextlib.asynccontextmanager
    async def started(self, name, policies=None, tables=None, **options):
        """`tables` are for config.toml: the user's, or on a server the operator's."""
        policies = policies or obedient()
        # Only the test ends a wait.
        tables = {"limits": {"wall_ms": 100_000}, **(tables or {})}
        grants = {
            "grants": ["approve", "context", "control", "explain", "redact", "transform", f"fetch:{self._web.url}/"]
        }
        with scratch() as home:
            for file, source in policies.items():
                home.write(f"policies/{file}", source)
            settings = {Path(file).stem: grants for file in policies}
            home.write("config.toml", tomlkit.dumps(tables | {"policies": settings}))
            if name in _POSTGRES and "database" not in options:
                options["database"] = self._get_cluster().new_database()
            client = CLIENTS[name](home, **options)
            if name in _SERVERS:
                client.operator.mkdir()
                quotas = {"quotas": {"fetch": [f"{self._web.url}/"]}}
                (client.operator / "config.toml").write_text(tomlkit.dumps(tables | quotas))
            async with client:
                yield client
            assert not client.strays
            for log in (client.log, home.data / "host.log"):
                assert not log.exists() or "Traceback" not in log.read_text(), log.read_text()
