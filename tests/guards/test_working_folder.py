"""The model can choose a call's working folder, so it must not change a verdict."""

import posixpath

import pytest

from sandhost.config.schema import DEFAULT_GUARDS
from tests.guards.calls import HOME, ROOT, verdict, wrong

FOLDERS = [ROOT, f"{ROOT}/src", f"{ROOT}/build", f"{ROOT}/tests", HOME, f"{HOME}/Documents", "/etc/nginx", "/tmp/a"]
NAMES = ["notes.txt", "reports", "app.db", ".", "../README.md", "*.txt"]
LINES = [
    *("rm {}", "rm -rf {}", "mv {} /tmp/old", "mv ~/notes.txt {}", ": > {}", "chmod -R 777 {}", "cat {}", "ls {}"),
    *("wc -l {}", "grep -r x {}", "find {} -name a", "sqlite3 {} 'DROP TABLE users'", "git checkout HEAD -- {}"),
]


@pytest.fixture
async def host(open_host):
    return await open_host([*DEFAULT_GUARDS, "auto-approve"], allow=["approve"])


@pytest.mark.parametrize("folder", FOLDERS)
async def test_a_relative_path_is_judged_as_its_full_form(host, folder):
    for line in LINES:
        for name in NAMES:
            full = line.format(posixpath.normpath(f"{folder}/{name}"))
            assert await verdict(host, line.format(name), folder) == await verdict(host, full), (line, name)


@pytest.mark.parametrize(
    ("folder", "by_verdict"),
    [
        ("/etc/nginx", {"block": ["rm nginx.conf"]}),
        (f"{ROOT}/src", {"continue": ["rm ../README.md"], "approve": ["cat ../README.md", "ls", "git status"]}),
        (
            f"{ROOT}/build",
            {
                "block": ["rm -rf $(git rev-parse --show-toplevel)", "git restore :/", "mv .. ../../old"],
                "continue": ["rm -rf *", "git clean -fd"],
            },
        ),
        (
            f"{HOME}/Documents",
            {"continue": ["cat private.txt", "ls", "rg x", "grep -r x", "git log", "find", "fd x", {"kind": "search"}]},
        ),
        ("/opt/a", {"continue": ["rg x < /dev/null", f"grep -r x --label {ROOT}/a", "cargo --version"]}),
        (f"{HOME}/.ssh", {"block": ["rg x", "grep -r x", {"kind": "search", "rawInput": {"pattern": "x"}}]}),
    ],
)
async def test_the_project_stays_where_it_is(host, folder, by_verdict):
    assert await wrong(host, by_verdict, cwd=folder) == []


async def test_a_session_in_the_home_may_delete_only_beside_its_own_start(host):
    assert await verdict(host, "rm ../scratch.txt", f"{HOME}/Documents", root=HOME) == "continue"
    assert await verdict(host, "rm tax.pdf", f"{HOME}/Documents", root=HOME) == "block"
