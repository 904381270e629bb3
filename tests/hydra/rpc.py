"""A small JSON-RPC peer, shared by the test client, the scripted agent and the stand-in daemon."""

import asyncio
import itertools
import json


class RpcError(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


class Peer:
    def __init__(self, send, handle):
        """`send(text)` must not block. `handle(method, params)` is a coroutine function."""
        self._send = send
        self._handle = handle
        self._ids = itertools.count(1)
        self._pending = {}
        self._tasks = set()
        self.closed = False

    def notify(self, method, params):
        self._send(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}))

    def request(self, method, params):
        reply = asyncio.get_running_loop().create_future()
        if self.closed:
            reply.set_exception(RpcError(-32000, "closed"))
            return reply
        request_id = f"r{next(self._ids)}"
        self._pending[request_id] = reply
        self._send(json.dumps({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}))
        return reply

    def receive(self, text):
        frame = json.loads(text)
        if "method" in frame:
            task = asyncio.create_task(self._serve(frame))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        elif (reply := self._pending.pop(frame["id"], None)) and not reply.done():
            if "error" in frame:
                reply.set_exception(RpcError(frame["error"]["code"], frame["error"]["message"]))
            else:
                reply.set_result(frame["result"])

    async def _serve(self, frame):
        try:
            outcome = {"result": await self._handle(frame["method"], frame.get("params"))}
        except RpcError as error:
            outcome = {"error": {"code": error.code, "message": str(error)}}
        if "id" in frame:
            self._send(json.dumps({"jsonrpc": "2.0", "id": frame["id"], **outcome}))

    def close(self):
        self.closed = True
        for reply in self._pending.values():
            if not reply.done():
                reply.set_exception(RpcError(-32000, "closed"))


async def serve_websocket(socket, make_peer):
    """Runs a peer on an aiohttp WebSocket until it closes."""
    outbox = asyncio.Queue()
    peer = make_peer(outbox.put_nowait)

    async def write():
        while True:
            await socket.send_str(await outbox.get())

    writer = asyncio.create_task(write())
    try:
        async for message in socket:
            if isinstance(message.data, str):
                peer.receive(message.data)
    finally:
        writer.cancel()
        await asyncio.gather(writer, return_exceptions=True)
        peer.close()
