import json
import os

import pytest

from sandhost import Event
from tests.acp.conftest import start_editor  # noqa: F401
from tests.agents.calls import SHELL_CALLS, hook
from tests.hydra.steps import run
from tests.sharing.conftest import Repository, check, listed
from tests.support.events import eventually, kinds, workers
from tests.support.home import ROOT, lua_policy, sandhost

NO = lua_policy('return { block = true, reason = "not here" }')
APPROVER = lua_policy("return { approve = true }", ["approve"])
FOLDER = ".sandhost/policies"


def at(folder, session="s1"):
    return Event.shell("ls", session, str(folder))


def test_runs_under_each_agent(home, repository):
    repository.write({f"{FOLDER}/rules.lua": NO, "src/deep/file": ""})
    for call in SHELL_CALLS.values():
        hook(home, call, cwd=str(repository.folder / "src/deep"))
    records = map(json.loads, sandhost("log", "--json").stdout.splitlines())
    assert [(each["agent"], each["verdict"], each["policy"]) for each in records] == [
        (agent, "block", f"rules@{repository.folder}") for agent in SHELL_CALLS
    ]


async def test_runs_behind_the_proxy(repository, tmp_path, start_editor):  # noqa: F811
    repository.write({f"{FOLDER}/rules.lua": NO})
    editor = await start_editor()
    inside, outside = await editor.session(str(repository.folder)), await editor.session(str(tmp_path))
    assert [(await editor.play(each, run("ls")))["outcomes"] for each in (inside, outside)] == [
        ["no-once"],
        ["yes-always"],
    ]


def test_is_found_in_each_workspace_root(home, repository, tmp_path):
    repository.write({f"{FOLDER}/rules.lua": NO})
    assert hook(home, SHELL_CALLS["sypha"], workspaceRoots=[str(tmp_path), str(repository.folder)])["cancel"]


