"""Masks the credentials in an event on the way in, and puts them back on the way out."""

from collections.abc import Callable
from typing import Any

from sandhost.util.jsonio import Json

_SERVER_KEYS = frozenset(("mcpServers", "mcp_servers", "mcp_server", "mcp_context"))
_SECRET_KEYS = ("env", "headers")
_SESSION_HOOKS = ("session:new", "session:load")
_PUBLIC_AUTH_KEYS = ("methodId", "sessionId")
# An event with none of these has no credentials.
_TELLING_HOOKS, _TELLING_KEYS = ("auth:required", *_SESSION_HOOKS), _SERVER_KEYS | {"env"}

_Change = Callable[[Any], Any]


def _in_secrets(value: Any, change: _Change) -> Any:
    if isinstance(value, list):
        return [_in_secrets(item, change) for item in value]
    if isinstance(value, dict):
        # ACP lists variables and headers as {name, value}.
        is_pair = "name" in value and "value" in value
        return {key: item if is_pair and key == "name" else _in_secrets(item, change) for key, item in value.items()}
    return value if value is None or isinstance(value, bool) else change(value)


def _in_servers(value: Any, change: _Change) -> Any:
    if isinstance(value, list):
        return [_in_servers(item, change) for item in value]
    if isinstance(value, dict):
        return {key: (_in_secrets if key in _SECRET_KEYS else _in_servers)(item, change) for key, item in value.items()}
    return value


def _change_credentials(hook: str, payload: Json, change: _Change) -> Json:
    if hook == "auth:required":
        return {key: item if key in _PUBLIC_AUTH_KEYS else _in_secrets(item, change) for key, item in payload.items()}
    if hook in _SESSION_HOOKS or "env" in payload:
        return dict(_in_servers(payload, change))
    return {key: _in_servers(item, change) if key in _SERVER_KEYS else item for key, item in payload.items()}


def mask(hook: str, payload: Json) -> tuple[Json, Json]:
    """Returns the masked payload, and the secrets by their masks."""
    if hook not in _TELLING_HOOKS and _TELLING_KEYS.isdisjoint(payload):
        return payload, {}
    secrets: Json = {}

    def hide(secret: Any) -> str:
        label = f"[masked {len(secrets) + 1}]"
        secrets[label] = secret
        return label

    return _change_credentials(hook, payload, hide), secrets


def unmask(hook: str, payload: Json, secrets: Json) -> Json:
    """A mask that was moved to where no credential belongs stays a mask."""
    return _change_credentials(hook, payload, lambda label: secrets.get(label, label)) if secrets else payload
