"""What a laptop may know of a tenant's policies: which events each hooks, and the code of those marked `offline`."""

import hashlib
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from sandhost.adapters.servers.protocol import PROFILE_DIGEST, Code, Profile, ServerPolicy
from sandhost.model.catalogue import HOOKS
from sandhost.model.languages import LANGUAGES
from sandhost.policies.policy import LoadedPolicy, Policy
from sandhost.policies.policy_set import has_hook
from sandhost.policies.sources import module_file
from sandhost.server.exchange import JSON, Response, Route
from sandhost.server.replica import Replica
from sandhost.server.request import Request
from sandhost.server.tenant import Caller, Tenant
from sandhost.util import jsonio

# Those that decide what an adapter waits for, and what an outage stops.
_TELLING = frozenset(("context", "control", "redact", "transform"))


class _Described(NamedTuple):
    of: list[Policy]
    release: int
    policies: list[ServerPolicy]
    digest: str


_described: WeakKeyDictionary[Tenant, _Described] = WeakKeyDictionary()


def _required_modules(policy: LoadedPolicy) -> dict[str, str]:
    """A policy is loaded with every module that its text names, in a comment too. Those stay here."""
    language, version = LANGUAGES[policy.entry.suffix], policy.version
    modules: dict[str, str] = {}
    wanted = language.really_required(version.source)
    while wanted:
        name = wanted.pop()
        if name in version.modules and (file := module_file(policy.entry.path, name)) not in modules:
            modules[file] = version.modules[name]
            wanted += language.really_required(modules[file])
    return dict(sorted(modules.items()))


def _describe(policy: Policy) -> ServerPolicy:
    entry, held = policy.entry, policy.permissions.held
    hooks = [hook for hook in HOOKS if has_hook(policy, hook)]
    # One that did not load hooks `tool:post` only if it might have redacted.
    holds = ["redact"] if policy.problem else sorted(held & _TELLING)
    described = ServerPolicy(policy.name, hooks, holds, entry.settings.mode, entry.settings.on_fault)
    if entry.settings.offline and isinstance(policy, LoadedPolicy):
        version, modules = policy.version, _required_modules(policy)
        described.holds = sorted(held)
        described.code = Code(
            entry.path.name, version.source, modules, version.config, policy.limits, entry.is_mandatory
        )
    return described


def _current(tenant: Tenant) -> _Described:
    known = _described.get(tenant)
    if known is None or known.of is not tenant.policies or known.release != tenant.release:
        policies = list(map(_describe, tenant.policies))
        digest = hashlib.sha256(msgspec.json.encode([tenant.release, policies], order="sorted")).hexdigest()[:32]
        known = _described[tenant] = _Described(tenant.policies, tenant.release, policies, digest)
    return known


def digest_header(tenant: Tenant) -> bytes:
    return f"{PROFILE_DIGEST}: {_current(tenant).digest}\r\n".encode()


async def get_profile(replica: Replica, request: Request, caller: Caller) -> Response:
    """Outside the quotas: a laptop tells an outage by this, and its polls must not use up what its calls need."""
    tenant = caller.tenant
    await tenant.catch_up()
    _, release, policies, digest = _current(tenant)
    headers = JSON + f'etag: "{digest}"\r\ncache-control: no-store\r\n'.encode()
    if digest.encode() in request.headers.get(b"if-none-match", b""):
        return Response(304, b"", headers)
    return Response(200, jsonio.encode(Profile(tenant.account.name, caller.user, release, digest, policies)), headers)


ROUTES = (Route("GET", "/v1/offline", "agent", get_profile, "What a laptop needs to work offline", answer=Profile),)
