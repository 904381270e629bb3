"""The library as policies of any language see it: modules of functions from JSON data to JSON data."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from sandhost.library import agents, aiming, output, path, patterns, regex, secrets, shell
from sandhost.library.shell import matching

_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}


def _parse_url(text: str) -> dict[str, Any] | None:
    try:
        # As browsers do, so that `https://a\@b` is not taken for a URL on b.
        url = urlsplit(text.strip().replace("\\", "/"))
        host, port = url.hostname, url.port or _DEFAULT_PORTS.get(url.scheme)
        if not url.scheme or not host:
            return None
        host = unquote(host).rstrip(".").encode("idna").decode().lower()
    except ValueError:
        return None
    fields: dict[str, Any] = {
        "scheme": url.scheme,
        "host": host,
        "port": port,
        "path": url.path or "/",
        "user": url.username,
    }
    fields |= {"query": dict(parse_qsl(url.query, keep_blank_values=True)), "fragment": url.fragment or None}
    return {name: value for name, value in fields.items() if value is not None}


def _on_domain(text: str, domain: str) -> bool:
    url = _parse_url(text)
    return url is not None and f".{url['host']}".endswith(f".{domain.lower()}")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _decode_json(text: str) -> Any:
    return json.loads(text, parse_constant=_refuse_constant)


def _encode_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, sort_keys=True, separators=(",", ":"))


_SETTINGS: dict[str, tuple[str, ...]] = {
    "folder": tuple(agents.settings_folders()),
    "file": tuple(agents.settings_files()),
}


def _roles(paths: Sequence[str]) -> dict[str, str]:
    return {each: role for each in paths for role, globs in _SETTINGS.items() if path.glob(globs, each)}


MODULES: dict[str, dict[str, Any]] = {
    "shell": {
        "parse": shell.parse,
        "script": shell.parse_script,
        "patch": shell.parse_patch,
        "matches": matching.matches,
    },
    "re": {name: getattr(regex, name) for name in ("test", "find", "find_all", "replace", "split", "escape")},
    "json": {"decode": _decode_json, "encode": _encode_json},
    "path": {
        "normalise": path.normalise,
        "contains": path.contains,
        "glob": path.glob,
        "covered": patterns.covered,
        "candidates": aiming.candidates,
        "output": output.kind_of,
    },
    "agents": {"settings_files": agents.settings_files, "settings_folders": agents.settings_folders, "roles": _roles},
    "url": {
        "parse": _parse_url,
        "on_domain": _on_domain,
        "encode": lambda text: quote(text, safe=""),
        "decode": unquote,
    },
    "secrets": secrets.FUNCTIONS,
}


def warm_up() -> None:
    """Builds in the fork server what each worker would otherwise build for itself, or be unable to import."""
    _parse_url("https://é.example")
    secrets.warm_up()
    _roles(["/"])
    shell.parse("cd a && ls | cat")


class LibraryError(Exception):
    pass


def call(module: str, function: str, arguments: Sequence[Any]) -> Any:
    try:
        return MODULES[module][function](*arguments)
    except (TypeError, AttributeError):
        raise LibraryError(f"{module}.{function}: wrong arguments") from None
    except MemoryError:
        raise
    except Exception as error:
        raise LibraryError(f"{module}.{function}: {str(error)[:300]}") from None
