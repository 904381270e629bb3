"""Disks and repositories that are odd, broken or hostile."""

import asyncio
import os
import resource
import sys

import psutil
import pytest

from sandhost.disk.tally import MOST_FILES
from sandhost.home import Home
from tests.disk.project import GUARDS, Project
from tests.disk.test_verdicts import outcome, write, wrong
from tests.support.events import eventually
from tests.support.home import sandhost


def readers():
    return [child for child in psutil.Process().children() if "sandhost.disk.reader" in child.cmdline()]


async def test_a_hostile_repository_runs_nothing(project):
    made = project({".gitattributes": "* filter=evil diff=evil text\n", "a.txt": "one\n", "run.sh": "true\n"})
    made.shell(
        """
        printf '#!/bin/sh\\ntouch "%s/ran"\\ncat\\n' "$HOME" > "$HOME/evil"; chmod +x "$HOME/evil"; mkdir "$HOME/hooks"
        for hook in post-index-change post-checkout reference-transaction; do cp "$HOME/evil" "$HOME/hooks/$hook"; done
        git config core.hooksPath "$HOME/hooks"
        for key in core.fsmonitor core.pager core.sshCommand core.askPass diff.external credential.helper \\
            filter.evil.clean filter.evil.smudge diff.evil.textconv diff.evil.command; do
          git config "$key" "$HOME/evil"
        done
        git config core.worktree "$HOME/hooks"
        echo two > a.txt; touch run.sh
        """
    )
    cases = {"git.discard": ["git reset --hard"], "files.delete": ["rm a.txt"], "": ["git clean -fdx", "sh run.sh"]}
    assert await wrong(made, cases | {"a.txt": [write("a.txt")]}) == ""
    assert (made.undo("--yes").returncode, made.path("~/ran").exists()) == (0, False)
    made.shell("git --work-tree=. status")
    assert made.path("~/ran").exists()


async def test_a_repository_that_hangs_the_reader_holds_up_no_other_session(home, open_host, tmp_path):
    home.configure(policies=GUARDS, limits={"wall_ms": 2000})
    host = await open_host()
    hostile, other = Project(host, tmp_path, "a.txt", before="b.txt"), Project(host, tmp_path, "a.txt")
    assert await outcome(other, "rm a.txt") == ""
    hostile.shell("rm .git/index; mkfifo .git/index .git/packed-refs; rm .git/refs/heads/main")
    stuck = asyncio.create_task(hostile.judge("git reset --hard"))
    await asyncio.sleep(0.05)
    assert (await outcome(other, "rm a.txt"), stuck.done()) == ("", False)
    assert ((await stuck).rule, "in time" in (await stuck).reason) == ("files.unseen", True)


async def test_a_reader_that_dies_is_replaced(project):
    made = project(before="a.txt")
    assert await outcome(made, "rm a.txt") == "files.delete"
    for reader in (dead := readers()):
        reader.kill()
    await eventually(lambda: all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in dead))
    await made.tick()
    assert await outcome(made, "rm a.txt") == "files.delete"


@pytest.mark.skipif(sys.platform == "darwin", reason="its disks take only UTF-8 names")
async def test_pipes_loops_and_names_that_are_not_utf8(project):
    odd = os.fsdecode(b"caf\xe9")
    made = project([f"clean/{odd}", f"{odd}/clean", f"edited/{odd}"], before=[f"theirs/{odd}", f"edited/{odd}"])
    made.shell("mkdir loops; ln -s a loops/b; ln -s b loops/a; ln -s . loops/self; mkfifo pipe")
    await made.during([f"ours/{odd}"])
    cases = {
        "": ["rm pipe", "echo a > pipe", "sh pipe", "rm -r loops/a/", "rm -r clean caf*"],
        "loops/a loops/b loops/self": ["rm -r loops", "find loops/self/self/ -delete"],
        "files.delete": ["rm -r theirs", "rm edited/*", r"rm $'theirs/caf\xe9'"],
        "git.discard": ["git reset --hard"],
        "loops/a": ["echo a > loops/a"],
        "git.clean": ["git clean -fd"],
        f"ours/{odd}": ["rm -r ours"],
    }
    assert await wrong(made, cases) == ""
    made.shell("rm -r ours")
    assert (made.undo("--yes").returncode, made.path(f"ours/{odd}").exists()) == (0, True)


async def test_a_huge_tree(project):
    made = project()
    made.path("many").mkdir()
    await made.judge("generate")
    made.write("many/0", "")
    for number in range(1, MOST_FILES + 1):
        os.link(made.path("many/0"), f"{made.root}/many/{number}")
    decision = await made.judge("rm -r many")
    assert (decision.rule, "more than 20,000 files" in decision.reason) == ("files.unseen", True)
    await made.send("turn:end")
    made.session = "a later one"
    assert (await made.judge("rm -r many")).reason.startswith("this would delete at least 20000 uncommitted files")
    made.path("many").rename(made.path("node_modules"))
    assert await outcome(made, "rm -r node_modules") == ""


async def test_thousands_of_named_files_stay_within_the_limits(project):
    names = [f"part{number % 20}/file{number}.ts" for number in range(1000)]
    made = project(names[:500])
    await made.during(names[500:])
    for line in (f"rm {' '.join(names)}", f"mv {' '.join(names)} old/", f"git checkout -- {' '.join(names)}"):
        assert (await made.judge(line)).verdict == "continue"


