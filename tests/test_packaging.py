"""The ways of installing sandhost each give a program that works away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.hydra.conftest import standin  # noqa: F401
from tests.hydra.steps import run
from tests.support.home import ROOT

pytestmark = pytest.mark.timeout(300)


def call(*command, **options):
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, **options)


def shipped(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("sandhost/**/*") if path.is_file()}


async def test_an_installed_copy_guards_a_hydra_session(tmp_path, home, standin):  # noqa: F811
    copy, venv = tmp_path / "copy", tmp_path / "venv"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "copy")):
        call("git", *arguments, cwd=copy)
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", copy)
    (wheel,) = (tmp_path / "dist").glob("*.whl")

    # The new environment borrows this one's libraries, so the test needs no network.
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    offline = ("--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed", "--no-compile")
    call(venv / "bin/python", "-m", "pip", "install", *offline, f"git+{copy.as_uri()}", cwd=tmp_path)
    shutil.rmtree(copy)
    assert (packages / "sandhost/stdlib_lua/boot.lua").exists()
    assert (packages / "sandhost/page/static/views/decisions.js").exists()
    # A wheel that was built from the source archive has the same files as an install from git.
    shutil.unpack_archive(wheel, tmp_path / "wheel", "zip")
    assert shipped(tmp_path / "wheel") == shipped(packages)

    home.configure(policies={"shell-guard": {"enabled": True}})
    call(venv / "bin/sandhost", "new", "mine", cwd=tmp_path)
    call(venv / "bin/sandhost", "test", "mine", "budget", cwd=tmp_path)
    await standin.start(program=[venv / "bin/sandhost"])
    assert (await (await standin.chat()).play(run("git push --force"), run("make")))["outcomes"] == [
        "no-once",
        "yes-always",
    ]
    assert "ERROR" not in standin.log
    assert str(venv) in (standin.folder / "config.json").read_text()


def test_the_demo():
    shown = subprocess.run(
        [sys.executable, ROOT / "demo/show.py"], env=os.environ, capture_output=True, text=True
    ).stdout
    verdicts = [line[17:].split()[0] for line in shown.splitlines()[2:]]
    assert verdicts == ["continue", "approve", "block", "ask", "approve"]
    assert "CPU time" in shown
