import pytest
from acp import schema

from sandhost.model.results import REDACTED
from tests.acp.conftest import start_editor  # noqa: F401
from tests.clients.conftest import only
from tests.clients.model import Call
from tests.clients.test_secrets import text, token
from tests.support.home import sandhost

CLINE_PROVIDER = {"CLINE_PROVIDER": "openai-compatible", "CLINE_MODEL": "mock", "CLINE_API_KEY": "dummy"}
READS_FILES = schema.ClientCapabilities.model_validate({"fs": {"readTextFile": True, "writeTextFile": True}})
OPTIONS = {"gemini": ["-m", "gemini-2.5-flash"], "cline": [], "copilot": []}


@pytest.fixture
def prompt_through_proxy(home, client, start_editor):  # noqa: F811
    async def prompt(command, choice, file_text=None, hooks=False):
        if not hooks:
            sandhost("uninstall", client.name)
        environment = client.environment | CLINE_PROVIDER | {"SANDHOST_HOME": str(home.root)}
        agent = [client.program, "--acp", *OPTIONS[client.name]]
        editor = await start_editor(agent, env=environment, cwd=client.project, capabilities=file_text and READS_FILES)
        editor.file_text = file_text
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


@only("gemini")
async def test_an_edit_neither_shows_a_token_nor_overwrites_it(client, prompt_through_proxy):
    """Gemini reads through the editor only in order to edit."""
    file = client.project / "notes.txt"
    file.write_text("The editor has a newer text.")
    change = {"file_path": str(file), "instruction": "Change it.", "old_string": "before", "new_string": "first"}
    editor = await prompt_through_proxy(Call("replace", change), "allow", text("file")["text"])
    assert editor.did and all(done == str(file) for done in editor.did)
    assert token("file") not in client.model.heard and REDACTED in str(editor.updates)


@only(*OPTIONS)
async def test_a_turn_is_resumed(home, client, prompt_through_proxy):
    home.policy("p", {"turn:end": 'return { block = true, reason = "some more" }'}, ["control"])
    editor = await prompt_through_proxy("true", "allow")
    (session,) = editor.updates
    assert "some more" in client.model.heard and editor.shown(session).count("done") == 4


@only("copilot")
async def test_copilots_own_hook_says_that_it_waits(home, client, prompt_through_proxy):
    home.policy("p", {"agent:waiting": 'print("<<" .. ctx.agent .. " " .. event.reason)'})
    await prompt_through_proxy("touch marker", "allow", hooks=True)
    assert "<<copilot permission" in (home.root / "host.log").read_text()
