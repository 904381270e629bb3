"""`[projects."PATH"]` in the person's own config."""

import json
import shutil

import pytest

from sandhost import Event
from sandhost.config.edit import ConfigEdit
from sandhost.config.parse import parse_config
from sandhost.errors import BadInput
from tests.acp.conftest import start_editor  # noqa: F401
from tests.agents.calls import SHELL_CALLS, hook
from tests.hydra.conftest import standin  # noqa: F401
from tests.hydra.steps import run
from tests.sharing.conftest import Repository, check
from tests.support.events import workers
from tests.support.home import lua_policy, sandhost

TELLS = "return { block = true, reason = ctx.config.word .. ':' .. table.concat(ctx.config.list, ',') }"
USUAL = {"word": "usual", "list": ["a"]}


def private(folder, **policies):
    return {str(folder): {"policies": policies}}


async def reason(host, folder, session=None):
    return (await host.decide(Event.shell("ls", session or str(folder), str(folder)))).reason


async def test_they_hold_for_that_project_however_it_is_written(home, open_host, repository, tmp_path):
    home.policy("tells", TELLS, config=USUAL)
    repository.commit({"src/file": ""})
    repository.git("worktree", "add", str(tree := tmp_path / "tree"))
    nested, sibling = Repository(repository.folder / "vendor"), Repository(tmp_path / "repository-two")
    (home.user / "link").symlink_to(repository.folder)
    # It claims to be the worktree, and the clone knows nothing of it.
    (claimant := tmp_path / "claimant").mkdir()
    shutil.copy(tree / ".git", claimant)
    host = await open_host()
    for written in (repository.folder, f"{repository.folder}/", "~/link", f"{repository.folder}/src/.."):
        home.configure(projects=private(written, tells={"config": {"word": "here", "list": ["b"]}}))
        await host.refresh()
        for folder in (repository.folder, repository.folder / "src", tree, home.user / "link"):
            assert await reason(host, folder) == "here:a,b"
        for folder in (nested.folder, sibling.folder, tmp_path, claimant):
            assert await reason(host, folder) == "usual:a"
    # The model can choose a call's folder, and not the session's project.
    assert await reason(host, repository.folder, session=str(sibling.folder)) == "usual:a"
    assert await reason(host, sibling.folder, session=str(repository.folder)) == "here:a,b"
    home.configure(projects={})
    await host.refresh()
    assert await reason(host, repository.folder) == "usual:a"


async def test_plain_folders_nest_and_only_what_differs_is_loaded_again(home, open_host, tmp_path):
    home.policy("tells", TELLS, config=USUAL)
    home.policy("other", "")
    (inner := tmp_path / "notes/inner/deep").mkdir(parents=True)
    home.configure(
        projects=private(inner.parent, tells={"config": {"word": "inner", "list": ["c", "a"]}})
        | private(tmp_path / "notes", tells={"config": {"word": "outer", "list": ["b"]}})
    )
    host = await open_host()
    assert (await reason(host, tmp_path), len(workers())) == ("usual:a", 2)
    assert (await reason(host, inner), len(workers())) == ("inner:b,c,a", 3)


async def test_a_wrong_setting_falls_back_and_never_reaches_other_projects(home, open_host, repository):
    home.configure(policies={"protect-files": {"enabled": True}})
    for config, verdict in [({"allow": [".env"]}, "continue"), ({"alow": [".env"]}, "block")]:
        home.configure(projects=private(repository.folder, **{"protect-files": {"config": config}}))
        host = await open_host()
        decision = await host.decide(Event.shell("cat .env", cwd=repository.folder))
        assert decision.verdict == verdict
    assert f'[projects."{repository.folder}"]' in decision.messages[0].text
    assert 'did you mean "allow"' in decision.messages[0].text


async def test_a_task_is_that_of_the_project(home, open_host, repository, tmp_path):
    home.policy("runs", "return { block = true, reason = ctx.run('say').output }", ["run:say"])
    tasks = {"say": {"command": ["printf", "here"]}}
    home.configure(tasks={"say": {"command": ["printf", "usual"]}}, projects={str(repository.folder): {"tasks": tasks}})
    host = await open_host()
    assert [await reason(host, folder) for folder in (repository.folder, tmp_path)] == ["here", "usual"]


