"""An MCP server with one tool, which returns the result that is in the JSON file which it is given."""

import json
import sys
from pathlib import Path

TOOL = {
    "name": "answer",
    "description": "Gives a prepared result.",
    "inputSchema": {"type": "object", "properties": {"name": {"type": "string"}}},
    "annotations": {"readOnlyHint": True},
}


def result_of(method, params):
    if method == "initialize":
        about = {"name": "demo", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/call":
        return json.loads(Path(sys.argv[1]).read_text())[params["arguments"]["name"]]
    return {"tools": [TOOL]} if method == "tools/list" else {}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = result_of(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
