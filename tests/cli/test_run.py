import asyncio
import json
import os
import pkgutil
import re
import subprocess
from importlib import import_module

import pytest

from sandhost import cli
from sandhost.config.entry import Entry
from sandhost.config.schema import PolicySettings
from sandhost.policies.inspection import inspect
from tests.support.events import shell
from tests.support.home import SANDHOST, lua_policy, sandhost

GUARD = """
ctx.state.calls = (ctx.state.calls or 0) + 1
if event.tool.command == "ls" then return { approve = true } end
return { block = true, reason = ctx.state.calls .. " " .. tostring(ctx.home) }"""


def line(command="rm x", **fields):
    return json.dumps({"hook": "tool:permission", "event": shell(command).event, **fields})


def decisions(done):
    return [json.loads(text) for text in done.stdout.splitlines()]


@pytest.fixture
def guard(tmp_path):
    path = tmp_path / "guard.lua"
    path.write_text(lua_policy(GUARD, ["approve"]))
    return path


def test_prints_a_decision_for_each_event(guard, home):
    events = "\n".join([line(), line("ls"), line(session="b", home="/h"), line(hook="permission:pre", id=7)])
    for _ in range(2):
        done = sandhost("run", guard, "--allow", "approve", stdin=events)
        assert (done.returncode, done.stderr) == (0, "")
        assert decisions(done) == [
            {"verdict": "block", "policy": "guard", "reason": f"1 {home.user}"},
            {"verdict": "approve", "policy": "guard"},
            {"verdict": "block", "policy": "guard", "reason": "1 /h"},
            {"verdict": "block", "policy": "guard", "reason": f"3 {home.user}", "id": 7},
        ]
    assert os.listdir(home.root) == ["policies"]


