"""The baseline: a transformer on websockets' asyncio client that lets everything through."""

import asyncio
import json
import os

from websockets.asyncio.client import connect


async def main() -> None:
    url = os.environ["HYDRA_ACP_DAEMON_URL"].replace("http", "ws") + "/acp"
    async with connect(url, subprotocols=["acp.v1"], max_size=None, compression=None, proxy=None) as socket:
        params = {"intercepts": ["request:session/request_permission"]}
        await socket.send(json.dumps({"id": 1, "method": "hydra-acp/transformer/initialize", "params": params}))
        async for text in socket:
            frame = json.loads(text)
            if frame.get("method") == "hydra-acp/transformer/message":
                await socket.send(json.dumps({"jsonrpc": "2.0", "id": frame["id"], "result": {"action": "continue"}}))


asyncio.run(main())
