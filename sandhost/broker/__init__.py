"""`ctx.fetch` and `ctx.rpc`: made by the host, for a policy, within its grants."""
