"""An agent on the official ACP package. It follows the script in its prompt, and never runs a command."""

import asyncio
import json

import acp
from acp import schema
from pydantic import TypeAdapter

UPDATE = TypeAdapter(schema.SessionNotification.model_fields["update"].annotation)


class Agent:
    def __init__(self):
        self._cancelled = {}
        self._seen = []

    def on_connect(self, editor):
        self._editor = editor

    async def initialize(self, protocol_version, **_):
        return schema.InitializeResponse(
            protocol_version=1, agent_capabilities=schema.AgentCapabilities(load_session=True)
        )

    async def authenticate(self, method_id, **meta):
        self._seen.append([method_id, meta])

    async def new_session(self, cwd, mcp_servers, **_):
        self._seen.append([cwd, [server.model_dump(exclude_none=True) for server in mcp_servers]])
        self._cancelled[session := f"s{len(self._cancelled) + 1}"] = asyncio.Event()
        return schema.NewSessionResponse(session_id=session)

    async def load_session(self, cwd, session_id, **_):
        self._cancelled[session_id] = asyncio.Event()
        old = {"sessionUpdate": "tool_call", "toolCallId": "old", "title": "Old", "kind": "edit", "status": "completed"}
        await self._do(session_id, {"update": old})

    async def close_session(self, session_id, **_):
        return schema.CloseSessionResponse()

    async def set_session_mode(self, session_id, mode_id, **_):
        self._seen.append(mode_id)

    async def cancel(self, session_id, **_):
        self._cancelled[session_id].set()

    async def prompt(self, session_id, prompt, **_):
        cancelled, texts, outcomes = self._cancelled[session_id], [block.text for block in prompt], []
        cancelled.clear()
        for step in json.loads(texts[-1]) if texts[-1].startswith("[") else []:
            try:
                outcomes += filter(None, [await self._do(session_id, step)])
            except acp.RequestError as error:
                outcomes.append(f"error: {error}")
        report = {"heard": texts, "outcomes": outcomes, "seen": self._seen}
        return schema.PromptResponse(stop_reason="cancelled" if cancelled.is_set() else "end_turn", field_meta=report)

    async def _do(self, session, step):
        editor = self._editor
        if "update" in step:
            return await editor.session_update(session, UPDATE.validate_python(step["update"]))
        if "toolCall" in step:
            request = schema.RequestPermissionRequest.model_validate({"sessionId": session, **step})
            answer = await editor.request_permission(
                session_id=session, tool_call=request.tool_call, options=request.options
            )
            return getattr(answer.outcome, "option_id", "cancelled")
        if "editor" in step:
            member = step.pop("report", None)
            result = await getattr(editor, step.pop("editor"))(session_id=session, **step)
            return getattr(result, member) if member else "done"
        await self._cancelled[session].wait()
        return None


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Agent(), use_unstable_protocol=True))
