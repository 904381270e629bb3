"""What a policy does, and what must come of it in every language. Bodies are those of a `tool:permission` hook."""

from typing import NamedTuple


class Case(NamedTuple):
    name: str
    lua: str
    star: str
    # Members of the decision. `fault` is the kind of the only fault, `cause` is in its message, `said` is the texts of
    # the messages, and `sent` is the paths that the server was asked for. "URL" in a body is that server.
    expect: dict
    permissions: tuple = ()
    limits: dict | None = None


def fault(kind, cause="", **more):
    return {"verdict": "ask", "fault": kind, "cause": cause, **more}


FETCH = ("fetch:URL/",)
ROOMY = {"cpu_ms": 10_000}
EXACT = {"none": None, "list": [], "map": {}, "big": 2**63 - 1, "huge": 2**70, "float": 1.0, "text": "é😀\0"}

CASES = [
    Case("nothing", "", "pass", {"verdict": "continue"}),
    Case(
        "block",
        'return { block = true, reason = "no " .. event.tool.command }',
        'return {"block": True, "reason": "no " + event["tool"]["command"]}',
        {"verdict": "block", "reason": "no ls"},
    ),
    Case(
        "approve with context",
        'return { approve = true, context = "c" }',
        'return {"approve": True, "context": "c"}',
        {"verdict": "approve", "context": "c"},
        ("approve", "context"),
    ),
    Case(
        "transform leaves the rest exactly",
        'event.tool.command = "pwd" return { transform = event }',
        'event["tool"]["command"] = "pwd"\nreturn {"transform": event}',
        {"event": {"toolCall": {"kind": "execute", "rawInput": {"command": "pwd"}}, "exact": EXACT}},
        ("transform",),
    ),
    Case(
        "ungranted approve",
        "return { approve = true }",
        'return {"approve": True}',
        {"verdict": "continue", "fault": "permission"},
    ),
    Case("ungranted emit", 'ctx.emit("x")', 'ctx.emit("x")', fault("permission", "sandhost grant subject emit")),
    Case("ungranted fetch", 'ctx.fetch("URL/")', 'ctx.fetch("URL/")', fault("permission", sent=[])),
    Case("bad return", "return { blok = true }", 'return {"blok": True}', fault("error", 'did you mean "block"')),
    Case("function returned", "return { block = print }", 'return {"block": len}', fault("error", "not JSON data")),
    Case("number as a key", "ctx.state[5] = 1", "ctx.state[5] = 1", fault("error", " key")),
    Case("cycle", "ctx.state.me = ctx.state", 'ctx.state["me"] = ctx.state', fault("error", "ctx.state")),
    Case("error", '\nerror("oops")', '\nfail("oops")', fault("error", "FILE:3: oops")),
    Case("forged limit", 'error("not enough memory", 0)', 'fail("out of memory")', fault("error")),
    Case("bad argument", "ctx.notify(1)", "ctx.notify(1, 2)", fault("error", "FILE:2: ctx.notify takes a level")),
    Case("config is read-only", "ctx.config.list[1] = 0", 'ctx.config["list"][0] = 0', fault("error", "FILE:2:")),
    Case(
        "ctx",
        'ctx.notify("info", table.concat({ ctx.sessionId, ctx.cwd, ctx.home, ctx.agent, ctx.config.list[1] }, " "))\n'
        'assert(ctx.granted("emit") and not ctx.granted("approve") and not ctx.signal.aborted and ctx.now() > 1e9)\n'
        'assert(#ctx.hostFolders > 0 and not event.exact.none) ctx.emit(ctx.raw().own) ctx.logger.warn("a", 1)',
        'ctx.notify("info", " ".join([ctx.sessionId, ctx.cwd, ctx.home, ctx.agent, ctx.config["list"][0]]))\n'
        'if not ctx.granted("emit") or ctx.granted("approve") or ctx.signal.aborted or ctx.now() < 1e9: fail()\n'
        'if not ctx.hostFolders or event["exact"]["none"]: fail()\n'
        'ctx.emit(ctx.raw()["own"])\nctx.logger.warn("a", 1)',
        {"verdict": "continue", "said": ["s1 /p /h acp first", "payload"], "logged": ["a 1"]},
        ("emit",),
    ),
    Case(
        "no effect happens twice",
        'print("start") local began = ctx.now() ctx.notify("info", "one")\n'
        'for _, path in ipairs({ "/a", "/b" }) do '
        'ctx.notify("info", ctx.fetch("URL" .. path, { body = "x" }).body) end\n'
        'ctx.fetch("URL/c", { wait = false }) assert(ctx.now() >= began)',
        'print("start")\nbegan = ctx.now()\nctx.notify("info", "one")\n'
        'for path in ["/a", "/b"]:\n    ctx.notify("info", ctx.fetch("URL" + path, {"body": "x"})["body"])\n'
        'ctx.fetch("URL/c", wait = False)\nif ctx.now() < began: fail()',
        {"verdict": "continue", "said": ["one", "hello", "hello"], "sent": ["/a", "/b", "/c"], "logged": ["start"]},
        FETCH,
    ),
    Case(
        "rpc with no daemon",
        'ctx.rpc("a/b")',
        'ctx.rpc("a/b")',
        fault("error", "FILE:2: ctx.rpc: there is no"),
        ("rpc:a/b",),
    ),
    Case(
        "too many requests",
        'for _ = 1, 99 do ctx.fetch("URL/") end',
        'for _ in range(99):\n    ctx.fetch("URL/")',
        fault("size", sent=["/"] * 16),
        FETCH,
    ),
    Case("deadline", 'ctx.fetch("URL/hold")', 'ctx.fetch("URL/hold")', fault("deadline"), FETCH, {"wall_ms": 1000}),
    Case(
        "endless loop",
        "while true do end",
        "for _ in range(1 << 30):\n    for _ in range(1 << 30):\n        pass",
        fault("cpu"),
    ),
    Case(
        "one huge allocation",
        "local _ = event.tool.command:rep(1 << 28)",
        '_ = event["tool"]["command"] * (1 << 28)',
        fault("memory"),
    ),
    Case(
        "doubling",
        'local s = "x" for _ = 1, 40 do s = s .. s end',
        's = event["tool"]["command"]\nfor _ in range(40):\n    s += s',
        fault("memory"),
        limits=ROOMY,
    ),
    Case(
        "many allocations",
        "local all = {} for i = 1, 1 << 30 do all[i] = { i } end",
        "kept = []\nfor i in range(1 << 30):\n    kept.append([i])",
        fault("memory"),
        limits=ROOMY,
    ),
    Case(
        "deep recursion",
        'local function dive() return (("a"):gsub(".", dive)) end dive()',
        "on_tool(event, ctx)",
        fault("error", "stack overflow"),
    ),
    Case(
        "state too large",
        "ctx.state.x = event.tool.command:rep(1 << 20)",
        'ctx.state["x"] = event["tool"]["command"] * (1 << 20)',
        fault("size", "ctx.state is larger"),
    ),
    Case(
        "state too deep",
        "for _ = 1, 200 do ctx.state.x = { ctx.state.x } end",
        'for _ in range(200):\n    ctx.state["x"] = [ctx.state.get("x")]',
        fault("size"),
    ),
    Case(
        "the library",
        "local command = shell.of(event, ctx).commands[1]\n"
        'ctx.notify("info", json.encode({ command.name, command.cwd,'
        ' re.find("(b)", "ab").groups, path.glob("*.a", "/b.a") }))',
        'command = shell.of(event, ctx)["commands"][0]\n'
        'ctx.notify("info", json.encode([command["name"], command["cwd"],'
        ' re.find("(b)", "ab")["groups"], path.glob("*.a", "/b.a")]))',
        {"said": ['["ls","/p",["b"],true]']},
    ),
    Case("a library error", 're.test("(", "")', 're.test("(", "")', fault("error", "FILE:2: re.test: missing )")),
]
