"""What may change in a tool's result. Standard library only, as the relay needs it when the host is down."""

import re
from typing import Any

# What the model reads in place of text that was taken out of a tool's output.
REDACTED = "[REDACTED by sandhost]"

# These say what kind of thing a part of the result is.
FORMAT_KEYS = frozenset(("type", "mimeType", "mediaType", "media_type"))
# Claude checks a replacement against the tool's schema, and uses the original if one of these has an unknown value.
_TAG_KEYS = FORMAT_KEYS | {
    *("action", "cell_type", "disabledReason", "folder_audience", "kind", "level", "method", "mode", "notText"),
    *("old_cell_type", "outcome", "rail", "rel", "role", "scope", "service_tier", "severity", "status", "taskType"),
    *("unanswered", "verdict"),
}
_TAG = re.compile(r"[a-z_/+.-]{1,24}|[A-Z]{1,12}|(?:not_)?utf\d+[a-z_]{0,16}")
# Any other key is data, and may be a secret.
_NAME = re.compile(r"[A-Za-z_-]*|[a-z0-9]{1,12}(?:_[a-z0-9]{1,12})*")


def is_tag(key: str, value: object) -> bool:
    """A word of the result's own structure, which must stay as it is."""
    return key in _TAG_KEYS and isinstance(value, str) and _TAG.fullmatch(value) is not None


def hidden(value: Any) -> Any:
    """In the same shape, with the marker for each text. For a result that nothing has looked at."""
    if isinstance(value, dict):
        return {key: item if is_tag(key, item) else hidden(item) for key, item in value.items() if _NAME.fullmatch(key)}
    if isinstance(value, list):
        return [hidden(item) for item in value[:1]]
    return REDACTED if value and isinstance(value, str) else value
