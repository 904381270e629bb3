load("sandhost/shell", "shell")

def on_tool(event, ctx):
    for command in shell.of(event, ctx)["commands"]:
        if command["name"] == "npm" and command["operands"][:1] == ["publish"]:
            return {"block": True, "reason": "releases go through CI. Push a tag instead."}

policy = {
    "description": "Refuses to publish packages",
    "hooks": {"tool:permission": on_tool},
}
