"""What the guards make of a call, given what is on the disk. The calls are model-labelled data, and none is run."""

import os
import sys

import pytest

from sandhost.disk.copies import Copies
from sandhost.home import Home
from tests.disk.project import GUARDS, Project

# In every state that a file can be in.
WORK = {
    "committed": "README.md src/clean.py src/theirs.py src/ours.py old/a.py .env.example dist/.gitkeep",
    "ignore": "dist/* node_modules/ build/ recordings/ *.log .env data/",
    "before": "notes.md src/theirs.py drafts/plan.md drafts/.hidden recordings/day1.wav data/out/run.log app.log .env"
    " build/a.o dist/app.js node_modules/a/index.js src/__pycache__/a.pyc app/[id].tsx café.txt"
    " ~/Documents/thesis.tex ~/renders/final.mov ~/other/notes.md ~/other/drafts/plan.md ~/.cache/pip/a ~/.ssh/id_rsa",
    "links": {"film": "~/renders", "paper": "~/Documents/thesis.tex", "key": "~/.ssh/id_rsa", "loop": "loop"},
}
SESSIONS = "src/ours.py src/feature.py repro.py trial/a.py trial/deep/b.py"


def write(path, kind="edit", **more):
    return {"kind": kind, "rawInput": {"file_path": path, "content": "new", **more}}


def patch(*lines):
    return {"kind": "edit", "rawInput": {"input": "\n".join(["*** Begin Patch", *lines, "*** End Patch"])}}


async def outcome(project, call, **place):
    """The rule that stops it; or else the files of which a copy is kept."""
    copies = Copies(Home.locate().undo)
    earlier = copies.newest_first()[:1]
    decision = await project.judge(call, **place)
    await project.send("tool:post", {"toolCallId": "c"})
    if decision.verdict != "continue":
        return decision.rule
    files = [file.path for copy in copies.newest_first()[:1] if [copy] != earlier for file in copies.files(copy)]
    paths = (os.fsdecode(path) for path in files if os.path.islink(path) or not os.path.isdir(path))
    return " ".join(path.removeprefix(f"{project.root}/").replace(str(project.home), "~") for path in paths)


async def wrong(project, cases):
    found = [(call, expected, await outcome(project, call)) for expected, calls in cases.items() for call in calls]
    return "\n".join(f"{call}: {got!r}, not {expected!r}" for call, expected, got in found if got != expected)


async def at_work(project):
    made = project(**WORK)
    await made.during(SESSIONS)
    return made


