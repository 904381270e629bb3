"""Calls to the hydra daemon, bound to the policy's own session."""

from typing import Any

from sandhost.broker.call import BrokeredCall
from sandhost.config.schema import KIB
from sandhost.errors import DaemonError, PolicyFault
from sandhost.jail.frames import check_json
from sandhost.util import jsonio

NO_DAEMON = "there is no hydra daemon here"


def _names_another_session(value: Any, session: str | None) -> bool:
    if isinstance(value, list):
        return any(_names_another_session(item, session) for item in value)
    if isinstance(value, dict):
        return any(
            item not in (session, [session])
            if key.lower().endswith(("sessionid", "sessionids"))
            else _names_another_session(item, session)
            for key, item in value.items()
        )
    return False


class Rpc(BrokeredCall):
    def check(self) -> None:
        super().check()
        check_json(dict(zip(("method", "params"), self.arguments, strict=True)), "ctx.rpc")
        if self.broker.permissions.trusted:
            return
        if _names_another_session(self.arguments[1], self.session):
            raise PolicyFault("permission", "ctx.rpc may name only the policy's own session")
        if self.session:
            self.arguments[1] = self.arguments[1] | {"sessionId": self.session}

    async def perform(self) -> Any:
        daemon, limits = self.broker.network.daemon, self.broker.limits
        if daemon is None:
            raise DaemonError(NO_DAEMON)
        result = await self.unless_aborted(daemon.request(*self.arguments))
        is_large = (
            jsonio.deeper_than([result], limits.depth) or len(jsonio.encode(result)) > limits.fetch_body_kib * KIB
        )
        if is_large and not self.broker.permissions.trusted:
            raise PolicyFault("size", "the result of ctx.rpc is past the limit of a fetched body")
        return result
