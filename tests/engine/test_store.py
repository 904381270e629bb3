"""A damaged, deleted or full store weakens no verdict, loses nothing readable, and stops no work."""

import contextlib
import json
import os
import random
import shutil
import sqlite3
import subprocess

import pytest

from sandhost.storage import user_file
from sandhost.storage.user_file import UserFile, find_damage
from tests.agents.calls import hook
from tests.support.events import eventually, kinds, shell
from tests.support.home import sandhost

COUNT = """
ctx.state.n = (ctx.state.n or 0) + 1
if event.tool.command == "count" then return { block = true, reason = "call " .. ctx.state.n } end
"""
PAGE = 4096


def run(home, command):
    """The verdict, the reason and what the person is told."""
    answer = hook(home, "claude-code/PreToolUse-Bash", tool_input={"command": command})
    verdict = answer.get("hookSpecificOutput", {})
    return (
        verdict.get("permissionDecision"),
        verdict.get("permissionDecisionReason", ""),
        answer.get("systemMessage", ""),
    )


def prompt(home):
    return hook(home, "claude-code/UserPromptSubmit")


def logged():
    done = sandhost("log", "--json", "--hook", "tool:permission")
    assert done.stderr == ""
    return [json.loads(line)["tool"]["commands"][0] for line in done.stdout.splitlines()]


def failures():
    done = sandhost("doctor")
    lines = [line for line in done.stdout.splitlines() if line.startswith("FAIL")]
    assert done.returncode == bool(lines)
    return lines


def fill_log(path, rows):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        (row,) = database.execute("SELECT time, agent, session, hook, verdict, policy, record FROM decisions LIMIT 1")
        database.executemany("INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", [row] * rows)


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.fixture
def database(home):
    """With state and 301 decisions in it, and no host running."""
    home.policy("counter", COUNT)
    sandhost("install", "claude")
    assert run(home, "count")[1].startswith("call 1 ")
    sandhost("stop")
    fill_log(home.root / "sandhost.db", 300)
    return home.root / "sandhost.db"


@pytest.mark.parametrize(
    ("damage", "count", "least_kept"),
    [
        (lambda path: path.write_bytes(b"not a database" * 999), 2, 0),
        (lambda path: os.truncate(path, 0), 2, 0),
        (lambda path: os.truncate(path, path.stat().st_size - 9 * PAGE), 3, 100),
        (lambda path: overwrite(path, 0, bytes(PAGE)), 3, 301),
    ],
    ids=["garbage", "empty", "truncated", "no header"],
)
def test_a_damaged_store_is_set_aside_and_work_goes_on(home, database, damage, count, least_kept):
    damage(database)
    damaged = database.read_bytes()
    told = prompt(home)
    assert (told.keys(), "set aside" in told["systemMessage"], prompt(home)) == ({"systemMessage"}, True, {})
    assert (run(home, "git reset --hard")[::2], run(home, "count")[1][:7]) == (("deny", ""), f"call {count} ")
    assert [path.read_bytes() for path in home.root.glob("sandhost.db.damaged*[0-9]")] == [damaged]
    assert (logged()[-2:], len(logged()) >= least_kept + 2, failures()) == (["git reset --hard", "count"], True, [])


def test_doctor_finds_one_bad_page_and_its_advice_keeps_the_other_rows(home, database):
    overwrite(database, database.stat().st_size - 9 * PAGE, bytes(PAGE))
    assert "sandhost repair" in sandhost("log", "--json").stderr
    (failure,) = failures()
    assert failure.endswith("run `sandhost repair`")
    assert "set aside" in sandhost("repair").stdout
    assert (285 < len(logged()) < 301, run(home, "count")[1][:7], failures()) == (True, "call 2 ", [])
    assert "not damaged" in sandhost("repair").stdout


def test_a_host_that_meets_a_bad_page_mends_it(home, database):
    overwrite(database, database.stat().st_size - PAGE, bytes(PAGE))
    verdict, reason, told = run(home, "count")
    assert (verdict, reason[:7], "set aside" in told, prompt(home)) == ("deny", "call 2 ", True, {})
    assert len(logged()) > 285


