import pytest

from tests.acp.conftest import start_editor  # noqa: F401
from tests.support.home import sandhost

CLINE_PROVIDER = {"CLINE_PROVIDER": "openai-compatible", "CLINE_MODEL": "mock", "CLINE_API_KEY": "dummy"}
OPTIONS = {"gemini": ["-m", "gemini-2.5-flash"], "cline": [], "copilot": []}


@pytest.mark.parametrize("verdict", ["block", "approve"])
async def test_an_acp_agent_obeys(home, client, start_editor, verdict):  # noqa: F811
    if client.name not in OPTIONS:
        pytest.skip("not an ACP agent")
    sandhost("uninstall", client.name)
    home.policy("p", f'assert(event.tool.command == "touch marker") return {{ {verdict} = true }}', ["approve"])
    environment = client.environment | CLINE_PROVIDER | {"SANDHOST_HOME": str(home.root)}
    editor = await start_editor([client.program, "--acp", *OPTIONS[client.name]], env=environment, cwd=client.project)
    # Left to the person, each call would go the other way.
    editor.choice = "allow" if verdict == "block" else "reject"
    client.model.script = ["touch marker"]
    await editor.say(await editor.session(str(client.project)), "Run the test step.")
    assert ((client.project / "marker").exists(), editor.asked, client.model.script) == (verdict == "approve", [], [])
