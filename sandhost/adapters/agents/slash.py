"""A policy's slash command, which reaches sandhost as a prompt."""

import re

from sandhost.adapters.acp.translate import command_text, words
from sandhost.host.host import Host
from sandhost.model.decisions import HOST, Decision
from sandhost.model.events import Event
from sandhost.stops import chat
from sandhost.util.text import unknown
from sandhost.views.message_text import text_block
from sandhost.views.typed_text import typed_text

# An agent keeps its own commands to itself, and some refuse any other prompt that starts with a slash.
_COMMAND = re.compile(r"\s*(?:(/sandhost(?:\s+/?|\Z)|sandhost\s+/)|/)([\w:.-]*)(?:\s+(.*))?", re.DOTALL)


async def answer_command(host: Host, prompt: str, caller: Event) -> Decision | None:
    """None unless the prompt is `/VERB`, `/sandhost VERB` or `sandhost /VERB`."""
    if not (found := _COMMAND.fullmatch(typed_text(caller.agent, prompt).rstrip())):
        return None
    is_addressed, verb, arguments = found.groups("")
    if is_addressed and verb in chat.VERBS:
        return None
    verbs = [spec.verb for spec in host.commands]
    if verb in verbs:
        result = await host.run_command(verb, words(arguments), caller)
        reply, messages = command_text(verb, result) or f"{verb} is done", result.messages
    elif is_addressed.startswith("/"):
        listed = ", ".join(verbs) or "none"
        reply, messages = unknown("command", verb, verbs) if verb else f"The policies' commands: {listed}", []
    else:
        return None
    return Decision("handled", HOST, explained=True, reply=[text_block(reply)], messages=messages)
