import contextlib
import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

# Debian keeps the server's programs out of PATH.
INITDB = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None) or shutil.which("initdb")
PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    """A scratch cluster on loopback."""

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp())
        self._numbers = itertools.count()
        self._user, self._prefix = None, []
        # Neither it nor PgBouncer runs as root.
        if os.geteuid() == 0:
            try:
                shutil.chown(self._folder, "nobody")
                self._user = "nobody"
            except OSError:  # a user namespace that has no other user
                self._prefix = ["unshare", "--map-user=1", "--map-group=1"]
        # Bound and not listening, this keeps the port from other tests while the cluster is stopped.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self._port = self._reserved.getsockname()[1]
        self.url = self._url(self._port, "postgres")
        self._run("initdb", "--username=tests", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
        self.start()
        return self

    def _url(self, port, database):
        return f"postgresql://tests@127.0.0.1:{port}/{database}"

    def _run(self, program, *arguments, check=True):
        command = [*self._prefix, Path(INITDB).resolve().with_name(program), *arguments]
        environment = os.environ | {"PGDATA": str(self._folder / "data")}
        subprocess.run(command, user=self._user, cwd=self._folder, env=environment, check=check, capture_output=True)

    def start(self):
        options = f"-p {self._port} -k {self._folder} -h 127.0.0.1"
        self._run("pg_ctl", "start", "--wait", "-l", self._folder / "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate", check=False)

    @property
    def pid(self):
        return int((self._folder / "data/postmaster.pid").read_text().split()[0])

    def new_database(self):
        """Returns its URL."""
        name = f"scratch{next(self._numbers)}"
        self._run("createdb", f"--maintenance-db={self.url}", name)
        return self._url(self._port, name)

    @contextlib.contextmanager
    def pooled(self):
        """Gives the URL of a new database, behind PgBouncer in session mode."""
        name, port = self.new_database().rpartition("/")[2], free_port()
        (settings := self._folder / f"{name}.ini").write_text(
            f"[databases]\n{name} = host=127.0.0.1 port={self._port} user=tests\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = session\n"
        )
        with subprocess.Popen([*self._prefix, PGBOUNCER, settings], user=self._user, cwd=self._folder) as pooler:
            try:
                while not _is_listening(port):
                    assert pooler.poll() is None, "PgBouncer did not start"
                    time.sleep(0.02)
                yield self._url(port, name)
            finally:
                pooler.kill()

    def __exit__(self, *_):
        self.stop()
        self._reserved.close()
        shutil.rmtree(self._folder)


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
