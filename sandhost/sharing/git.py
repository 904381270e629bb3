"""Reads a pack out of git's objects. Nothing is checked out, so no hook, filter or submodule comes into play."""

import os
import resource
import signal
import subprocess
import tempfile
from pathlib import Path

from sandhost.config.schema import MIB
from sandhost.errors import BadInput
from sandhost.sharing.pack import Pack
from sandhost.util.text import byte_size, one_line

_MOST_DOWNLOAD = 64 * MIB
_SECONDS = 120
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "maintenance.auto=false",
    "gc.auto=0",
    # All that is fetched goes into one file, whose size the kernel limits.
    "fetch.unpackLimit=1",
)
# Set when sandhost is run from inside a git hook; they would point git at the user's repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


def _limit() -> None:
    resource.setrlimit(resource.RLIMIT_FSIZE, (_MOST_DOWNLOAD, _MOST_DOWNLOAD))


def read_repository(url: str, ref: str | None, protocol: str) -> Pack:
    """`protocol` is the only one that git may use, redirects and the user's rewrites included; ssh is safe too."""
    environment = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    environment |= {"GIT_ALLOW_PROTOCOL": f"{protocol}:https:ssh", "GIT_NO_LAZY_FETCH": "1"}
    with tempfile.TemporaryDirectory() as folder:

        def git(*arguments: str) -> bytes:
            command = ["git", "--git-dir", folder, *(word for each in _SETTINGS for word in ("-c", each)), *arguments]
            # To a file, so that the limit covers a listing too.
            with tempfile.TemporaryFile() as output:
                try:
                    done = subprocess.run(
                        command,
                        stdout=output,
                        stderr=subprocess.PIPE,
                        env=environment,
                        timeout=_SECONDS,
                        preexec_fn=_limit,
                    )
                except subprocess.TimeoutExpired:
                    raise BadInput(f"{url}: git did not finish within {_SECONDS} s") from None
                sizes = (file.stat().st_size for file in Path(folder, "objects/pack").glob("*"))
                if done.returncode == -signal.SIGXFSZ or _MOST_DOWNLOAD in sizes:
                    raise BadInput(f"{url}: larger than the limit of {byte_size(_MOST_DOWNLOAD)}")
                if done.returncode:
                    raise BadInput(f"{url}: {one_line(done.stderr.decode(errors='replace').strip(), 500)}")
                output.seek(0)
                return output.read()

        git("init", "--quiet", "--bare", "--template=")
        git("fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", url, f"{ref or 'HEAD'}:")
        pack = Pack(git("rev-parse", "--verify", "FETCH_HEAD^{commit}").decode().strip())
        for record in git("ls-tree", "-r", "-l", "-z", "FETCH_HEAD").decode(errors="replace").split("\0")[:-1]:
            details, _, path = record.partition("\t")
            mode, kind, name, size = details.split()
            if kind == "blob" and pack.wants(path, int(size), mode == "120000"):
                pack.put(path, git("cat-file", "blob", name))
        return pack
