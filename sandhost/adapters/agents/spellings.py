"""The files that an agent may take a tool's path to mean, where its hooks get the path as the model wrote it."""

import re

from sandhost.adapters.agents import gemini_paths
from sandhost.adapters.agents.events import HookCall
from sandhost.adapters.agents.payloads import Payload
from sandhost.util.jsonio import as_object, as_text

_PI_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
_QWEN_ESCAPES = re.compile(r"""\\([ \t()[\]{};|*?$`'"#&<>!~,])""")
_CORRECTIONS = {
    "pi": lambda path: _PI_SPACES.sub(" ", path.removeprefix("@")),
    "qwen": lambda path: _QWEN_ESCAPES.sub(r"\1", path.strip()),
}


async def other_paths(agent: str, payload: Payload, call: HookCall) -> list[str]:
    """Besides the path as written."""
    if agent == "gemini":
        finished = bool(payload.result)
        return await gemini_paths.other_paths(payload.call, payload.cwd, call.home, call.is_local, finished)
    if agent not in _CORRECTIONS or payload.call["kind"] not in ("read", "edit", "search"):
        return []
    given = as_object(payload.call["rawInput"])
    written = [as_text(given.get(key)) for key in ("path", "file_path", "notebook_path")]
    return [path for path in map(_CORRECTIONS[agent], written) if path not in written]
