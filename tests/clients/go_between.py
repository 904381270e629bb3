"""An MCP server for hooks, which lists no tool and has no objection. It notes each call's arguments in a file.

It dies on a call that has the word "die", and hangs on one that has "hang".
"""

import json
import sys
from pathlib import Path


def result_of(method, params):
    if method == "initialize":
        about = {"name": "guard", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
    if method != "tools/call":
        return {"tools": []} if method == "tools/list" else {}
    with Path(sys.argv[1]).open("a") as calls:
        print(text := json.dumps(params["arguments"]), file=calls)
    if "die" in text:
        sys.exit(1)
    return None if "hang" in text else {"content": [{"type": "text", "text": "{}"}]}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request and (result := result_of(request["method"], request.get("params"))) is not None:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