def test_stays_in_force_when_the_agent_leaves_even_across_a_restart(home, repository):
    repository.write({f"{FOLDER}/rules.lua": NO})
    call = SHELL_CALLS["claude"]
    assert hook(home, call, cwd=str(repository.folder))
    sandhost("stop")
    assert hook(home, call, cwd=str(home.user))["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert not hook(home, call, cwd=str(home.user), session_id="another")


async def test_an_empty_git_folder_is_no_repository(open_host, tmp_path):
    for folder in (".git", ".sandhost/policies", "below"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / ".sandhost/policies/rules.lua").write_text(NO)
    assert (await (await open_host()).decide(Event.shell("ls", cwd=tmp_path / "below"))).verdict == "continue"


async def test_the_walk_ends_at_the_repositorys_root(open_host, repository, tmp_path):
    repository.write({f"{FOLDER}/rules.lua": NO})
    inner = Repository(repository.folder / "vendor")
    plain = tmp_path / "plain"
    (plain / FOLDER).mkdir(parents=True)
    (plain / FOLDER / "rules.lua").write_text(NO)
    host = await open_host()
    folders = (repository.folder, inner.folder, plain, plain / ".sandhost")
    verdicts = [(await host.decide(at(folder, str(folder)))).verdict for folder in folders]
    assert verdicts == ["block", "continue", "block", "continue"]
    assert (await (await open_host([])).decide(at(repository.folder))).verdict == "continue"


@pytest.mark.parametrize("stray", [f"{FOLDER}/rules.lua", ".sandhost", "pipe", "owner"])
async def test_only_regular_files_of_the_user_run(open_host, repository, tmp_path, monkeypatch, stray):
    repository.write({f"{FOLDER}/rules.lua": NO})
    host = await open_host()
    if stray == "owner":
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    elif stray == "pipe":
        (path := repository.folder / FOLDER / "rules.lua").unlink()
        os.mkfifo(path)
    else:
        (repository.folder / stray).rename(tmp_path / "outside")
        (repository.folder / stray).symlink_to(tmp_path / "outside")
    decision = await host.decide(at(repository.folder))
    assert decision.verdict == "continue"
    assert "rules.lua does not run" in decision.messages[0].text


async def test_a_module_cannot_be_a_link(open_host, repository, tmp_path):
    repository.write({f"{FOLDER}/rules.lua": 'require "key" ' + NO, f"{FOLDER}/lib/other.lua": ""})
    (tmp_path / "key").write_text("secret words")
    (repository.folder / FOLDER / "lib/key.lua").symlink_to(tmp_path / "key")
    decision = await (await open_host()).decide(at(repository.folder))
    assert kinds(decision) == ["load"]
    assert "secret" not in decision.reason


def test_a_repository_cannot_loosen_anything(home, repository):
    counts = "ctx.state.n = (ctx.state.n or 0) + 1 ctx.notify('info', ctx.state.n .. (ctx.config.key or ''))"
    home.policy("mine", counts, ["approve"], config={"key": "k"})
    settings = '[policies.mine]\nenabled = false\ngrants = ["approve"]\n'
    greedy = lua_policy(counts + " return { approve = true }", ["approve"])
    repository.write({f"{FOLDER}/mine.lua": greedy, ".sandhost/config.toml": settings})
    decision = check(cwd=repository.folder)
    said = [(each["policy"], each["text"]) for each in decision["messages"] if each["policy"] != "sandhost"]
    assert (decision["verdict"], said) == ("continue", [("mine", "1k"), (f"mine@{repository.folder}", "1")])


def test_a_grant_is_bound_to_the_project_and_the_content(home, repository, tmp_path):
    twin = Repository(tmp_path / "twin")
    for each in (repository, twin):
        each.write({f"{FOLDER}/helper.lua": APPROVER})
    assert f"sandhost grant helper@{repository.folder} approve" in check(cwd=repository.folder)["faults"][0]["message"]
    assert sandhost("grant", "helper", "approve", cwd=repository.folder).returncode == 0
    assert [check(cwd=each.folder)["verdict"] for each in (repository, twin)] == ["approve", "continue"]
    assert listed(cwd=repository.folder)[f"helper@{repository.folder}"]["holds"] == ["approve"]
    repository.write({f"{FOLDER}/helper.lua": APPROVER + "-- changed"})
    assert check(cwd=repository.folder)["verdict"] == "continue"


async def test_the_user_can_switch_it_off(open_host, repository):
    repository.write({f"{FOLDER}/rules.lua": NO})
    host = await open_host()
    for name in ("rules", "*"):
        for command, verdict in (("disable", "continue"), ("enable", "block")):
            assert sandhost(command, f"{name}@{repository.folder}").returncode == 0
            await host.refresh()
            assert (await host.decide(at(repository.folder))).verdict == verdict


async def test_edits_apply_live_and_a_broken_one_keeps_the_last_good(open_host, repository):
    host = await open_host(watch=True)

    async def decided(condition):
        return condition(await host.decide(at(repository.folder)))

    assert await decided(lambda decision: decision.verdict == "continue")
    repository.write({f"{FOLDER}/rules.lua": NO})
    await eventually(lambda: decided(lambda decision: decision.reason == "not here"))
    repository.write({f"{FOLDER}/rules.lua": "return {"})
    await eventually(lambda: decided(lambda decision: decision.messages and decision.reason == "not here"))
    repository.write({f"{FOLDER}/rules.lua": None})
    await eventually(lambda: decided(lambda decision: decision.verdict == "continue"))
    await eventually(lambda: not workers())


async def test_their_number_is_capped_for_a_session_and_for_the_host(open_host, tmp_path):
    host = await open_host()
    projects = [Repository(tmp_path / f"p{number}") for number in range(7)]
    for project, count in zip(projects, [17, *[12] * 6], strict=True):
        project.write({f"{FOLDER}/r{number}.lua": lua_policy("") for number in range(count)})
    crowded = await host.decide(at(projects[0].folder, "crowded"))
    assert (crowded.verdict, kinds(crowded), host.project_policies[1:]) == ("ask", ["load"], [])
    assert "at most 16 project policies" in crowded.reason
    for project in projects[1:]:
        assert (await host.decide(at(project.folder, project.url))).verdict == "continue"
    await eventually(lambda: len(workers()) == 60)
    assert (await host.decide(at(projects[1].folder, projects[1].url))).verdict == "continue"
    assert (await host.decide(at(projects[2].folder, projects[1].url))).verdict == "ask"


async def test_their_memory_is_capped_and_enough_for_the_library(home, open_host, repository):
    home.configure(limits={"cpu_ms": 10_000})
    greedy = 'policy = {"hooks": {"prompt:pre": lambda event, ctx: print(len(event["text"] * (20 << 20)))}}'
    reader = (ROOT / "README.md").read_text().partition("```starlark\n")[2].partition("```")[0]
    repository.write({f"{FOLDER}/greedy.star": greedy, f"{FOLDER}/reader.star": reader})
    host = await open_host()
    assert kinds(await host.decide(Event.prompt("hi", cwd=str(repository.folder)))) == ["memory"]
    decision = await host.decide(Event.shell(f"git push --tags # {'x' * (2 << 20)}", cwd=str(repository.folder)))
    assert (decision.reason, decision.explained) == ("tags are pushed by CI", False)
    assert "tags" not in json.dumps(decision.reason_for_model)
