def on_tool(event, ctx):
    if "DROP TABLE" in event["tool"].get("command", ""):
        return {"block": True, "reason": "no dropped tables"}

def on_prompt(event, ctx):
    if "classified" in event["text"]:
        return {"block": True, "reason": "not for the model"}

policy = {"hooks": {"tool:permission": on_tool, "prompt:pre": on_prompt}}
