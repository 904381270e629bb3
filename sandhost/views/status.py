"""A finished command's status. Agents call it completed whenever it ran, and give its exit code among the output."""

from sandhost.util.jsonio import Json, as_list, as_object


def with_true_status(call: Json, earlier: Json) -> Json:
    if call.get("status") != "completed" or (call.get("kind") or earlier.get("kind")) != "execute":
        return call
    output = call.get("rawOutput")
    # Only members that the agent wrote count, and never the command's own text.
    results = map(as_object, [output, *as_list(output), *as_list(as_object(output).get("contents"))])
    failed = any(each.get("exitCode") or each.get("exit_code") or each.get("success") is False for each in results)
    return call | {"status": "failed"} if failed else call
