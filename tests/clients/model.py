"""A model that makes the tool calls of a script and then says that it is done, in each client's streaming protocol."""

import itertools
import json
from typing import Any, NamedTuple

from aiohttp import web

# By the name of a client's shell tool: its input for a command.
_SHELLS = {
    "Bash": lambda command: {"command": command},
    "exec_command": lambda command: {"cmd": command},
    "run_shell_command": lambda command: {"command": command},
    "run_commands": lambda command: {"commands": [command]},
    "bash": lambda command: {"command": command, "description": "a step"},
}
_numbers = itertools.count(1)


class Call(NamedTuple):
    name: str
    # An object, or the text of a free-form tool.
    input: Any
    # Codex groups some of its tools.
    namespace: str | None = None


def _anthropic(call, call_id):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
    if call:
        block = {"type": "tool_use", "id": call_id, "name": call.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.input)}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": "mock", "content": []}
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(call, call_id):
    item = {"type": "message", "role": "assistant", "id": "msg_2", "content": [{"type": "output_text", "text": "done"}]}
    if call:
        item = {"call_id": call_id, "name": call.name} | ({"namespace": call.namespace} if call.namespace else {})
        if isinstance(call.input, str):
            item |= {"type": "custom_tool_call", "input": call.input}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(call.input)}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    return [
        {"type": "response.created", "response": {"id": "r1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r1", "usage": usage}},
    ]


def _gemini(call, _):
    part = {"functionCall": {"name": call.name, "args": call.input}} if call else {"text": "done"}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP", "index": 0}
    return [{"candidates": [candidate], "usageMetadata": {"promptTokenCount": 1, "totalTokenCount": 2}}]


def _chat(call, call_id):
    delta = {"role": "assistant", "content": "done"}
    if call:
        function = {"name": call.name, "arguments": json.dumps(call.input)}
        delta = {
            "role": "assistant",
            "tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": function}],
        }
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    return [
        chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}]},
    ]


def _declarations(tools):
    for tool in tools:
        if inner := tool.get("functionDeclarations") or tool.get("tools"):
            yield from _declarations(inner)
        else:
            yield tool.get("function") or tool.get("custom") or tool


class Model:
    def __init__(self, server):
        # One step for each request that offers tools, a subagent's too: a `Call`, a command for the client's own
        # shell tool, or None to end a turn.
        self.script = []
        self.before_call = lambda: None
        # By name: each tool that a client has declared. Those that the provider runs have no name.
        self.offered = {}
        self._server = server
        for path in ("/v1/messages", "/v1/responses", "/v1/chat/completions"):
            server.routes[path] = self._answer
        server.routes["/v1beta/models/gemini-2.5-flash:streamGenerateContent"] = self._answer

    @property
    def heard(self):
        return b"".join(request.body for request in self._server.requests).decode(errors="replace")

    def _next_call(self, tools):
        offered = {tool["name"]: tool for tool in _declarations(tools) if "name" in tool}
        self.offered |= offered
        if not offered or not self.script or (step := self.script.pop(0)) is None:
            return None
        self.before_call()
        if isinstance(step, Call):
            return step
        return next(Call(name, shell(step)) for name, shell in _SHELLS.items() if name in offered)

    async def _answer(self, request):
        call = self._next_call((await request.json()).get("tools") or [])
        last = request.path.rpartition("/")[2]
        speak = {"messages": _anthropic, "responses": _responses, "completions": _chat}.get(last, _gemini)
        body = "".join(
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in speak(call, f"call_{next(_numbers)}")
        )
        return web.Response(text=body + "data: [DONE]\n\n" * (last == "completions"), content_type="text/event-stream")