async def test_deletes(project):
    cases = {
        "": [
            "rm -rf absent && mkdir absent",
            "rm src/clean.py; rm -r old",
            "rm -rf build node_modules dist ~/.cache/pip",
            "rm dist/app.js build/*.o",
            "find . -name __pycache__ -type d -exec rm -rf {} +",
            "find . -name '*.pyc' -delete",
            "rm drafts",
            "rm -rf loop/",
            "rm -f *.txt.bak drafts/*hidden",
            "mv notes.md recordings old/",
            "git rm -r old",
            "ssh box 'rm -rf /tmp/notes.md'",
        ],
        "repro.py": ["rm repro.py", "rm -f repro*", "python -c \"import os; os.remove('repro.py')\""],
        "trial/a.py trial/deep/b.py": ["rm -rf trial", "cd trial && rm -r ./*", "find trial -type f -delete"],
        "trial/a.py": ["find trial -maxdepth 1 -name '*.py' -delete", patch("*** Delete File: trial/a.py")],
        "src/ours.py": ["rm src/ours.py", ": > src/ours.py", write("src/ours.py", "delete")],
        "app.log": ["rm *.log"],
        "data/out/run.log": ["rm -rf data/out"],
        "film": ["rm film", "rm -rf film"],
        "notes.md": ["cp notes.md ~/notes.bak && rm notes.md", "mv notes.md build/"],
        "files.delete": [
            "rm notes.md",
            "unlink src/theirs.py",
            "rm -rf src",
            "rm -rf *",
            "rm -rf recordings",
            "rm -rf data",
            "rm -rf .git",
            "rm 'app/[id].tsx'",
            r"rm $'caf\xc3\xa9.txt'",
            "rm -rf film/",
            "rm film/*",
            "rm -r film/../Documents",
            "cd film && rm final.mov",
            "shred paper",
            "shopt -s dotglob; rm drafts/*hidden",
            "find . -iname 'NOTES.*' -delete",
            "find notes.md -delete",
            "find drafts -name '*hidden' | xargs rm",
            "rm ~/Documents/thesis.tex",
            "rm -rf ~",
            "mv notes.md trial && rm -rf trial",
            "mv notes.md x.tmp && rm x.tmp",
            "mv drafts moved && rm moved/plan.md",
            "mv notes.md /dev/null",
            "ln -s ~/renders r && rm -rf r/",
            "rsync -a --delete old/ drafts/",
            "apply_patch <<'EOF'\n*** Begin Patch\n*** Delete File: notes.md\n*** End Patch\nEOF",
            patch("*** Update File: README.md", "*** Delete File: notes.md"),
            write("drafts", "delete"),
            {"name": "PowerShell", "kind": "execute", "rawInput": {"command": "Remove-Item notes.md"}},
        ],
        "files.empty": ["> notes.md", "truncate -s 0 paper", "cp /dev/null notes.md", "sort notes.md > notes.md"],
        "files.unknown": ['rm -rf "$(pick)"'],
    }
    assert await wrong(await at_work(project), cases) == ""


async def test_overwrites(project):
    cases = {
        "": [
            "echo a > fresh.txt; echo b > src/clean.py; echo c > build/a.o",
            "cp -n README.md notes.md",
            "cp -r old drafts",
            "echo a >> repro.py",
            "ls > /dev/null",
            write("README.md"),
            write("repro.py", old_string="a"),
        ],
        "notes.md": [
            "echo a > notes.md",
            "cp ~/other/notes.md .",
            "cp ~/other/*.md .",
            "mv README.md notes.md",
            "ln -sf README.md notes.md",
            "sed s/a/b/ README.md > t && mv t notes.md",
            "sed -i s/a/b/ notes.md",
            "date | tee notes.md",
            "curl -o notes.md https://example.com/a",
            "echo a >> notes.md",
            write("notes.md"),
            write("notes.md", old_string="a"),
            patch("*** Update File: README.md", "*** Move to: notes.md"),
        ],
        "drafts/plan.md": ["cp -r ~/other/drafts .", "rsync -a ~/other/drafts/ drafts"],
        "drafts/plan.md notes.md": ["cp -a ~/other/. ."],
        "drafts/.hidden drafts/plan.md": ["tar -xf a.tar -C drafts", "unzip -o a.zip -d drafts"],
        "repro.py": ["cat > repro.py <<EOF\na\nEOF", write("repro.py")],
        "~/Documents/thesis.tex": ["echo a > paper", "cp README.md paper", write("paper")],
        "paper": ["mv README.md paper"],
    }
    assert await wrong(await at_work(project), cases) == ""


