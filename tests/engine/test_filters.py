"""`match`, in both languages and for Python hooks."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandhost import Host, Script, define_transformer
from tests.support.events import kinds, prompt, shell, tool

HOOK = "tool:permission"
# Too large for the host to compile, so a worker runs it.
COSTLY = r"\brm\b|" + "|".join(f"word{number}x" for number in range(400))


def lua(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"[{json.dumps(key)}] = {lua(item)}" for key, item in value.items()) + "}"
    return "{" + ", ".join(map(lua, value)) + "}" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)


def in_lua(match, hook=HOOK, name="p"):
    hooks = f'{{ ["{hook}"] = function() return {{ block = true }} end }}'
    return Script(f"{name}.lua", f"return {{\n  match = {lua(match)},\n  hooks = {hooks} }}")


def in_starlark(match, hook=HOOK):
    hooks = f'{{"{hook}": lambda event, ctx: {{"block": True}}}}'
    return Script("p.star", f'policy = {{\n  "match": {json.dumps(match)},\n  "hooks": {hooks}}}')


def in_python(match, hook=HOOK):
    return define_transformer({hook: lambda event, ctx: {"block": True}}, match=match)


refusing = pytest.mark.parametrize("refusing", [in_lua, in_starlark, in_python])


def edit(path, name="Write"):
    return tool({"kind": "edit", "name": name, "rawInput": {"file_path": path}})


def commands(*each):
    return tool({"kind": "execute", "rawInput": {"commands": list(each)}})


@refusing
@pytest.mark.parametrize(
    ("fields", "matching", "others"),
    [
        ({"kind": "execute"}, [shell()], [edit("a")]),
        ({"kind": ["edit", "delete"]}, [edit("a")], [shell()]),
        ({"tool": "mcp__github__*"}, [edit("a", "mcp__github__a/b")], [edit("a", "x_mcp__github__a"), shell()]),
        ({"path": ["*.js", "/etc/**"]}, [edit("src/a.js"), edit("../../../etc/hosts")], [edit("a.json"), shell()]),
        ({"path": "~/.ssh/**"}, [edit("/home/user/.ssh/id"), edit("~/.ssh/id")], [edit("/home/userx/.ssh/id")]),
        ({"command": r"\brm\b"}, [shell("ls\nrm x"), commands("ls", "rm x")], [shell("format"), edit("rm")]),
        ({"command": COSTLY}, [shell("rm x"), commands("ls", "word399x")], [shell("format"), edit("rm")]),
        ({"command": r"\brm\b"}, [shell("x " * 400_000 + "rm")], [shell("x " * 400_000)]),
        (
            {"kind": "edit", "path": "*.js"},
            [edit("a.js")],
            [edit("a.ts"), tool({"kind": "read", "locations": [{"path": "a.js"}]})],
        ),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
async def test_a_hook_gets_only_the_calls_that_match_every_field(open_host, refusing, fields, matching, others):
    host = await open_host([refusing({HOOK: fields})])
    decisions = [await host.decide(event) for event in matching + others]
    assert [each.verdict for each in decisions] == ["block"] * len(matching) + ["continue"] * len(others)
    assert not any(each.faults for each in decisions)


@refusing
async def test_text_is_matched_for_hooks_that_have_one(open_host, refusing):
    host = await open_host([refusing({"prompt:pre": {"text": "(?i)secret"}}, "prompt:pre")])
    assert [(await host.decide(prompt(text))).verdict for text in ("a SECRET", "hello")] == ["block", "continue"]


async def test_of_several_commands_the_hook_gets_only_those_that_match(open_host):
    seen = []
    policy = define_transformer(
        {HOOK: lambda event, ctx: seen.append(event["tool"]["command"])}, match={HOOK: {"command": "^rm"}}
    )
    await (await open_host([policy])).decide(commands("ls", "rm a", "pwd", "rm b"))
    assert seen == ["rm a", "rm b"]


@pytest.mark.parametrize(("before", "after", "verdict"), [("ls", "rm x", "block"), ("rm x", "ls", "continue")])
async def test_an_event_is_matched_again_after_a_rewrite(open_host, before, after, verdict):
    def rewrite(event, ctx):
        event["tool"]["command"] = after
        return {"transform": event}

    host = await open_host([in_lua({HOOK: {"command": "^rm"}}), define_transformer({HOOK: rewrite})])
    assert (await host.decide(shell(before))).verdict == verdict


async def test_an_event_that_does_not_match_costs_no_call(open_host):
    source = f"""
    return {{
      match = {lua({HOOK: {"command": "^rm"}})},
      hooks = {{ ["{HOOK}"] = function() while true do end end }},
    }}"""
    host = await open_host([Script("p.lua", source)])
    assert [kinds(await host.decide(shell(command))) for command in ("ls", "rm x")] == [[], ["cpu"]]


async def test_a_filter_does_not_hide_a_call_that_cannot_be_read(open_host):
    host = await open_host([in_lua({HOOK: {"command": "^rm"}})])
    too_large = shell("ls", past_limit=True)
    assert [(await host.decide(each)).verdict for each in (tool({"kind": "execute"}), too_large)] == ["ask", "ask"]


async def test_a_pattern_that_is_slow_faults_its_own_policy(open_host):
    slow = "|".join(f"[a-{letter}]*a[a-z]{{900}}0" for letter in "xyzwvut")
    text = "".join("ab"[bin(number * number).count("1") % 2] for number in range(1_000_000))
    host = await open_host([in_lua({HOOK: {"command": slow}})])
    assert kinds(await host.decide(shell(text))) == ["cpu"]


@pytest.mark.parametrize("refusing", [in_lua, in_starlark])
@pytest.mark.parametrize(
    ("match", "problem"),
    [
        ({HOOK: {"comand": "rm"}}, 'unknown field "comand"; did you mean "command"?'),
        ({HOOK: {"kind": "exec"}}, 'unknown kind "exec"'),
        ({HOOK: {"text": "a"}}, 'this hook has no "text"'),
        ({HOOK: {"command": ["a", "b"]}}, '"command" must be a string'),
        ({HOOK: {"command": "(?=rm)"}}, "has a wrong pattern"),
        ({HOOK: {"command": "a" * 20_000}}, "is longer than"),
        ({"prompt:pre": {"text": "a"}}, "which is not among the hooks"),
        ({"tool:psot": {"kind": "edit"}}, 'did you mean "tool:post"?'),
        ({HOOK: "rm"}, "must give fields"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_wrong_filter_is_a_load_problem_with_its_line(open_host, refusing, match, problem):
    (found,) = (await open_host([refusing(match)])).problems
    assert re.match(rf"p\.\w+:2: .*{re.escape(problem)}", found)


PATTERNS = [r"\brm\b", "^git", "x$", "a.b", r"\s-f", "(?i)RM", "é+", "^$|ls"]


def test_many_filters_choose_as_each_would_alone():
    policies = [in_lua({HOOK: {"command": each}}, name=f"p{index}") for index, each in enumerate(PATTERNS)]
    for policy in policies:
        policy.settings["mode"] = "audit"

    with Host(policies) as host:

        @settings(max_examples=150)
        @given(
            st.lists(st.sampled_from(["rm", "git", " ", "x", "a", "b", "-f", "é", "ls", ";"]), min_size=1).map("".join)
        )
        def check(command):
            called = {entry.policy for entry in host.decide_sync(shell(command)).audit}
            expected = {f"p{index}" for index, each in enumerate(PATTERNS) if re.search(each, command, re.ASCII)}
            assert called == expected or not command.strip()

        check()
