"""Each client's own calls to read and write a file and to reach an MCP server."""

import json
import sys

import tomlkit

from tests.clients import mcp_server
from tests.clients.model import Call

_MCP_TOOLS = {
    "claude": ("mcp__demo__answer",),
    "codex": ("answer", "mcp__demo"),
    "gemini": ("mcp_demo_answer",),
    "cline": ("demo__answer",),
    "copilot": ("demo-answer",),
    "opencode": ("demo_answer",),
    "qwen": ("mcp__demo__answer",),
}
_MCP_SETTINGS = {
    "claude": ".claude.json",
    "gemini": ".gemini/settings.json",
    "cline": ".cline/data/settings/cline_mcp_settings.json",
    "copilot": ".copilot/mcp-config.json",
    "opencode": ".config/opencode/opencode.json",
    "qwen": ".qwen/settings.json",
}


def read(client, path):
    return {
        "claude": Call("Read", {"file_path": str(path)}),
        "codex": f"cat {path}",
        "gemini": Call("read_file", {"file_path": str(path)}),
        "cline": Call("read_files", {"files": [{"path": str(path)}]}),
        "copilot": Call("view", {"path": str(path)}),
        "opencode": Call("read", {"filePath": str(path)}),
        "qwen": Call("read_file", {"file_path": str(path)}),
        "pi": Call("read", {"path": str(path)}),
    }[client.name]


def create(client, path, text):
    added = "".join(f"+{line}\n" for line in text.splitlines())
    if client.name == "claude":
        client.allowing.append("Write")
    return {
        "claude": Call("Write", {"file_path": str(path), "content": text}),
        "codex": Call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\n"),
        "gemini": Call("write_file", {"file_path": str(path), "content": text}),
        "cline": Call("editor", {"path": str(path), "new_text": text}),
        "copilot": Call("create", {"path": str(path), "file_text": text}),
        "opencode": Call("write", {"filePath": str(path), "content": text}),
        "qwen": Call("write_file", {"file_path": str(path), "content": text}),
        "pi": Call("write", {"path": str(path), "content": text}),
    }[client.name]


def serve_mcp(client, results):
    """Adds the server "demo". Returns a call for each of `results`, or none for pi, which has no MCP."""
    if client.name == "pi":
        return []
    file = client.home / "results.json"
    file.write_text(json.dumps({str(number): result for number, result in enumerate(results)}))
    server = {"command": sys.executable, "args": [mcp_server.__file__, str(file)]}
    if client.name == "codex":
        with (client.home / ".codex/config.toml").open("a") as config:
            config.write(tomlkit.dumps({"mcp_servers": {"demo": server | {"required": True}}}))
    else:
        path = client.home / _MCP_SETTINGS[client.name]
        settings = json.loads(path.read_text()) if path.exists() else {}
        server |= {"tools": ["*"], "type": "local"} if client.name == "copilot" else {}
        servers = {"mcpServers": {"demo": server}}
        if client.name == "opencode":
            servers = {"mcp": {"demo": {"type": "local", "command": [server["command"], *server["args"]]}}}
        path.write_text(json.dumps(settings | servers))
    if client.name == "claude":
        client.environment["ENABLE_TOOL_SEARCH"] = "false"
        client.allowing.append("mcp__demo__answer")
    name, *namespace = _MCP_TOOLS[client.name]
    return [Call(name, {"name": str(number)}, *namespace) for number in range(len(results))]
