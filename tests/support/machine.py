"""A scratch /etc, which only the commands that are run through it see, and a second copy of sandhost."""

import shutil
import subprocess
import sys

import pytest

from sandhost.install.ownership import programs, why_changeable
from tests.support.home import ROOT, SANDHOST, sandhost


class Machine:
    def __init__(self, folder):
        self.etc = folder / "etc"
        (self.etc / "ssl/certs").mkdir(parents=True)
        for name in ("passwd", "hosts", "ld.so.cache", "ssl/certs/ca-certificates.crt"):
            shutil.copy(f"/etc/{name}", self.etc / name)
        self.prefix = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"', str(self.etc)]

    def write(self, name, text):
        path = self.etc / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def sandhost(self, *arguments, program=SANDHOST, **options):
        return sandhost(*arguments, program=[*self.prefix, *program], **options)


@pytest.fixture
def machine(tmp_path):
    if sys.platform != "linux" or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("a scratch /etc takes root and a mount namespace")
    if weakness := why_changeable(programs()):
        pytest.skip(f"--managed takes a copy that only root can change, and {weakness}")
    return Machine(tmp_path)


@pytest.fixture
def other_copy(tmp_path):
    """The command of a second copy of sandhost, and its folder."""
    folder = tmp_path / "copy"
    for name in ("sandhost", "stdlib_lua", "scripts"):
        # Another process may be writing bytecode, under a name that then goes.
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.pyc.*"))
    return ["env", f"PYTHONPATH={folder}", *SANDHOST], folder
