def on_tool(event, ctx):
    ctx.state["calls"] = ctx.state.get("calls", 0) + 1

policy = {"hooks": {"tool:permission": on_tool}}
