"""Calls to the hydra daemon, bound to the policy's own session."""

from typing import Any, Protocol

from sandhost.errors import DaemonError, PolicyFault
from sandhost.jsonio import Json
from sandhost.permissions import Permissions

NO_DAEMON = "there is no hydra daemon here"


class Daemon(Protocol):
    http_url: str
    token: str

    async def request(self, method: str, params: Json) -> Any: ...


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


async def call_daemon(
    daemon: Daemon | None, permissions: Permissions, session: str | None, method: str, params: Json
) -> Any:
    if f"rpc:{method}" not in permissions:
        raise PolicyFault("permission", permissions.refusal(f"rpc:{method}"))
    if _names_another_session(params, session):
        raise PolicyFault("permission", "ctx.rpc may name only the policy's own session")
    if daemon is None:
        raise DaemonError(NO_DAEMON)
    return await daemon.request(method, params | {"sessionId": session} if session else params)
