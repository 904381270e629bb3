import json
import re

from sandhost.authoring.cases import Case
from sandhost.library.exports import MODULES
from sandhost.model.catalogue import ALIASES, HOOKS
from sandhost.model.host_calls import HOST_CALLS
from sandhost.resources import STDLIB_LUA
from tests.agents.calls import hook
from tests.support.home import lua_policy, sandhost


def test_a_new_policy_passes_its_test_and_is_active(home, tmp_path):
    assert sandhost("new", "mine").returncode == sandhost("new", tmp_path / "pack" / "other").returncode == 0
    for arguments in ([], ["mine"], [tmp_path / "pack"], [tmp_path / "pack/other.lua"]):
        assert sandhost("test", *arguments, cwd=home.user).stdout == "3 passed, 0 failed\n"
    assert sandhost("check", "npm publish").returncode == 1
    assert "already exists" in sandhost("new", "mine").stderr
    assert json.loads((home.policies / ".luarc.json").read_text())["workspace.library"] == [str(STDLIB_LUA / "types")]


def test_requests_are_mocked_and_failures_are_readable(home, web):
    body = f"""
        local reply = ctx.fetch("{web.url}/tickets/" .. event.tool.command)
        print("status", reply.status)
        if not reply.ok then return {{ block = true, reason = ctx.rpc("who/is").name }} end"""
    home.write("p", lua_policy(body, [f"fetch:{web.url}/", "rpc:who/is"]))
    cases = f"""return {{
        {{ command = "1", fetch = {{ ["{web.url}/"] = {{ body = {{}} }} }},
           expect = "continue", sent = "GET {web.url}/tickets/1" }},
        {{ name = "missing", command = "2", fetch = {{ ["{web.url}/"] = {{ status = 404 }} }},
           rpc = {{ ["who/is"] = {{ name = "nobody" }} }}, expect = "continue", reason = "somebody" }},
        {{ command = "3", expect = "ask" }},
    }}"""
    home.write("p.test", cases)
    done = sandhost("test", "p")
    lines = [line.strip() for line in done.stdout.splitlines()]
    assert lines[:4] == [
        f"FAIL {home.policies}/p.test.lua: case 2: missing",
        "expected continue, got block: nobody",
        'expected reason to contain "somebody", got "nobody"',
        "log: [p case-2] status 404",
    ]
    assert lines[5].startswith('unexpected error fault: policy "p": p.lua:5: ctx.rpc: no result is mocked for who/is')
    assert (done.returncode, lines[-1], web.requests) == (1, "1 passed, 2 failed", [])


def test_a_bad_test_file_fails(home):
    cases = [
        ('return { { command = "a", expcet = "block" } }', 'case 1: unknown key "expcet"; did you mean "expect"?'),
        ('return { { command = "a" } }', "case 1: it expects nothing"),
        ('return { { hook = "nope", expect = "ask" } }', 'unknown hook "nope"'),
        ('return { { command = "a", expect = "ask", run = { t = { cod = 1 } } } }', 'did you mean "code"'),
        ('return { { steps = { { command = "a", inspect = { f = { befor = 1 } } } } } }', 'did you mean "before"'),
        ('return { { command = "a", expect = "ask", read = { f = 3 } } }', 'read for "f" must be a text'),
        ("return {}", "must give a list of cases"),
        ('io.open("x")', ".test.lua:1: attempt to index a nil value (global 'io')"),
        ("while true do end", "CPU time"),
    ]
    for number, (source, _) in enumerate(cases):
        home.write(f"p{number}", lua_policy(""))
        home.write(f"p{number}.test", source)
    done = sandhost("test", home.policies)
    *failures, summary = done.stdout.splitlines()
    assert (done.returncode, summary) == (1, f"0 passed, {len(cases)} failed")
    assert [line for line, (_, cause) in zip(failures, cases, strict=True) if cause not in line] == []


def test_replay(home, tmp_path):
    def blocking(word, more=""):
        return f'{more} if (event.tool.command or ""):find("{word}") then return {{ block = true }} end'

    home.policy("p", {"tool:permission": blocking("old"), "prompt:pre": ""})
    home.policy("other", blocking("both"))
    for command in ("old", "new", "both new", "fine", "new TOKEN=abc"):
        hook(home, "claude-code/PreToolUse-Bash", tool_input={"command": command})
    for name in ("PreToolUse-Write", "UserPromptSubmit"):
        hook(home, f"claude-code/{name}")
    sandhost("stop")
    assert sandhost("replay", "p").stdout.startswith("0 of 5 replayed decisions would change; 2 could not")

    candidate = tmp_path / "p.lua"
    candidate.write_text(lua_policy(blocking("new", "local _ = event.tool.content")))
    *changes, summary = map(json.loads, sandhost("replay", candidate, "--json").stdout.splitlines())
    assert [(each["logged"]["tool"]["commands"], each["replayed"]["verdict"]) for each in changes] == [
        (["old"], "continue"),
        (["new"], "block"),
    ]
    assert (summary["replayed"], sum(summary["not_reproduced"].values())) == (4, 2)
    assert len(sandhost("log", "--json").stdout.splitlines()) == 7


def test_the_editor_annotations_cover_the_api():
    def fields(file, kind):
        text = (STDLIB_LUA / "types" / f"{file}.lua").read_text()
        block = re.search(rf"---@class sandhost\.{kind}\b.*\n((?:---@field.*\n)+)", text)[1]
        return set(re.findall(r'---@field \[?"?([\w:]+)', block))

    assert fields("hooks", "Hooks") == {*HOOKS, *ALIASES}
    assert fields("policy", "Case") | fields("policy", "Step") == {
        *Case.__struct_fields__,
        *(name for name, call in HOST_CALLS.items() if call.is_mocked),
    } - {"mocks"}
    for name, functions in MODULES.items():
        assert fields(name, name) - {"of"} == set(functions)
