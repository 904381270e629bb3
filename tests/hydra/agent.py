"""An ACP agent that follows the script in its prompt, and reports what it was told. It never runs a command."""

import asyncio
import json
import sys

from tests.hydra.rpc import Peer, RpcError

MODES = {"currentModeId": "ask", "availableModes": [{"id": name, "name": name} for name in ("ask", "code", "yolo")]}


class Agent:
    def __init__(self, send):
        self.peer = Peer(send, self._handle)
        self._cancelled = asyncio.Event()
        self._prompts = 0
        self._mode = "ask"

    async def _handle(self, method, params):
        if method == "initialize":
            return {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}
        if method == "session/new":
            return {"sessionId": "agent-session", "modes": MODES}
        if method == "session/set_mode":
            self._mode = params["modeId"]
            return {}
        if method == "session/cancel":
            return self._cancelled.set()
        if method == "session/prompt":
            return await self._turn(params["sessionId"], [block.get("text") for block in params["prompt"]])
        raise RpcError(-32601, method)

    async def _turn(self, session, texts):
        self._prompts += 1
        self._cancelled.clear()
        outcomes = []
        for step in json.loads(texts[-1]) if texts[-1].startswith("[") else []:
            if "update" in step:
                self.peer.notify("session/update", {"sessionId": session, **step})
            elif "toolCall" in step:
                if "pad" in step:
                    step["toolCall"]["rawInput"]["padding"] = "x" * step.pop("pad")
                answer = await self.peer.request("session/request_permission", {"sessionId": session, **step})
                outcomes.append(answer["outcome"].get("optionId", "cancelled"))
            elif "fail" in step:
                raise RpcError(-32603, step["fail"])
            else:
                await self._cancelled.wait()
        report = {"heard": texts, "outcomes": outcomes, "prompts": self._prompts, "mode": self._mode}
        return {"stopReason": "cancelled" if self._cancelled.is_set() else "end_turn", "_meta": {"agent": report}}


async def main():
    agent = Agent(lambda text: print(text, flush=True))
    while line := await asyncio.to_thread(sys.stdin.readline):
        agent.peer.receive(line)


if __name__ == "__main__":
    asyncio.run(main())