async def test_a_folder_that_cannot_be_read(project):
    made = project(before="shut/a.txt")
    # Root reads every folder, so for root it is one whose path is too long for the system.
    if os.getuid():
        made.path("shut").chmod(0)
    else:
        made.shell(f"cd shut; rm a.txt; for _ in $(seq 18); do mkdir {'d' * 250}; cd d*; done; echo a > a.txt")
    decision = await made.judge("sudo rm -r shut")
    made.path("shut").chmod(0o700)
    assert (decision.verdict, decision.rule, "/shut" in decision.reason) == ("ask", "files.unseen", True)


async def test_in_the_middle_of_a_rebase(project):
    made = project("a.txt b.txt")
    made.shell(
        "git checkout -qb side; echo side > a.txt; git commit -qam side; git checkout -q main;"
        "echo main > a.txt; git commit -qam main; git rebase side; echo resolved > a.txt",
        check=False,
    )
    cases = {
        "": ["rm b.txt", "git rebase --continue"],
        "a.txt": ["git checkout --theirs a.txt", "git rebase --abort", "git rebase --skip"],
        "git.discard": ["git reset --hard"],
        "files.delete": ["rm a.txt", "rm -r .git/rebase-merge"],
    }
    assert await wrong(made, cases) == ""


async def test_submodules_and_worktrees(project):
    made = project("a.txt")
    made.shell(
        "git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library sub;"
        "git commit -qm sub; git worktree add -q ../tree"
    )
    removals = ["rm -rf sub", "git submodule deinit -f sub", "git worktree remove --force ../tree"]
    assert [(await made.judge(line)).verdict for line in removals] == ["continue"] * 3
    await made.send("turn:end")
    await made.tick()
    made.write("sub/a.txt ~/tree/a.txt", "edited")
    await made.tick()
    stops = ["git reset --hard --recurse-submodules", "git submodule foreach git reset --hard", "git -C sub restore ."]
    cases = {"": ["git reset --hard"], "git.discard": stops + removals[1:], "files.delete": removals[:1]}
    assert await wrong(made, cases) == ""


async def test_git_is_not_believed_where_it_has_been_told_not_to_look(project):
    made = project({"local.ini": "one\n", ".gitattributes": "*.bat eol=crlf\n", "run.bat": "a\r\n"})
    made.shell("git update-index --assume-unchanged local.ini; echo two > local.ini")
    assert await wrong(made, {"files.delete": ["rm local.ini"], "": ["rm run.bat"]}) == ""


async def test_a_repository_that_cannot_be_read_has_nothing_committed(project):
    made = project("a.txt")
    made.shell("git config core.repositoryformatversion 1; git config extensions.unheardOf true")
    assert await wrong(made, {"files.delete": ["rm a.txt"], "files.unseen": ["git reset --hard"]}) == ""


async def test_a_copy_that_is_too_large_stops_the_call(home, open_host, tmp_path):
    home.configure(policies=GUARDS, undo={"call_mib": 1})
    made = Project(await open_host(), tmp_path, before={"large.csv": "a" * (2 << 20)})
    assert (await made.judge(write("large.csv"))).reason == (
        "this would lose 1 uncommitted file (large.csv), and no copy can be kept: 2 MiB is more than the 1 MiB that"
        " are kept for a call. Ask the user."
    )


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="it limits another process")
async def test_a_full_disk_stops_the_call_and_leaves_no_half_copy(project):
    made = project(before={"small.txt": "a", "large.bin": os.urandom(1 << 20).hex()})
    assert await outcome(made, write("small.txt")) == "small.txt"
    # A second one may still be starting.
    await asyncio.sleep(0.3)
    for reader in readers():
        reader.rlimit(resource.RLIMIT_FSIZE, (1 << 18, resource.RLIM_INFINITY))
    assert await outcome(made, write("large.bin")) == "files.no-copy"
    assert len(made.undo("--list").stdout.splitlines()) == 2


async def test_a_damaged_or_deleted_store_is_started_anew(project):
    made, store = project(before="a.txt"), Home.locate().undo
    store.write_bytes(b"not a database" * 1000)
    assert (await made.judge(write("a.txt"))).verdict == "continue"
    assert len(list(store.parent.glob("undo.db.damaged-*[0-9]"))) == 1
    for file in store.parent.glob("undo.db*"):
        file.unlink()
    assert await outcome(made, write("a.txt")) == "a.txt"


async def test_what_the_person_allows_is_kept_where_that_is_cheap(home, open_host, tmp_path):
    home.configure(policies=GUARDS, undo={"call_mib": 40})
    made = Project(await open_host(), tmp_path, "a.py", before="a.py notes.md big.bin")
    os.truncate(made.path("big.bin"), 50 << 20)
    for line, rule in (("rm notes.md", "files.delete"), ("echo a > big.bin; echo a > a.py", "files.no-copy")):
        stop = await made.judge(line)
        assert (stop.rule, sandhost("allow", stop.id, "--session").returncode) == (rule, 0)
        (told,) = (await made.judge(line)).messages
        assert "1 uncommitted file" in told.text and "big.bin" not in told.text and "sandhost undo" in told.text
    assert (await made.judge("rm notes.md; git checkout a.py")).rule == "git.discard"