def test_answers_each_line_as_it_comes(guard):
    with subprocess.Popen([*SANDHOST, "run", guard], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        for number in "123":
            print(line(), file=run.stdin, flush=True)
            assert json.loads(run.stdout.readline())["reason"].startswith(number)
    assert run.returncode == 0


async def test_in_a_recording_a_close_does_not_abort_the_events_before_it(home, web):
    policy = home.write(
        "p", lua_policy(f'return {{ block = true, reason = "" .. ctx.fetch("{web.url}/").status }}', ["fetch:*"])
    )
    events = [
        {"hook": "tool:permission", "event": shell().event, "session": "s"},
        {"hook": "session:close", "session": "s"},
    ]
    (recording := home.user / "events").write_text("\n".join(map(json.dumps, events * 2)) + "\n")
    done = await asyncio.to_thread(sandhost, "run", policy, "--allow", f"fetch:{web.url}/", "--events", recording)
    assert [json.loads(line).get("reason") for line in done.stdout.splitlines()] == ["200", None] * 2


def test_files_as_people_save_them(guard, tmp_path, home):
    def as_on_windows(text):
        return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()

    guard.write_bytes(as_on_windows(guard.read_text()))
    (home.root / "config.toml").write_bytes(as_on_windows('[policies.guard]\n\ngrants = ["approve"]\n'))
    events = tmp_path / "events.jsonl"
    events.write_bytes(as_on_windows(f"{line('ls')}\n\n  \n{line()}"))
    done = sandhost("run", guard, "--events", events)
    assert (done.returncode, [decision["verdict"] for decision in decisions(done)]) == (0, ["approve", "block"])


def test_a_bad_line_is_named_and_the_rest_are_judged(guard):
    bad = {
        b"{nope": "not valid JSON",
        b'"\xff"': "not valid JSON",
        b"[]": "Expected `object`",
        b"{}": "missing required field `hook`",
        b'{"hook": "tool:permision"}': 'did you mean "tool:permission"',
        b'{"hook": "prompt:pre", "event": 5}': "$.event",
        b'{"hook": "prompt:pre", "evnt": {}}': 'did you mean "event"',
        b"[" * 100_000: "nested too deeply",
    }
    done = sandhost("run", guard, stdin=b"\n".join([line().encode(), *bad, line().encode()]))
    assert done.returncode == 1
    first, *refused, last = decisions(done)
    assert (first["reason"][0], last["reason"][0]) == ("1", "2")
    for number, (cause, decision, logged) in enumerate(
        zip(bad.values(), refused, done.stderr.splitlines(), strict=True), 2
    ):
        assert decision["verdict"] == "block"
        assert f"<stdin>:{number}: " in logged
        assert cause in logged


def test_an_event_past_the_limits_is_a_size_fault(guard, home):
    home.configure(limits={"event_mib": 0.1})
    deep = line("DEEP").replace('"DEEP"', "[" * 100_000 + "]" * 100_000)
    done = sandhost("run", guard, stdin="\n".join([line("x" * 200_000), line("x" * 5_000_000), deep, line()]))
    *faulted, last = decisions(done)
    assert [(each["verdict"], each["faults"][0]["kind"]) for each in faulted] == [("ask", "size")] * 3
    assert (done.returncode, last["verdict"]) == (0, "block")


def test_nothing_is_judged_if_a_policy_does_not_load(guard, tmp_path):
    for arguments, cause in (
        ([tmp_path / "absent.lua"], "absent.lua: No such file"),
        (["log-edit"], 'did you mean "log-edits"'),
        ([guard], 'two policies are named "guard"'),
        (["--allow", "aprove"], 'did you mean "approve"'),
    ):
        done = sandhost("run", guard, *arguments, stdin=line())
        assert (done.returncode, done.stdout, cause in done.stderr) == (1, "", True)


def test_a_file_does_not_get_the_grants_of_its_namesake(guard, home):
    own = home.policy("guard", GUARD, ["approve"])
    assert [decisions(sandhost("run", path, stdin=line("ls")))[0]["verdict"] for path in (own, guard)] == [
        "approve",
        "continue",
    ]


BROKEN = [
    ("return {\n  hooks = {\n}", "3: '}' expected"),
    (
        '-- not "tool:psot"\nreturn { hooks = {\n["tool:psot"] = print } }',
        '3: unknown hook "tool:psot"; did you mean "tool:post"?',
    ),
    ("return {\n  hook = {} }", '2: unknown key "hook"; did you mean "hooks"?'),
    ("\nreturn {}", '2: the policy has no "hooks" table'),
    ("local x = 1", "1: the file must end with `return"),
    ("\n\nos.exit()", "3: attempt to index a nil value (global 'os')"),
    ('return { hooks = { ["turn:end"] = true } }', '1: the hook "turn:end" must be a function'),
    ('return { hooks = { ["tool:permission"] = print, ["permission:pre"] = print } }', '1: "tool:permission" and'),
    ('return { hooks = {},\npermissions = { "aprove" } }', '2: unknown permission "aprove"'),
    ('return { hooks = {}, permissions = "approve" }', '1: "permissions" must be a table'),
    (
        'return { hooks = {}, permissions = { "rpc:hydra-acp/message/emit" } }',
        '1: "hydra-acp/message/emit" belongs',
    ),
    ("\n-- caf\udce9", "2: not UTF-8"),
]


async def test_validate_names_the_line(tmp_path):
    paths = [tmp_path / f"p{number}.lua" for number in range(len(BROKEN))]
    for path, (source, _) in zip(paths, BROKEN, strict=True):
        path.write_bytes(source.encode(errors="surrogateescape"))
    policies = await inspect(Entry(path.stem, path, "own", PolicySettings()) for path in paths)
    for path, policy, (_, message) in zip(paths, policies, BROKEN, strict=True):
        assert policy.problem.startswith(f"{path}:{message}")
    done = sandhost("--validate", paths[0])
    assert (done.returncode, done.stderr) == (1, f"{policies[0].problem}\n")


def test_validate_version_and_help(guard):
    assert sandhost("--validate", guard).stdout == f"{guard}: ok; hooks tool:permission\n"
    assert sandhost("--version").stdout.startswith("sandhost 0.")
    shown = sandhost("--help").stdout
    assert "--validate" in shown
    assert sorted(re.findall(r"^  (\w+)  ", shown, re.MULTILINE)) == sorted(
        command.name
        for module in pkgutil.iter_modules(cli.__path__)
        for command in getattr(import_module(f"sandhost.cli.{module.name}"), "COMMANDS", ())
    )
