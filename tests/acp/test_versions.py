import json
import subprocess
import sys

import pytest

from tests.acp.test_wire import frame
from tests.support.home import SANDHOST

# Agrees to the editor's version, or insists on the one in its argument. Then it makes a call of its own.
AGENT = """
import json, sys
for request in map(json.loads, sys.stdin):
    if request.get("method") == "initialize":
        version = int(sys.argv[1]) or request["params"]["protocolVersion"]
        print(json.dumps({"id": request["id"], "result": {"protocolVersion": version}}), flush=True)
        print(json.dumps({"id": "mine", "method": "_novel/run"}), flush=True)
    elif "method" in request:
        print(json.dumps({"id": request["id"], "result": {"sessionId": "s"}}), flush=True)
"""


def converse(asked, insisted):
    command = [*SANDHOST, "acp", "--", sys.executable, "-c", AGENT, str(insisted)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as proxy:
        proxy.stdin.write(frame(id=1, method="initialize", params={"protocolVersion": asked}))
        first = proxy.stdout.readline()
        rest, _ = proxy.communicate(frame(id=2, method="session/new", params={"cwd": "/p", "mcpServers": []}), 60)
    return first, rest


def test_a_newer_editor_and_agent_are_brought_to_version_one():
    first, _ = converse(asked=2, insisted=0)
    assert json.loads(first)["result"] == {"protocolVersion": 1}


@pytest.mark.parametrize("asked", [1, 2])
def test_nothing_passes_if_the_agent_insists_on_another_version(asked):
    answers = [json.loads(line) for line in "".join(converse(asked, insisted=2)).splitlines()]
    assert [(answer["id"], "only version 1" in answer["error"]["message"]) for answer in answers] == [
        (1, True),
        (2, True),
    ]