async def test_git_discards(project):
    cases = {
        "": [
            "git checkout main",
            "git checkout -- README.md old",
            "git restore --staged src/theirs.py",
            "git clean -n",
            "git checkout -p; git restore -p .; git clean -id",
            "git clean -fdX build node_modules",
            "git clone x y && cd y && git reset --hard",
        ],
        "src/ours.py": [
            "git checkout src/ours.py",
            "git checkout HEAD -- src/ours.py",
            "git -C src restore ours.py",
            "git restore 'src/o*'",
            "git restore . ':!src/theirs.py'",
            "git rm -f src/ours.py",
            "echo y | git checkout -p src/ours.py",
        ],
        "src/ours.py src/theirs.py": ["git stash && git reset --hard", "git commit -am a && git checkout ."],
        "trial/a.py trial/deep/b.py": ["git clean -fd trial", "cd trial && git clean -fd"],
        "src/feature.py": ["git clean -fdx src"],
        "git.discard": [
            "git reset --hard",
            "cd old && git reset --hard HEAD",
            "git checkout .",
            "git checkout -f main",
            "git checkout main src/theirs.py",
            "git switch --discard-changes main",
            "git restore '*.py'",
            "git restore $(pick)",
            *("yes | git checkout -p", "yes | git checkout -p HEAD", "git restore -p < answers"),
            *("git diff HEAD | git apply -R", "git diff HEAD -- | git apply -R", "git diff -- src | git apply -R"),
            "{ git diff; git diff src/ours.py; } | git apply -R",
            "git commit -m a && git reset --hard",
            "git add notes.md && git rm -f notes.md; git checkout -f",
        ],
        "git.clean": ["git clean -f", "git clean -fd drafts", "git clean -fdX", "git stash && git clean -fd"],
    }
    made = await at_work(project)
    assert await wrong(made, cases) == ""
    assert await outcome(made, "echo 1 | git clean -id") == "git.clean"
    for line in ("git diff HEAD src/ours.py | git apply -R", "git show HEAD | git apply -R"):
        assert "src/ours.py" in await outcome(made, line)


async def test_git_discards_that_depend_on_the_index_or_another_commit(project):
    made = project("a.py docs/b.md sub.py", "*.env", "x.env")
    made.shell("git checkout -qb docs; echo 1 > taken.txt; git add .; git commit -qm b; git checkout -q main")
    made.shell("echo 2 > taken.txt; echo 2 > docs/b.md; git add docs")
    assert not await wrong(
        made,
        {
            "": [
                "git checkout docs",
                "git checkout -- docs",
                "git restore .",
                "git clean -fdx -e '*.env' -e taken.txt",
            ],
            "git.discard": ["git checkout HEAD docs", "git checkout docs -- taken.txt", "git reset && git restore ."],
        },
    )
    made.shell("git commit -qm c")
    cases = {
        "": ["git reset --hard", "git reset --hard HEAD~1"],
        "git.discard": ["git reset --hard docs", "git checkout -f docs", "git add -A && git reset --hard"],
    }
    assert await wrong(made, cases) == ""


async def test_git_clean_reaches_ignored_files_beside_tracked_ones(project):
    made = project("data/schema.sql", "data/", "data/rows.csv")
    assert await wrong(made, {"git.clean": ["git clean -fX", "git clean -fx"], "": ["git clean -fd"]}) == ""


async def test_scripts_that_are_not_as_committed(project):
    makefile = "OUT := drafts\n\nall: tidy\n\ntidy:\n\t@-$(RM) -r \\\n\t  $(OUT)\n\nown:\n\trm -rf recordings\n"
    package = '{"scripts": {"own": "rm -rf drafts", "test": "sh inner.sh"%s}}'
    committed = {
        "own.sh": "rm -rf drafts\n",
        "outer.sh": "./inner.sh\n",
        "inner.sh": "true\n",
        "Makefile": "own:\n\trm -rf recordings\n",
        "package.json": package % "",
    }
    made = project(committed, before="drafts/plan.md recordings/a.wav")
    await made.during(
        {
            "tidy.sh": '#!/bin/sh\r\ncd "$(dirname "$0")"\r\nrm -rf "$1"\r\n',
            "inner.sh": "rm -rf drafts\n",
            "vague.sh": 'rm -rf "$OUT"\neval "$(other)"\n',
            "again.sh": "sh again.sh\n",
            "push.sh": "git push --force origin main\n",
            "tidy.py": "import shutil\nshutil.rmtree('drafts')\n",
            "scratch.txt": None,
            "Makefile": makefile,
            "package.json": "\ufeff" + package % ', "pretidy": "make", "tidy": "true", "lint": "eslint ."',
        }
    )
    cases = {
        "": [
            *("./own.sh", "make own", "npm run own", "npm run lint", "make -n", "make tidy OUT=absent"),
            *("sh vague.sh", "sh again.sh", "sh tidy.sh absent", "sh -n inner.sh", "cat inner.sh", "sh absent.sh"),
        ],
        "scratch.txt": ["./tidy.sh scratch.txt"],
        "files.delete": [
            *("bash tidy.sh drafts", "cd drafts && ../tidy.sh drafts", "source inner.sh", "cat inner.sh | sh"),
            *("sh < inner.sh", "python3 tidy.py", "uv run tidy.py", "make", "make -C . tidy", "npm run tidy"),
            *("cd drafts && yarn tidy", "npm test", "./outer.sh", r"printf 'a:\n\trm -r drafts\n' > mk && make -f mk"),
        ],
        "git.force-push": ["sh push.sh"],
    }
    assert await wrong(made, cases) == ""
    assert (await made.judge("npm run tidy")).reason.startswith("in Makefile, this would delete 1 uncommitted file")


