"""A package that is its own transformer."""

from sandhost import define_transformer, run_transformer


def setup(ctx):
    ctx.register_command("count", lambda call, ctx: {"message": f"{ctx.state['calls']} calls, {call['argv']}"})


async def on_tool(event, ctx):
    ctx.state["calls"] = ctx.state.get("calls", 0) + 1
    agents = await ctx.rpc("hydra-acp/agents/list")
    if event["tool"]["command"] == "ls" and "agents" in agents:
        return {"approve": True}
    return None


if __name__ == "__main__":
    run_transformer(define_transformer({"tool:permission": on_tool}, setup=setup, policies=["shell-guard"]))
