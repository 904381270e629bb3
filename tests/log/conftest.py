import pytest

from sandhost.storage.connect import open_database
from sandhost.storage.log import builder_process, indexer
from sandhost.storage.sqlite import Sqlite
from sandhost.storage.storage import Backend, Storage
from sandhost.storage.tables import TenantTables, UserTables
from sandhost.storage.user_file import UserFile
from tests.server.conftest import cluster, serve  # noqa: F401


@pytest.fixture(params=["laptop", "sqlite", "postgres"])
async def storage(request, home, monkeypatch):
    """With small segments, so that a short log has many."""
    monkeypatch.setattr(builder_process, "_NICENESS", 0)  # or a loaded machine would keep the test waiting
    monkeypatch.setattr(indexer, "SEGMENT_RECORDS", 150)
    if request.param == "laptop":
        database, tables = Sqlite(UserFile(home.root / "sandhost.db")), UserTables()
    else:
        is_file = request.param == "sqlite"
        url = str(home.root / "server.db") if is_file else request.getfixturevalue("cluster").new_database()
        database, tables = open_database(url), TenantTables("acme")
    backend = Backend(database, is_required=True)
    yield Storage(backend, tables)
    await backend.close()


async def write(storage, records):
    for record in records:
        storage.backend.log.add(storage.tables, record)
    await storage.backend.log.flush()


async def index(storage):
    """Returns how many records the index then has."""
    database = storage.backend.database
    await indexer.Indexer(database).fill_gaps(storage.tables, await database.settled_id())
    ((count,),) = await database.run("SELECT sum(records) FROM log_segments WHERE tenant = $1", storage.tables.owner)
    return count or 0
