"""`--validate` and `test` report a return that the hook cannot take, and `test` finds a repository's tests."""

import re

import pytest

from sandhost.authoring.returns import wrong_returns
from sandhost.config.entry import Entry
from sandhost.config.folder import policy_files
from sandhost.config.schema import PolicySettings
from sandhost.policies.inspection import inspect
from sandhost.resources import BUNDLED_POLICIES
from tests.support.home import lua_policy, sandhost

# Each line that must be reported says what with, after a "!".
LUA = """local function refuse() return { ask = true } end --! not "ask"
local function unused() return { nonsense = true } end
local function both(event) return event.tool and { approve = true } or { handled = true, reply = "" } end
local function after(event)
  table.sort({}, function(a, b) return false end) -- return { no = 1 }
  for _ = 1, 2 do
    if event.a == "end" then return { context = [[ return { no = 1 } end ]], ["redact"] = { "a" } } end
    if event.b then return { blok = true } end --! did you mean "block"
    if event.c then return event.d and { approve = true } or nil end --! not "approve"
    if event.e then return { [event.f] = true } end
    if event.g then return { block = false } end --! cannot be false
    if event.h then return { block = event.i == false or nil, context = ("a"):rep(2) } end
  end
  repeat if event.j then return {} end until true --! may return nothing
  if event.k then return false else return refuse() end --! may return nothing
end
return {
  hooks = {
    ["tool:post"] = after,
    ["tool:permission"] = both,
    ["prompt:pre"] = both,
    ["session:open"] = function() return end,
    compaction = function() return { context = "a" } end, --! takes no result
  },
}"""
STARLARK = """def refuse():
    return {"ask": True}  #! not "ask"
def after(event, ctx):
    def inner():
        return 1
    if event["a"]:
        return {"context": f"{event}"} if event["b"] else {"approve": True}  #! not "approve"
    if event["c"]:
        return {event["d"]: True}
    if event["e"]:
        return {"reason": "a"}  #! may return nothing
    return refuse() or None
policy = {"hooks": {"tool:post": after, "turn:end": lambda event, ctx: {"context": "a"}}}  #! not "context"
"""


def entry(path):
    return Entry(path.stem, path, "own", PolicySettings())


@pytest.mark.parametrize(("source", "suffix"), [(LUA, ".lua"), (STARLARK, ".star")], ids=["lua", "starlark"])
def test_validate_names_each_line(home, source, suffix):
    done = sandhost("--validate", home.write("wrong", source, suffix))
    reported = dict(re.findall(r"wrong\.\w+:(\d+): (.*)", done.stderr))
    marked = {
        str(number): line.partition("! ")[2] for number, line in enumerate(source.splitlines(), 1) if "! " in line
    }
    assert (done.returncode, reported.keys()) == (1, marked.keys())
    assert [line for line, words in marked.items() if words not in reported[line]] == []


async def test_no_bundled_policy_is_reported():
    policies = await inspect(map(entry, policy_files(BUNDLED_POLICIES)))
    assert [problem for policy in policies for problem in wrong_returns(policy)] == []


def test_a_repositorys_tests_are_found_and_report_returns(home, tmp_path):
    folder = tmp_path / "project/.sandhost/policies"
    folder.mkdir(parents=True)
    (root := tmp_path / "project").joinpath(".git").mkdir()
    (root / ".git/HEAD").touch()
    (root / "src").mkdir()
    home.write("mine", lua_policy(""))
    home.write("mine.test", 'return { { command = "ls", expect = "continue" } }')
    hooks = {"session:idle": 'local answer = { context = "a" } return answer', "turn:end": "return { ask = true }"}
    (folder / "team.lua").write_text(lua_policy(hooks))
    assert "no tests found" in sandhost("test", cwd=root).stderr

    (folder / "team.test.lua").write_text('return { { hook = "session:idle", expect = "continue" } }')
    for arguments, cwd in [((), root), ((), root / "src"), (("project",), tmp_path)]:
        shown = sandhost("test", *arguments, cwd=cwd).stdout
        assert ('not "ask"' in shown, "session:idle takes no result" in shown) == (True, True)
        assert shown.endswith("0 passed, 2 failed\n")


def test_a_case_can_expect_a_redaction_and_nothing(home):
    home.write("hide", lua_policy({"tool:post": 'return { redact = { "a1" }, context = "c" }'}, ["redact", "context"]))
    cases = [
        'output = "a1 b2", hidden = "a1", shown = "b2", sent = false',
        'output = "a1 b2", hidden = "b2"',
        'output = "a1 b2", shown = "a1"',
        'output = "a1 b2", hidden = "a1", can = { redact = false }',
        'output = "b2", hidden = "a1"',
        'output = "b2", context = false',
    ]
    home.write("hide.test", "return {" + "".join(f"{{ {case} }}," for case in cases) + "}")
    assert re.findall(r"case (\d)", sandhost("test", "hide").stdout) == list("23456")
