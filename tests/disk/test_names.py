"""Disks that take several spellings for one name, as a Mac's does. The calls are model-labelled, and none is run."""

import os
import sys
from unicodedata import normalize

import pytest

from sandhost import Script
from sandhost.util.paths import as_stored
from tests.disk.project import Project
from tests.disk.test_verdicts import wrong
from tests.support.home import lua_policy

JOINED, APART = (normalize(form, "café") for form in ("NFC", "NFD"))


@pytest.fixture
def ignores_case(tmp_path):
    if not (sys.platform == "darwin" and (tmp_path / "USER").exists()):
        pytest.skip("it needs a Mac's disk")


async def test_git_and_the_disk_may_spell_a_name_differently(project):
    made = project(f"{JOINED}/{JOINED}.txt {JOINED}/edited.txt src/a.py", before=f"{JOINED}/edited.txt {APART}.md")
    made.shell("git config core.precomposeunicode true; git config core.ignorecase true")
    for name, stored in ((f"{JOINED}/{JOINED}.txt", f"{JOINED}/{APART}.txt"), (JOINED, APART), ("src", "Src")):
        made.path(name).rename(made.path(stored))
    cases = {
        "": [f"rm {APART}/{APART}.txt", "rm -r Src"],
        "files.delete": [f"rm -r {APART}", f"rm {JOINED}.m*"],
    }
    assert await wrong(made, cases) == ""


async def test_a_name_may_be_typed_in_any_case(project, ignores_case):
    made = project("src/a.py docs/b.md", before="docs/b.md notes.md")
    await made.during("try.py")
    cases = {
        "": ["rm -r SRC", "rm SRC/A.PY"],
        "files.delete": ["rm NOTES.MD", "rm -r DOCS"],
        "git.discard": ["cd DOCS && git checkout -- b.md"],
        "try.py": ["rm TRY.PY"],
    }
    assert await wrong(made, cases) == ""


async def test_no_spelling_reads_sandhosts_own_files(open_host, home, tmp_path, ignores_case):
    home.configure(log={})
    body = f'return {{ block = true, reason = ctx.read("{tmp_path}/SANDHOST/config.toml").error }}'
    host = await open_host([Script("p.lua", lua_policy(body, ["read:/**"]), grants=["read:/**"])])
    assert (await Project(host, tmp_path).judge("ls")).reason.endswith("it is one of sandhost's own files")


def test_the_part_of_a_path_that_does_not_exist_stays_as_it_is(tmp_path):
    for path in ("/", "/No/Such", f"{tmp_path}/user", f"{tmp_path}/user/No/" + os.fsdecode(b"Such\xff")):
        assert as_stored(path) == path
