"""A finished command's status. Agents call it completed whenever it ran, and give its exit code among the output."""

from sandhost.util.jsonio import Json, as_list, as_object


def _results(call: Json) -> list[Json]:
    """Only members that the agent wrote count, and never the command's own text."""
    output = call.get("rawOutput")
    found = [call, as_object(call.get("_meta")).get("terminal_exit"), output, *as_list(output)]
    return [*map(as_object, [*found, *as_list(as_object(output).get("contents"))])]


def exit_code(call: Json) -> int | None:
    """Of several commands, that of the first which failed."""
    codes = [each[key] for each in _results(call) for key in ("exitCode", "exit_code") if type(each.get(key)) is int]
    return next(filter(None, codes), 0) if codes else None


def with_true_status(call: Json, earlier: Json) -> Json:
    if call.get("status") != "completed" or (call.get("kind") or earlier.get("kind")) != "execute":
        return call
    failed = exit_code(call) or any(each.get("success") is False for each in _results(call))
    return call | {"status": "failed"} if failed else call
