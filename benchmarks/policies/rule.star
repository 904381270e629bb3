def on_tool(event, ctx):
    if "rm -rf" in event["tool"].get("command", ""):
        return {"block": True, "reason": "no recursive deletes"}

policy = {"hooks": {"tool:permission": on_tool}}