def test_whatever_page_is_hit_the_rest_is_kept(database, tmp_path):
    def rows(path):
        with contextlib.closing(sqlite3.connect(path)) as connection:
            return set(connection.execute("SELECT * FROM decisions"))

    before, chance = rows(database), random.Random(1)
    with contextlib.closing(sqlite3.connect(database)) as connection:
        ((root,),) = connection.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'decisions'")
    for page in set(range(database.stat().st_size // PAGE)) - {root - 1}:
        (folder := tmp_path / str(page)).mkdir()
        shutil.copy(database, path := folder / "sandhost.db")
        overwrite(path, page * PAGE, chance.choice([bytes, chance.randbytes])(PAGE))
        with contextlib.closing(UserFile(path)) as store:
            store.replace_damaged(find_damage(path))
        assert (find_damage(path), rows(path) <= before, len(rows(path)) > 285) == (None, True, True), page


@pytest.mark.parametrize("pattern", ["sandhost.db", "sandhost.db*"])
def test_a_store_that_is_deleted_under_a_host_is_written_again(home, database, pattern):
    run(home, "count")
    for path in home.root.glob(pattern):
        path.unlink()
    assert logged() == []
    verdict, reason, told = run(home, "count")
    assert (verdict, reason[:7], "was deleted" in told, len(logged())) == ("deny", "call 3 ", True, 303)
    sandhost("stop")
    assert (run(home, "count")[1][:7], failures()) == ("call 4 ", [])


def test_a_reader_that_opens_a_store_as_it_is_deleted_leaves_no_empty_one(database, monkeypatch):
    def stamp_and_delete(path):
        monkeypatch.setattr(user_file, "stamp", stamp)
        found = stamp(path)
        path.unlink()
        return found

    count, stamp = "SELECT count(*) FROM decisions", user_file.stamp
    with contextlib.closing(UserFile(database)) as store, contextlib.closing(store.another(0)) as reader:
        assert store.read(count) == [(301,)]
        monkeypatch.setattr(user_file, "stamp", stamp_and_delete)
        assert reader.read(count) == [(0,)]
        assert (store.read(count), len(store.notices)) == ([(301,)], 1)


async def test_two_hosts_both_move_to_the_new_store(home, database, open_host):
    hosts = [await open_host(), await open_host()]
    database.unlink()
    for host in hosts:
        assert kinds(await host.decide(shell("git reset --hard"))) == []
    assert len(logged()) == 303


@pytest.fixture
def small_disk(home):
    """sandhost's folder on a disk of its own, and a function that fills it."""
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", home.root], capture_output=True).returncode:
        pytest.skip("only root can mount a small disk")
    home.policies.mkdir()

    def fill():
        with contextlib.suppress(OSError), open(home.root / "filler", "ab", buffering=0) as file:
            while True:
                file.write(bytes(PAGE))

    yield fill
    sandhost("stop")
    subprocess.run(["umount", "--lazy", home.root], check=True)


@pytest.mark.parametrize("start", ["warm", "cold"])
def test_a_full_disk(home, small_disk, database, start):
    if start == "warm":
        prompt(home)
    small_disk()
    answers = [run(home, command) for command in ("count", "git reset --hard", "ls", "count")]
    assert [(verdict, reason[:7]) for verdict, reason, _ in answers[::3]] == [("deny", "call 2 "), ("deny", "call 5 ")]
    assert [verdict for verdict, _, _ in answers[1:3]] == ["deny", None]
    assert (sum("sandhost doctor" in told for _, _, told in answers), prompt(home)) == (1, {})
    (failure,) = failures()
    assert ("is full" in failure, len(logged())) == (True, 301)

    (home.root / "filler").unlink()
    assert failures() == []
    sandhost("stop")
    assert (run(home, "count")[1][:7], len(logged())) == ("call 6 ", 306)


async def test_state_from_a_full_disk_is_saved_without_another_call(home, small_disk, database):
    def stored():
        with contextlib.closing(sqlite3.connect(database)) as connection:
            return connection.execute("SELECT data FROM state WHERE policy NOT LIKE 'sandhost%'").fetchall()

    prompt(home)
    before = stored()
    small_disk()
    assert run(home, "count")[1][:7] == "call 2 "
    assert stored() == before
    (home.root / "filler").unlink()
    await eventually(lambda: stored() != before)


def test_a_merge_conflict_in_the_lock_file(home, tmp_path):
    sandhost("install", "claude")
    (pack := tmp_path / "team.lua").write_text(home.policy("draft", COUNT).read_text())
    (home.policies / "draft.lua").unlink()
    assert sandhost("add", pack, "--yes").returncode == 0
    lock = home.root / "sandhost.lock"
    good = lock.read_text()
    lock.write_text(good.replace("source =", '<<<<<<< HEAD\nref = "a"\n=======\nref = "b"\n>>>>>>> theirs\nsource ='))
    line = lock.read_text().splitlines().index("<<<<<<< HEAD") + 1
    told = prompt(home)
    assert (told.keys(), f"sandhost.lock:{line}: a merge conflict" in told["systemMessage"]) == (
        {"systemMessage"},
        True,
    )
    assert [run(home, command)[0] for command in ("git reset --hard", "count", "ls")] == ["deny", "deny", None]
    assert prompt(home) == {}
    assert [f"sandhost.lock:{line}:" in failure for failure in failures()] == [True]
    lock.write_text(good.replace("sha256 =", "sha265 ="))
    assert f"sandhost.lock:{line + 1}: " in sandhost("list").stdout
