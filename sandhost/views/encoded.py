"""Tool arguments that are sent as JSON inside a string."""

import re
from typing import Any

from sandhost.errors import BadInput
from sandhost.util import jsonio

# The adapters and the views walk a value by recursion.
DEEPEST = 300

# Other text that starts with a bracket may be a shell test or a file's name.
_SURELY_JSON = re.compile(r'[\s\[]*\{\s*"|\s*\[+"')


def unwrapped(value: Any, strict: bool = False) -> Any:
    """The object or list that `value` encodes, or else `value`.

    Raises `BadInput` for JSON that cannot be read, as the agent may read it all the same. With `strict`, all text
    that starts with a bracket is JSON.
    """
    if not isinstance(value, str) or value.lstrip()[:1] not in ("{", "["):
        return value
    try:
        decoded = jsonio.decode(value.encode(errors="replace"))
    except BadInput as error:
        if strict or isinstance(error, jsonio.TooDeep) or _SURELY_JSON.match(value):
            raise
        return value
    if jsonio.deeper_than(decoded, DEEPEST):
        raise jsonio.TooDeep("the JSON is nested too deeply")
    return decoded
