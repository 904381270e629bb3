import json
import os
import subprocess
import time

import pytest

from sandhost.home import Home
from sandhost.policies.here import Here
from tests.support.home import sandhost


class Repository:
    def __init__(self, folder):
        self.folder = folder
        self.url = folder.as_uri()
        folder.mkdir()
        self.git("init", "-b", "main")

    def git(self, *arguments):
        identity = ["-c", "user.name=tests", "-c", "user.email=tests@example.invalid"]
        done = subprocess.run(["git", *identity, *arguments], cwd=self.folder, check=True, capture_output=True)
        return done.stdout.decode().strip()

    def write(self, files):
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                path.unlink()
                continue
            # By rename, so that no host waits for the rest of it.
            (draft := path.with_name(".draft")).write_bytes(text.encode())
            os.utime(draft, ns=(time.time_ns(),) * 2)
            draft.replace(path)

    def commit(self, files):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "-m", "change")
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "repository")


def check(command="ls", **options):
    return json.loads(sandhost("check", "--json", command, **options).stdout)


def installed(folder=None):
    """The names that `listed` would give. It is much quicker, as it loads no policy."""
    entries = Here(Home.locate(), folder=folder).listed()
    return [name for name, entry in entries.items() if entry.origin != "bundled"]


def listed(**options):
    policies = json.loads(sandhost("list", "--json", **options).stdout)
    return {policy["name"]: policy for policy in policies if policy["origin"] != "bundled"}
