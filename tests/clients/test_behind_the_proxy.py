import pytest

from tests.acp.conftest import start_editor  # noqa: F401
from tests.clients.conftest import only
from tests.support.home import sandhost

CLINE_PROVIDER = {"CLINE_PROVIDER": "openai-compatible", "CLINE_MODEL": "mock", "CLINE_API_KEY": "dummy"}
OPTIONS = {"gemini": ["-m", "gemini-2.5-flash"], "cline": [], "copilot": []}


@pytest.fixture
def prompt_through_proxy(home, client, start_editor):  # noqa: F811
    async def prompt(command, choice):
        sandhost("uninstall", client.name)
        environment = client.environment | CLINE_PROVIDER | {"SANDHOST_HOME": str(home.root)}
        agent = [client.program, "--acp", *OPTIONS[client.name]]
        editor = await start_editor(agent, env=environment, cwd=client.project)
        editor.choice, client.model.script = choice, [command]
        await editor.say(await editor.session(str(client.project)), "Run the test step.")
        assert client.model.script == []
        return editor

    return prompt


@only(*OPTIONS)
@pytest.mark.parametrize("verdict", ["block", "approve"])
async def test_an_acp_agent_obeys(home, client, prompt_through_proxy, verdict):
    home.policy("p", f'assert(event.tool.command == "touch marker") return {{ {verdict} = true }}', ["approve"])
    # Left to the person, each call would go the other way.
    editor = await prompt_through_proxy("touch marker", "allow" if verdict == "block" else "reject")
    assert ((client.project / "marker").exists(), editor.asked) == (verdict == "approve", [])


@only("cline", "copilot")
async def test_a_command_that_fails_has_failed(home, client, prompt_through_proxy):
    home.policy("p", {"tool:post": 'print("<<" .. event.status)'})
    assert "<<failed" in (await prompt_through_proxy("exit 3", "allow")).log()
