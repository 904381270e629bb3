"""A model that asks for one shell command and then says that it is done, in each client's streaming protocol."""

import json

from aiohttp import web


def _anthropic(command):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
    if command:
        block = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "mock", "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if command else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(command):
    item = {"type": "message", "role": "assistant", "id": "msg_2", "content": [{"type": "output_text", "text": "done"}]}
    if command:
        item = {
            "type": "function_call",
            "call_id": "c1",
            "name": "exec_command",
            "arguments": json.dumps({"cmd": command}),
        }
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    return [
        {"type": "response.created", "response": {"id": "r1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r1", "usage": usage}},
    ]


def _gemini(command):
    part = (
        {"functionCall": {"name": "run_shell_command", "args": {"command": command}}} if command else {"text": "done"}
    )
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP", "index": 0}
    return [{"candidates": [candidate], "usageMetadata": {"promptTokenCount": 1, "totalTokenCount": 2}}]


def _chat(command, request):
    delta = {"role": "assistant", "content": "done"}
    if command:
        is_cline = '"run_commands"' in request
        arguments = {"commands": [command]} if is_cline else {"command": command, "description": "a step"}
        function = {"name": "run_commands" if is_cline else "bash", "arguments": json.dumps(arguments)}
        delta = {
            "role": "assistant",
            "tool_calls": [{"index": 0, "id": "c1", "type": "function", "function": function}],
        }
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    return [
        chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if command else "stop"}]},
    ]


class Model:
    def __init__(self, server):
        self.command = None
        self.before_call = lambda: None
        self._server = server
        for path in ("/v1/messages", "/v1/responses", "/v1/chat/completions"):
            server.routes[path] = self._answer
        server.routes["/v1beta/models/gemini-2.5-flash:streamGenerateContent"] = self._answer

    @property
    def heard(self):
        return b"".join(request.body for request in self._server.requests).decode(errors="replace")

    async def _answer(self, request):
        text = await request.text()
        command = None
        if json.loads(text).get("tools") and self.command:
            command, self.command = self.command, None
            self.before_call()
        last = request.path.rpartition("/")[2]
        speak = {"messages": _anthropic, "responses": _responses}.get(last, _gemini)
        events = _chat(command, text) if last == "completions" else speak(command)
        body = "".join(
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in events
        )
        return web.Response(text=body + "data: [DONE]\n\n" * (last == "completions"), content_type="text/event-stream")
