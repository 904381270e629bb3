import glob
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

# Debian keeps the server's programs out of PATH.
INITDB = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None) or shutil.which("initdb")


class Postgres:
    """A scratch cluster on loopback."""

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp())
        # It refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"postgresql://tests@127.0.0.1:{self._port}/postgres"
        self._run("initdb", "--username=tests", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
        self.start()
        return self

    def _run(self, program, *arguments, check=True):
        command = [Path(INITDB).resolve().with_name(program), "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=check, capture_output=True)

    def start(self):
        options = f"-p {self._port} -k {self._folder} -h 127.0.0.1"
        self._run("pg_ctl", "start", "--wait", "-l", self._folder / "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate", check=False)

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)
