"""Drives the real clients offline. `make test-agents` installs them and sets SANDHOST_TEST_AGENTS."""

import asyncio
import json
import os
import socket
import subprocess
from pathlib import Path

import pytest
import tomlkit

from tests.clients.model import Model
from tests.support.home import sandhost

PROMPT = "Run the test step."
MODULES = Path(os.environ.get("SANDHOST_TEST_AGENTS", ""), "node_modules")


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _binary(pattern):
    return min(MODULES.glob(pattern), key=lambda path: len(str(path)))


def claude(client, url):
    off = (
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "DISABLE_TELEMETRY",
        "DISABLE_AUTOUPDATER",
        "DISABLE_ERROR_REPORTING",
    )
    client.environment |= dict.fromkeys(off, "1") | {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}
    client.environment["CLAUDE_CODE_TMPDIR"] = client.environment["TMPDIR"]
    client.allowing = ["--allowedTools", "Bash"]
    binary = _binary("@anthropic-ai/claude-code-linux-*/claude")
    return [binary, "-p", PROMPT, "--model", "claude-sonnet-4-5", "--permission-mode", "default"]


def codex(client, url):
    config = {
        "model": "gpt-5.5",
        "model_provider": "mock",
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "feedback": {"enabled": False},
        "features": {"plugins": False, "apps": False},
        "projects": {str(client.project): {"trust_level": "trusted"}},
        "model_providers": {
            "mock": {"name": "mock", "base_url": f"{url}/v1", "env_key": "KEY", "wire_api": "responses"}
        },
    }
    _write(client.home / ".codex/config.toml", tomlkit.dumps(config))
    client.environment["KEY"] = "dummy"
    # The flag stands for the person trusting the hooks in /hooks.
    return [MODULES / ".bin/codex", "exec", "-s", "workspace-write", "--dangerously-bypass-hook-trust", PROMPT]


def gemini(client, url):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    _write(client.home / ".gemini/settings.json", json.dumps(settings))
    client.environment |= {
        "GEMINI_API_KEY": "dummy",
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }
    return [MODULES / ".bin/gemini", "-m", "gemini-2.5-flash", "-p", PROMPT, "--approval-mode", "yolo"]


def cline(client, url):
    settings = {"telemetryOptOut": True, "autoUpdateEnabled": False}
    _write(client.home / ".cline/data/settings/global-settings.json", json.dumps(settings))
    client.environment |= {
        "CLINE_NO_AUTO_UPDATE": "1",
        "CLINE_TELEMETRY_DISABLED": "1",
        "CLINE_SESSION_BACKEND_MODE": "local",
    }
    binary = _binary("@cline/cli-linux-*/bin/cline")
    login = [binary, "auth", "-p", "openai-compatible", "-k", "dummy", "-m", "mock", "-b", f"{url}/v1"]
    subprocess.run(login, env=client.environment, cwd=client.project, stdin=subprocess.DEVNULL, check=True)
    return [binary, "--act", "--auto-approve", "true", PROMPT]


def copilot(client, url):
    client.environment |= {
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_API_KEY": "dummy",
        "COPILOT_MODEL": "mock",
    }
    _write(client.home / ".copilot/config.json", json.dumps({"trustedFolders": [str(client.project)]}))
    client.allowing = ["--allow-all-tools"]
    return [_binary("@github/copilot-linux-*/copilot"), "-p", PROMPT]


def opencode(client, url):
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"}}
    config = {"model": "mock/mock", "provider": {"mock": provider | {"models": {"mock": {}, "gpt-5.5": {}}}}}
    _write(client.home / ".config/opencode/opencode.json", json.dumps(config | {"share": "disabled"}))
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    client.environment |= {f"OPENCODE_DISABLE_{name}": "1" for name in off}
    # With any plugin, it first tries to install the package of its plugin types.
    client.environment["npm_config_offline"] = "true"
    return [_binary("opencode-linux-*/bin/opencode"), "run", PROMPT]


def qwen(client, url):
    settings = {
        "security": {"auth": {"selectedType": "openai"}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False},
        "memory": {"enableManagedAutoMemory": False},
    }
    _write(client.home / ".qwen/settings.json", json.dumps(settings))
    client.environment |= {"OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": f"{url}/v1", "OPENAI_MODEL": "mock"}
    client.allowing = ["--approval-mode", "yolo"]
    return [MODULES / ".bin/qwen", "-p", PROMPT]


def pi(client, url):
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "dummy", "models": [{"id": "mock"}]}
    _write(client.home / ".pi/agent/models.json", json.dumps({"providers": {"mock": provider}}))
    client.environment |= {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}
    return [MODULES / ".bin/pi", "--model", "mock/mock", "--tools", "bash,read,write,edit,grep,find,ls", "-p", PROMPT]


class Client:
    def __init__(self, configure, home, server):
        self.name = configure.__name__
        self.home = home.user
        self.project = home.user / "project"
        self.model = Model(server)
        # The flags that let a command run without an approval.
        self.allowing = []
        (self.home / "tmp").mkdir()
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.home), "TMPDIR": str(self.home / "tmp")}
        subprocess.run(["git", "init", "-q", self.project], check=True)
        self.command = configure(self, server.url)
        self.program = self.command[0]
        assert sandhost("install", self.name).returncode == 0

    async def run(self, *script, flags=()):
        """Runs the client once, with a model that follows `script`. Returns what the client printed."""
        self.model.script = list(script)
        self.process = process = await asyncio.create_subprocess_exec(
            *self.command,
            *flags,
            *self.allowing,
            env=self.environment,
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            output = (await asyncio.wait_for(process.communicate(), 90))[0].decode(errors="replace")
        finally:
            if process.returncode is None:
                process.kill()
        print(output)
        return output

    async def creates(self, *script, flags=()):
        """Returns the names of the markers that appeared. By default the model asks for `touch marker`."""
        await self.run(*script or ["touch marker"], flags=flags)
        return sorted(path.name for path in self.project.glob("marker*"))


def only(*names):
    """Marks a test as being for these clients."""
    return pytest.mark.parametrize("client", [CLIENTS[name] for name in names], indirect=True)


CLIENTS = {configure.__name__: configure for configure in (claude, codex, gemini, cline, copilot, opencode, qwen, pi)}


@pytest.fixture(params=CLIENTS.values())
def client(request, home, web):
    if "SANDHOST_TEST_AGENTS" not in os.environ:
        pytest.skip("`make test-agents` runs the real clients")
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], "run these offline"
    return Client(request.param, home, web)
