"""`sandhost.secrets`: the detector, as policies call it."""

from collections.abc import Iterator, Sequence
from typing import Any

from sandhost.detection import LIKELY, WEAK, find_secrets, mask_secrets, screen
from sandhost.library import regex
from sandhost.library.shell import leaks

# Hiding a shorter text wherever it occurs would garble the rest.
_SHORTEST = 4


def _lines(value: Any, key: str = "") -> Iterator[str]:
    """JSON data, as its reader would see it."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _lines(item, str(name))
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, key)
    elif isinstance(value, str | bytes):
        text = value if isinstance(value, str) else value.decode(errors="replace")
        yield f'{key}: "{text}"' if key and "\n" not in text and '"' not in text else text


def _find(value: Any, also_likely: bool = False) -> list[dict[str, Any]]:
    if value is None:
        raise TypeError
    found = find_secrets(value if isinstance(value, str) else "\n".join(_lines(value)))
    return [secret._asdict() for secret in found if secret.certain or also_likely]


def _mask(text: str) -> str:
    return mask_secrets(text)


def _to_redact(text: str, options: dict[str, Any] | None = None) -> dict[str, list[str]]:
    allowed: Sequence[str] = (options or {}).get("allow") or ()
    texts: dict[str, None] = {}
    kinds: dict[str, None] = {}
    for secret in find_secrets(text, WEAK if (options or {}).get("weak") else LIKELY):
        if len(secret.text) >= _SHORTEST and not any(regex.test(pattern, secret.text) for pattern in allowed):
            texts[secret.text] = kinds[secret.kind] = None
    return {"texts": list(texts), "kinds": list(kinds)}


FUNCTIONS = {"find": _find, "mask": _mask, "to_redact": _to_redact, "printed": leaks.printed}


def warm_up() -> None:
    screen()
