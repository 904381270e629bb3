"""Every path setting has one meaning: that of a `.gitignore` at the project's root."""

import random
import subprocess

import pytest

from sandhost.library.patterns import covered
from tests.guards.calls import HOME, ROOT, configured, file_tool, verdict, wrong


@pytest.mark.parametrize(
    ("patterns", "inside", "outside"),
    [
        (["./renders"], ["renders", "renders/a", "RENDERS", "renders/*"], ["~/Documents/renders", "a/renders"]),
        (["renders"], ["renders", "a/renders/b"], ["~/Documents/renders", "renders2"]),
        (["renders/"], ["renders", "a/renders/b"], ["~/Documents/renders"]),
        (["/renders"], ["renders/a", "/renders/a"], ["a/renders"]),
        (["/lib", "/var/**", "/home"], ["lib", "var/a"], ["/lib", "/var/www", "~/notes", "src"]),
        (["/srv/data/**", "~/{a,b}/[x-z]"], ["/srv/data", "/srv/data/a", "~/b/y/z"], ["/srv", "~/b/a"]),
        (["fixtures/made/**"], ["fixtures/made", "a/fixtures/made/b"], ["fixtures", "~/fixtures/made"]),
        (["data", "!data/keep"], ["data/a"], ["data/keep", "data/keep/a", "data", "data/*"]),
        (["!data/keep", "data"], ["data/a"], []),
        (["../shared", "", "user"], [], ["../shared", "src"]),
        (["pages/\\[id\\]"], ["pages/[id]"], ["pages/i"]),
    ],
)
async def test_disposable(home, open_host, patterns, inside, outside):
    host = await configured(home, open_host, "shell-guard", disposable=patterns)
    passes = {path: await verdict(host, f"rm -r {path}") == "continue" for path in inside + outside}
    assert [path for path, passed in passes.items() if passed] == inside


async def test_the_folders_above_the_root_do_not_count(home, open_host):
    root = f"{HOME}/build/app"
    host = await configured(home, open_host, "shell-guard", disposable=["build"])
    assert await verdict(host, "rm -r src", root, root) == "block"
    host = await configured(home, open_host, "protect-files", protect=["build", "app/private"])
    assert (
        await wrong(host, {"continue": ["cat a"], "block": ["cat build/a", "cat private/a"]}, cwd=root, root=root) == []
    )


@pytest.mark.parametrize(
    ("config", "block", "passes"),
    [
        ({"protect": ["secrets"]}, ["cat secrets/a/b", "cat a/secrets", "cat ~/other/secrets/a"], ["cat secrets.md"]),
        ({"protect": ["secrets/"]}, ["grep -r x secrets", "cat secrets/*", "rm -r secrets"], ["rm -r docs"]),
        ({"protect": ["secrets", "!secrets/README"]}, ["cat secrets/a"], ["cat secrets/README"]),
        ({"protect": ["/private", "../keys"]}, ["cat private/a", "cat /private/a", "cat ~/keys/a"], ["cat a/private"]),
        (
            {"read_only": ["./db/migrations"]},
            ["rm -r db", "mv db old", "rm -r *", "rm -r db/*", "find db -delete", file_tool("move", "db")],
            ["cat db/migrations/1", "rm -r db/seeds", "rm db/*.bak", "touch db", "rm -r a/db"],
        ),
        ({"read_only": ["db/*.sql"]}, ["rm -r db", "touch a/db/1.sql", "sed -i s/a/b/ db/*"], ["rm db/a.txt"]),
        ({"allow": ["fixtures"]}, ["cat .env", "cat ~/fixtures/.env"], ["cat fixtures/a/.env"]),
        ({"allow": ["*.key", "!prod.key", "~/.aws"]}, ["cat prod.key", "cat ~/a.key"], ["cat a.key", "cat ~/.aws/x"]),
    ],
)
async def test_protect_files(home, open_host, config, block, passes):
    host = await configured(home, open_host, "protect-files", **config)
    assert await wrong(host, {"block": block, "continue": passes}) == []


async def test_typescript_only(home, open_host):
    host = await configured(home, open_host, "typescript-only", allow=["./tools", "legacy/"])
    passes, block = ["tools/a.js", "src/legacy/b/a.js"], ["src/tools/a.js", "~/legacy/a.js"]
    calls = {"continue": [file_tool("edit", *passes)], "block": [file_tool("edit", path) for path in block]}
    assert await wrong(host, calls) == []


def random_patterns(pick):
    """Git cannot take back what is inside a covered folder, so `!` comes only among patterns for files."""
    if pick([True, False]):
        starts = ["", "", "/", "/a/", "**/", "/*/", "/b/**/"]
        return [pick(["", "!"]) + pick(starts) + pick(["*.c", "x.*", "?.h", "[w-x].c", "[!x].*"]) for _ in range(4)]
    names = ["a", "b", "ab", "*", "a*", "?", "[a-b]", "[!a]", "*.c", "x.c"]
    # Git anchors a pattern with a slash in the middle, so these say where they start.
    shapes = ["{}", "/{}", "/{}/{}", "**/{}/{}", "/{}/**/{}", "a*/", "/b/", "/ab/**"]
    return [pick(shapes).format(pick(names), pick(names)) for _ in range(2)]


def test_patterns_cover_what_git_ignores(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    folders = ["", *(f"{one}{two}" for one in ("a/", "b/", "ab/") for two in ("", "a/", "b/", "b/ab/"))]
    files = [folder + name for folder in folders for name in ("x.c", "y.c", "x.h")]
    pick = random.Random(1).choice
    for _ in range(200):
        patterns = random_patterns(pick)
        (tmp_path / ".gitignore").write_text("\n".join(patterns))
        ignored = subprocess.run(["git", "check-ignore", *files], cwd=tmp_path, capture_output=True, text=True).stdout
        found = covered(patterns, [f"{ROOT}/{file}" for file in files], {"root": ROOT, "loosens": True})
        assert [path.removeprefix(f"{ROOT}/") for path in found] == ignored.split(), patterns


async def test_an_mcp_tool_that_moves_a_file_is_judged_by_both_ends(home, open_host):
    def move(source, destination):
        return {"name": "mcp__files__move_file", "rawInput": {"source": source, "destination": destination}}

    host = await configured(home, open_host, "protect-files", read_only=["./db/migrations"])
    block = [move(".env", "a.txt"), move("a.json", "~/.claude/settings.json"), move("./db", "./old")]
    assert await wrong(host, {"block": block, "continue": [move("a.txt", "b.txt")]}) == []