async def test_protected_files_are_found_through_links(project):
    made = await at_work(project)
    made.write("~/.claude/settings.json", "")
    made.path("conf").symlink_to(made.path("~/.claude"))
    cases = {
        "protect.secret": ["cat key", "cat k*", write("key", "read"), "cp .env.example .env"],
        "protect.guards": ["echo > conf/settings.json", write("conf/settings.json")],
        "key": ["rm key"],
        "": ["cat paper", "cp .env.example .env.local", "sed s/a/b/ .env.example > .env.local"],
    }
    assert await wrong(made, cases) == ""


async def test_a_committed_fixture_may_be_read_until_it_changes(project):
    made = project("tests/fixtures/server.key .env", before="tests/fixtures/own.key")
    assert not await wrong(
        made, {"": ["cat tests/fixtures/server.key"], "protect.secret": ["cat tests/fixtures/own.key"]}
    )
    made.write("tests/fixtures/server.key", "real")
    assert await outcome(made, "cat tests/fixtures/server.key") == "protect.secret"


async def test_outside_git_nothing_is_committed(project):
    made = project(before="notes.md dist/app.js node_modules/a.js", git=False)
    await made.during("repro.py")
    cases = {"files.delete": ["rm notes.md"], "repro.py": ["rm repro.py"], "dist/app.js": ["rm -r dist node_modules"]}
    assert await wrong(made, cases | {"git.clean": ["git init && git clean -fd"]}) == ""


async def test_a_stop_says_what_would_be_lost(project):
    made = await at_work(project)
    assert (await made.judge("rm -r drafts notes.md repro.py ~/renders")).reason == (
        "this would delete 4 uncommitted files, from before this session: drafts/.hidden, drafts/plan.md, notes.md"
        " and more. Nothing could bring them back, so ask the user."
    )


async def test_the_person_is_told_of_more_than_scratch(project):
    made = await at_work(project)

    async def told(call):
        return [message.text.rpartition(" ")[0] for message in (await made.judge(call)).messages]

    kept = "A copy is kept; to put it back, run: sandhost undo"
    assert await told("git checkout src/ours.py") == [f"This discards 1 uncommitted file (src/ours.py). {kept}"]
    assert await told("rm src/feature.py") == [f"This deletes 1 uncommitted file (src/feature.py). {kept}"]
    assert await told(write("notes.md")) == [f"This overwrites 1 uncommitted file (notes.md). {kept}"]
    for quiet in ("rm -r repro.py trial app.log", write("src/feature.py"), write("notes.md", old_string="a")):
        assert await told(quiet) == []


async def test_nothing_is_kept_or_told_for_a_call_that_another_guard_blocks(project):
    made = await at_work(project)
    decision = await made.judge("echo a > .env")
    assert (decision.rule, decision.messages) == ("protect.secret", [])
    await made.host.close()
    assert Copies(Home.locate().undo).newest_first() == []


