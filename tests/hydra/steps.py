"""Steps of a script for the agent in agent.py."""

from tests.support.events import OPTIONS, shell_call

GUARD = """
local command = event.tool.command or ""
if command:find("rm -rf", 1, true) then return { block = true, reason = "no recursive deletes" } end
if command == "ls" then return { approve = true } end
"""
WAIT_FOR_CANCEL = {"wait": True}


def run(command, options=OPTIONS):
    return {"toolCall": shell_call(command), "options": options}


def update(kind, /, **fields):
    return {"update": {"sessionUpdate": kind, **fields}}


def chunk(text, kind="agent_message_chunk"):
    return update(kind, content={"type": "text", "text": text})
