"""What the person typed, without what an agent or its editor puts around it.

That context quotes files and tool output, which can imitate any marker. So each pattern takes only a place that the
context cannot reach: before the first of it, or after the last marker.
"""

import re

_MODE_NOTICE = r"(?:<mode_notice>[^<]*</mode_notice>\s*)?"
_CLINE = (
    rf"\s*{_MODE_NOTICE}<(?P<tag>task|feedback|user_message|user_input)(?: [^<>]*)?>\s*+{_MODE_NOTICE}(?P<typed>[^<]*)"
    r"</(?P=tag)>\s*(?:<(?:environment_details|hook_context|mode_notice)[ >].*)?",
    # A stop ends the task, so the person's answer comes as the task is resumed.
    r".*New instructions for task continuation:\s*<user_message>(?P<typed>[^<]*)</user_message>\s*",
)
_WRAPPERS = {
    "claude": (r"\s*<ide_.*</ide_\w{1,40}>(?P<typed>.*)",),
    "codex": (r"\s*# (?:Context from my IDE|Files mentioned by).*\n## My request(?: for Codex)?:(?P<typed>.*)",),
    "gemini": (r"\s*<hook_context>.*</hook_context>(?P<typed>.*)",),
    # `opencode run` quotes an argument that has a space.
    "opencode": (r'"(?P<typed>[^"]*)"',),
    "cline": _CLINE,
    "sypha": _CLINE,
}


def typed_text(agent: str, prompt: str) -> str:
    for wrapper in _WRAPPERS.get(agent, ()):
        if found := re.fullmatch(wrapper, prompt, re.DOTALL | re.ASCII):
            return found["typed"]
    return prompt