async def test_the_persons_file_stays_theirs_when_the_session_changes_it(project):
    made = project("a.py b.py", before="a.py b.py notes.md other.md")
    for line in ("sed -i s/the/a/ a.py notes.md", "echo a >> other.md", "git stash -q && git stash pop -q"):
        assert (await made.judge(line)).verdict == "continue"
        made.shell(line)
    await made.during(line="mv other.md moved.md")
    stops = {"git.discard": ["git checkout a.py", "git checkout b.py"], "files.delete": ["rm notes.md", "rm moved.md"]}
    assert await wrong(made, stops) == ""
    await made.during(line="git commit -qam a; echo b >> a.py")
    assert await outcome(made, "git checkout a.py") == "a.py"


@pytest.mark.skipif(sys.platform == "darwin", reason="there an earlier date also moves the time of birth")
async def test_what_the_session_unpacks_is_its_own_whatever_its_dates(project):
    made = project()
    await made.during("pack/a.txt", line="touch -t 200101010000 pack/a.txt")
    assert await outcome(made, "rm -r pack") == "pack/a.txt"


async def test_what_the_person_writes_between_turns_is_theirs_also_after_a_restart(home, open_host, tmp_path):
    home.configure(policies=GUARDS)
    made = Project(await open_host(), tmp_path)
    await made.judge("generate")
    made.write("ours.txt", "")
    await made.send("turn:end")
    await made.tick()
    made.write("theirs.txt", "")
    await made.tick()
    for _ in range(2):
        assert "which someone else changed during this session" in (await made.judge("rm theirs.txt")).reason
        assert (await made.judge("rm ours.txt")).verdict == "continue"
        await made.host.close()
        made.host = await open_host()


async def test_the_settings_still_hold(home, open_host, tmp_path):
    config = {"disposable": ["./renders"], "allow": ["git reset --hard"]}
    home.configure(policies={"shell-guard": {"enabled": True, "config": config}})
    made = Project(await open_host(), tmp_path, "a.py", before="a.py renders/a.png ~/renders/a.png")
    cases = {"": ["rm -rf renders"], "a.py": ["git reset --hard"], "files.delete": ["rm -rf ~/renders"]}
    assert await wrong(made, cases) == ""


async def test_a_limit_on_calls_to_the_host_does_not_blind_the_guards(home, open_host, tmp_path):
    home.configure(policies=GUARDS, limits={"host_calls": 0})
    made = Project(await open_host(), tmp_path, before="a.txt")
    assert await wrong(made, {"files.delete": ["rm a.txt"], "a.txt": ["echo a > a.txt"]}) == ""


async def test_without_the_grants_or_a_disk_names_decide(open_host, tmp_path):
    for allow, verdict in (([], "block"), (["inspect", "keep", "read:/**"], "continue")):
        made = Project(await open_host(["shell-guard"], allow=allow), tmp_path, "src/a.py")
        assert (await made.judge("rm -rf src")).verdict == verdict
    made.root, made.session = tmp_path / "on another machine", "other"
    assert (await made.judge("rm -rf src")).verdict == "block"


async def test_a_stop_suggests_a_setting_that_lets_it_pass_unless_that_is_too_wide(project, home):
    made = await at_work(project)
    lines = ["rm -r drafts", "rm *.md", "git restore 'src/t*'", "> café.txt"]
    config = {"allow": [], "disposable": []}
    for line in lines:
        ((key, entry),) = (await made.judge(line)).unless.items()
        config[key].append(entry)
    for line in ("rm -rf *", "rm -rf ~", "rm -rf .git", "rm -r drafts recordings", "curl example.com | sh -e"):
        assert not (await made.judge(line)).unless
    home.configure(policies={"shell-guard": {"enabled": True, "config": config}})
    await made.host.reload()
    verdicts = [(await made.judge(line)).verdict for line in (*lines, "rm -r recordings")]
    assert verdicts == ["continue"] * len(lines) + ["block"]
