import pytest

from sandhost.errors import BadInput
from sandhost.storage.connect import open_database
from tests.support.home import sandhost

MISTYPED = [
    "host=localhost password=hunter2",
    "Server=localhost;Password=hunter2",
    "user:hunter2@localhost/name",
    "postgresql:/user:hunter2@localhost/name",
    "mysql://user:hunter2@localhost/name",
    *(f"postgresql://user:hunter2{mark}hunter3@localhost:1/name" for mark in "/?#@[]"),
    "postgresql://user:hunter2/hunter3",
]


def test_a_mistyped_database_is_refused_without_its_password(tmp_path):
    for url in MISTYPED:
        with pytest.raises(BadInput, match="postgresql://USER:PASSWORD@HOST") as refusal:
            open_database(url)
        assert "hunter" not in str(refusal.value)
    (folder := tmp_path / "empty").mkdir()
    done = sandhost("tenant", "list", "--database", MISTYPED[0], cwd=folder)
    assert (done.returncode, "postgresql://USER:PASSWORD@HOST" in done.stderr) == (1, True)
    assert ("hunter" in done.stdout + done.stderr, list(folder.iterdir())) == (False, [])


@pytest.mark.parametrize("path", ["server.db", "./a=b.db", "sqlite:///key=value.db"])
def test_a_path_is_a_sqlite_file(tmp_path, path):
    assert sandhost("tenant", "list", "--database", path, cwd=tmp_path).returncode == 0
    assert (tmp_path / path.removeprefix("sqlite:///")).exists()