async def test_they_hold_for_hooks_the_proxy_and_run(home, repository, tmp_path, start_editor):  # noqa: F811
    home.policy("no", "return { block = true }", mode="audit")
    home.configure(projects=private(repository.folder, no={"mode": "enforce"}))
    folders = [str(repository.folder), str(tmp_path)]
    answers = [hook(home, SHELL_CALLS["claude"], cwd=each, session_id=each) for each in folders]
    assert list(map(bool, answers)) == [True, False]
    editor = await start_editor()
    outcomes = [(await editor.play(await editor.session(each), run("ls")))["outcomes"] for each in folders]
    assert outcomes == [["no-once"], ["yes-always"]]
    event = {"hook": "tool:permission", "event": Event.shell("ls").event}
    lines = "".join(json.dumps(event | {"session": each, "cwd": each}) + "\n" for each in folders)
    decisions = sandhost("run", "no", stdin=lines).stdout.splitlines()
    assert sorted(json.loads(line)["verdict"] for line in decisions) == ["block", "continue"]


def test_commands_act_for_one_project_and_show_where_settings_come_from(home, repository, tmp_path):
    token = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    home.policy("yes", "return { approve = true }", ["approve"], grants=[], config={"list": [token], "n": 1})
    home.configure(projects=private(f"{repository.folder}/", yes={"config": {"list": ["b"], "n": 2}}))
    here, place = {"cwd": repository.folder}, f'config.toml [projects."{repository.folder}/"]'
    assert sandhost("grant", "--project", "yes", "approve", **here).returncode == 0
    decision = check(**here)
    assert (decision["verdict"], check(cwd=tmp_path)["verdict"]) == ("approve", "continue")
    assert [(each["key"], each["source"]) for each in decision["in_force"]] == [
        ("config.list", "config.toml"),
        ("config.list", place),
        ("config.n", place),
        ("grants", place),
    ]
    shown = sandhost("list", **here).stdout
    assert f"yes: config.n = 2  (from {place})" in shown
    assert token not in shown + json.dumps(decision)
    said = sandhost("disable", "--project", "yes", **here).stdout
    assert said.startswith(f"yes is off in {repository.folder}\nThat is in your own {home.root}/config.toml.")
    assert check(**here)["verdict"] == "continue"
    assert "sandhost enable --project yes" in sandhost("enable", "yes", **here).stdout


def test_tables_that_have_no_effect_are_named(home, repository):
    repository.write({"src/file": "", ".sandhost/policies/own.lua": lua_policy("")})
    audit = {"mode": "audit"}
    home.configure(projects=private(repository.folder / "src") | private(repository.folder, secret=audit, own=audit))
    shown = sandhost("list", cwd=repository.folder).stdout
    assert f"has no effect, as that project's root is {repository.folder}" in shown
    assert 'unknown policy "secret"; did you mean "secrets"?' in shown
    assert 'unknown policy "own"' not in shown


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n[projects.shop.policies.a]", "c:2: a project is named by its whole path"),
        (
            '[projects."/p".policies.a]\nmode = "of"',
            """c:2: Invalid enum value 'of' (in projects./p.policies.a.mode); it takes """,
        ),
        ('[projects."/p".polices.a]', 'did you mean "policies"'),
        ('[projects."/p".log]', '"log" cannot be set for a project'),
        ('[projects."/p".tasks.t]\ncommand = "a b"', 'write ["a", "b"]'),
        ("[written]", 'unknown key "written"'),
    ],
)
def test_mistakes_name_their_cause(text, message):
    with pytest.raises(BadInput) as raised:
        parse_config(text, "c")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "projects = {}",
        'projects = { "/p" = { policies = { b = {} } } }',
        'projects."/p".policies.b.mode = "ask"',
        '[projects."/p"]\npolicies = { b = { mode = "ask" } }',
        '[projects."/p".policies.b]\n[log]\n[projects."/q".policies.a]\n[projects."/p".tasks.t]\ncommand = ["x"]',
    ],
)
def test_a_table_is_added_to_any_layout(text):
    edit = ConfigEdit(text, "c")
    edit.table("a", "/p")["enabled"] = False
    before = edit.before.projects["/p"].policies if "/p" in text else {}
    assert parse_config(edit.text, "c").projects["/p"].policies == before | {"a": {"enabled": False}}


async def test_they_hold_under_hydra(home, standin):  # noqa: F811
    home.policy("no", "return { block = true }", enabled=False)
    home.configure(projects=private(standin.project, no={"enabled": True}))
    await standin.start()
    assert (await (await standin.chat()).play(run("ls")))["outcomes"] == ["no-once"]
