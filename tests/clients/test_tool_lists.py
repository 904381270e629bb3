"""A client that gains a tool fails here, until someone has looked at what the tool does and listed it."""

import re

from sandhost.adapters.agents.dialects import DIALECTS
from tests.clients.conftest import MODULES

_CODEX_FEATURES = ("code_mode", "multi_agent_v2", "request_permissions_tool", "goals", "multi_env_copy_file")
# By client: the variables and flags under which it offers more tools, or other ones.
VARIANTS = {
    "claude": [({"ENABLE_TOOL_SEARCH": "false", "CLAUDE_CODE_USE_POWERSHELL_TOOL": "1"}, [])],
    "codex": [({}, [f"-cfeatures.{name}=true" for name in _CODEX_FEATURES])],
    "copilot": [({"COPILOT_MODEL": "gpt-5.5"}, ["--experimental", "--autopilot", "--max-autopilot-continues", "1"])],
    "opencode": [({"OPENCODE_EXPERIMENTAL": "1", "OPENCODE_ENABLE_EXA": "1"}, ["--model", "mock/gpt-5.5"])],
}
# Claude's types name some tools otherwise than its hooks do. `Mcp` stands for any MCP tool.
CLAUDE_TYPES = {"FileEdit": "Edit", "FileRead": "Read", "FileWrite": "Write", "Mcp": "Bash"}


def declared(name):
    """The tools that the package names, which include those behind switches that are not ours to set."""
    if name == "claude":
        text = (MODULES / "@anthropic-ai/claude-code/sdk-tools.d.ts").read_text()
        types = re.findall(r"^export (?:interface|type) (\w+)Input\b", text, re.MULTILINE)
        return {each + "Tool" if "McpResource" in each else CLAUDE_TYPES.get(each, each) for each in types}
    if name == "gemini":
        texts = (file.read_text() for file in MODULES.glob("@google/gemini-cli/bundle/chunk-*.js"))
        return {each for text in texts for each in re.findall(r'\nvar \w+_TOOL_NAME = "(\w+)"', text)}
    if name == "qwen":
        texts = (file.read_text() for file in MODULES.glob("@qwen-code/qwen-code/chunks/chunk-*.js"))
        table = next(filter(None, (re.search(r"\nvar ToolNames = \{[^}]*", text) for text in texts)))
        return set(re.findall(r': "(\w+)"', table[0]))
    if name == "pi":
        text = (MODULES / "@mariozechner/pi-coding-agent/dist/core/tools/index.d.ts").read_text()
        return set(re.findall(r'"(\w+)"', re.search("type ToolName = .*", text)[0]))
    text = (MODULES / "@cline/core/dist/extensions/tools/constants.d.ts").read_text()
    return set(re.findall(r'readonly \w+: "(\w+)"', text))


async def test_every_tool_is_classified(client):
    for variables, flags in [({}, []), *VARIANTS.get(client.name, [])]:
        client.environment |= variables
        await client.run(flags=flags)
    tools = set(client.model.offered)
    assert len(tools) > 6
    if client.name in ("claude", "gemini", "cline", "qwen", "pi"):
        named = declared(client.name)
        assert len(named) > 5
        tools |= named
    assert tools - DIALECTS[client.name].tools.keys() == set()
