"""`sandhost undo`. What is deleted here is in scratch folders that the tests made."""

import json
import os
import sqlite3
import stat

from sandhost.home import Home
from tests.disk.project import GUARDS, Project
from tests.support.home import sandhost


async def run(project, line):
    assert (await project.judge(line)).verdict == "continue"
    project.shell(line)


def listed(project):
    return json.loads(project.undo("--list", "--json").stdout)


async def test_content_modes_links_and_folders_come_back(project):
    made = project()
    setup = "chmod 751 t/run.sh; chmod 400 t/deep/a; ln -s ../nowhere t/link; mkdir -m 710 t/empty; chmod 750 t/deep"
    await made.during({"t/run.sh": "a\r\n", "t/deep/a": "b" * (5 << 20), "t/none": ""}, setup)
    before = made.snapshot()
    await run(made, "rm -rf t")

    asked = made.undo()
    assert (asked.returncode, made.path("t").exists()) == (1, False)
    assert asked.stdout.splitlines()[1:3] == ["  put back  t/deep/a", "  put back  t/link"]
    assert made.undo(stdin="y\n").stdout.endswith("Put back 4 files.\n")
    assert made.snapshot() == before
    assert made.undo("--yes").stdout == "Nothing to put back: the files are as they were kept.\n"


async def test_what_it_replaces_can_be_had_back(project):
    made = project(before={"notes.md": "first"})
    await run(made, "printf second > notes.md")
    assert made.undo("--yes").stdout.endswith("To get back what was replaced, run: sandhost undo 2\n")
    assert made.path("notes.md").read_text() == "first"
    assert (made.undo("2", "--yes").returncode, made.path("notes.md").read_text()) == (0, "second")
    assert [copy["command"] for copy in listed(made)] == [
        "sandhost undo 2",
        "sandhost undo 1",
        "printf second > notes.md",
    ]


async def test_the_way_further_back_is_named(project):
    made = project(before={"a.md": "first", "b.md": "first"})
    for name in ("a.md", "b.md"):
        await run(made, f"printf second > {name}")
    assert made.undo("--yes").stdout.endswith("To go further back, run: sandhost undo 1\n")


async def test_a_file_that_was_not_put_back_has_replaced_nothing(project):
    made = project(before="notes.md")
    await run(made, "echo second > notes.md")
    with sqlite3.connect(Home.locate().undo) as database:
        database.execute("UPDATE contents SET data = x'00'")
    database.close()
    done = made.undo("--yes")
    assert (done.returncode, done.stdout.splitlines()[-1], len(listed(made))) == (1, "Put back 0 files.", 1)


async def test_it_never_writes_through_a_link(project):
    made = project("src/clean.py", before="~/outside/a.txt ~/outside/b.txt")
    await made.during("one.txt two.txt three.txt own/a.txt src/b.txt")
    ours, outside = made.snapshot(), made.snapshot("~/outside")
    await run(made, "rm -r one.txt two.txt three.txt own src")
    made.shell("ln -s ~/outside/a.txt one.txt; ln ~/outside/b.txt two.txt; ln -s ~/outside own; ln -s ~/outside src")
    made.write("three.txt/kept", "")

    done = made.undo("--yes")
    assert (done.returncode, made.snapshot("~/outside")) == (1, outside)
    assert f"not put back: src/b.txt: {made.root}/src is now a link" in done.stderr
    now = made.snapshot()
    assert [name for name in ours if now.get(name) != ours[name]] == ["src", "src/b.txt", "src/clean.py"]
    assert "three.txt.before-undo/kept" in now

    assert made.undo("1", "--to", made.path("~/rescued"), "--yes").returncode == 0
    assert made.snapshot("~/rescued")["src/b.txt"] == ours["src/b.txt"]
    assert (made.undo("2", "--yes").returncode, os.readlink(made.path("own"))) == (0, str(made.path("~/outside")))


async def test_the_default_is_the_newest_of_this_project(project, tmp_path):
    first, second = project("src/a.py"), project()
    for made, name in ((first, "old"), (first, "new"), (second, "other")):
        await made.during(name)
        await run(made, f"rm {name}")
    assert sandhost("undo", "--yes", cwd=first.path("src")).returncode == 0
    assert [first.path("old").exists(), first.path("new").exists(), second.path("other").exists()] == [0, 1, 0]
    assert "nothing has been kept for" in sandhost("undo", cwd=tmp_path).stderr
    assert 'there is no copy "9", or it has expired' in first.undo("9").stderr


async def test_copies_are_private_stored_once_and_listed_as_text(project):
    made, token = project(), "ghp_" + "aB3dE6gH9" * 4
    await made.during(dict.fromkeys(["a", "b\x1b[2J", "c"], os.urandom(1 << 20).hex()))
    await made.judge(f"rm a b* c # \x1b[2J {token}")
    store, table = Home.locate().undo, made.undo("--list").stdout
    with sqlite3.connect(store) as database:
        assert database.execute("SELECT count(*) FROM contents").fetchone() == (1,)
    assert {stat.S_IMODE(file.stat().st_mode) for file in store.parent.glob("undo.db*")} == {0o600}
    assert ("3 files, 6 MiB" in table, "\x1b" in table, token in json.dumps(listed(made))) == (True, False, False)
    assert (await made.judge(f"strings {store}")).rule == "protect.secret"
    assert [(await made.judge(line)).verdict for line in ("sandhost undo --list", "sandhost undo")] == [
        "continue",
        "block",
    ]


async def test_a_damaged_copy_is_not_put_back(project):
    made = project(before={"notes.md": "first"})
    await run(made, "printf second > notes.md")
    with sqlite3.connect(Home.locate().undo) as database:
        database.execute("UPDATE contents SET data = x'00'")
    done = made.undo("--yes")
    assert (done.returncode, "its copy is damaged" in done.stderr) == (1, True)
    assert made.snapshot()["notes.md"][1] == b"second"


async def test_copies_expire_by_size_and_age_and_the_persons_last(home, open_host, tmp_path):
    home.configure(policies=GUARDS, undo={"total_mib": 1})
    made = Project(await open_host(), tmp_path, before={"theirs": os.urandom(150_000).hex()})
    await run(made, "echo a > theirs")
    for name in "abcd":
        await made.during({name: os.urandom(150_000).hex()})
        await run(made, f"rm {name}")
    assert [copy["command"] for copy in listed(made)] == ["rm d", "rm c", "echo a > theirs"]
    with sqlite3.connect(Home.locate().undo) as database:
        database.execute("UPDATE copies SET time = time - 15 * 86400")
    await made.during("e")
    await run(made, "rm e")
    assert [copy["command"] for copy in listed(made)] == ["rm e"]
