"""`doctor` fails just where the real client does not run the hooks."""

import json
import shlex
import shutil
import subprocess

import pytest

from tests.agents.setups import OFF, arrange, each_setup, failures, only_in_project
from tests.agents.setups import Scene as Files
from tests.clients.conftest import CLIENTS, only
from tests.support.home import SANDHOST, sandhost


@pytest.fixture(autouse=True)
def forbid_markers(home):
    home.policy("p", 'return event.tool.command:find("marker") and { block = true } or nil')
    yield
    shutil.rmtree(home.user / ".cache", ignore_errors=True)  # Copilot unpacks itself there


def doctor(home, client, program=SANDHOST):
    environment = client.environment | {"SANDHOST_HOME": str(home.root)}
    return failures(sandhost("doctor", cwd=client.project, env=environment, program=program))


async def is_guarded(client):
    if await client.creates():
        return False
    assert "block" in sandhost("log").stdout
    return True


@pytest.mark.parametrize(("client", "setup"), each_setup(lambda setup: [CLIENTS[setup.agent]]), indirect=["client"])
async def test_doctors_word_is_what_the_client_does(home, client, setup):
    client.project = arrange(setup, client.home, client.project).start
    assert (not doctor(home, client), await is_guarded(client)) == (setup.words is None,) * 2


@pytest.mark.parametrize(
    ("client", "file", "text"),
    [
        (CLIENTS["claude"], "claude-code/managed-settings.json", '{"allowManagedHooksOnly": true}'),
        (CLIENTS["claude"], "claude-code/managed-settings.d/a.json", '{"strictPluginOnlyCustomization": ["hooks"]}'),
        (CLIENTS["codex"], "codex/requirements.toml", "allow_managed_hooks_only = true"),
        (CLIENTS["gemini"], "gemini-cli/system-defaults.json", '{"hooksConfig": {"disabled": ["sandhost"]}}'),
        (CLIENTS["copilot"], "github-copilot/managed-settings.json", '{"allowManagedHooksOnly": true}'),
    ],
    indirect=["client"],
)
async def test_an_administrators_switch(home, client, tmp_path, file, text):
    etc = tmp_path / "etc"
    for folder in ((etc / file).parent, etc / "ssl/certs"):
        folder.mkdir(parents=True)
    (etc / file).write_text(text)
    for name in ("passwd", "hosts", "ld.so.cache", "ssl/certs/ca-certificates.crt"):
        shutil.copy(f"/etc/{name}", etc / name)
    # Only these processes see it as /etc.
    with_etc = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"', etc]
    assert [f"sudoedit /etc/{file}" in line for line in doctor(home, client, [*with_etc, *SANDHOST])] == [True]
    client.command = [*with_etc, *client.command]
    assert not await is_guarded(client)


@only("claude")
async def test_bare_mode_runs_no_hook(client):
    assert await client.creates(flags=["--bare"]) == ["marker"]


@only("codex")
async def test_codex_runs_only_the_hooks_that_it_trusts(home, client):
    client.command.remove("--dangerously-bypass-hook-trust")
    assert not await is_guarded(client)
    assert ["until you trust them" in line for line in doctor(home, client)] == [True]
    (client.project / "marker").unlink()

    # What /hooks does: it stores the hashes that Codex gives.
    requests = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(client.project)]}},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([client.program, "app-server"], env=client.environment, text=True, **pipes) as server:
        print(*map(json.dumps, requests), sep="\n", file=server.stdin, flush=True)
        listed = next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == 2)
    state = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in listed["result"]["data"][0]["hooks"]}
    Files("codex", client.home, client.project).edit(
        "~/.codex/config.toml", lambda config: config.update(hooks={"state": state})
    )
    assert (doctor(home, client), await is_guarded(client)) == ([], True)


async def test_project_hooks_leave_a_teammate_alone(client):
    only_in_project(Files(client.name, client.home, client.project))
    shutil.rmtree(client.home / ".local/share/sandhost")
    assert await client.creates() == ["marker"]


@only("claude")
@pytest.mark.parametrize("change", ["switches off", "drops", "uninstalls"])
async def test_a_change_in_mid_session_is_vetoed_unless_it_is_an_uninstall(client, change):
    files = Files("claude", client.home, client.project)
    user, local = files.path("~/.claude/settings.json"), files.path(".claude/settings.local.json")
    local.write_text("{}")
    changes = {
        "switches off": lambda: local.write_text(json.dumps(OFF)),
        "drops": lambda: user.write_text("{}"),
        "uninstalls": lambda: sandhost("uninstall", "claude"),
    }
    steps = iter([lambda: None, changes[change], lambda: None])
    client.model.before_call = lambda: next(steps)()
    # Claude Code gets time to begin watching, and then waits for a changed file to settle.
    pauses = (shlex.join(["sh", "-c", f"sleep {seconds}"]) for seconds in (2, 5))
    markers = await client.creates(*pauses, "touch marker")
    assert markers == ["marker"] * (change == "uninstalls")
