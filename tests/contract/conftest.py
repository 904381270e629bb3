import contextlib
import functools
import sys

import pytest
import pytest_asyncio

from tests.contract.interfaces import CLIENTS, Interfaces
from tests.contract.steps import new_session
from tests.support.postgres import INITDB, Postgres
from tests.support.web import Web


def pytest_collection_modifyitems(items):
    """All tests have the same parameters until here, so pytest has grouped them by the interface that they share."""

    def applies(item):
        left_out = getattr(getattr(item, "function", None), "left_out", None)
        return not left_out or item.callspec.params["interface"] not in left_out

    items[:] = filter(applies, items)


@pytest.fixture(scope="module", params=CLIENTS)
def interface(request):
    if request.param == "acp" and sys.platform != "linux":
        pytest.skip("its client takes the agent's pipes from /proc")
    return request.param


@pytest.fixture(scope="package")
def get_cluster():
    """PostgreSQL starts when a test first asks for it."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def get_cluster():
            if not INITDB:
                pytest.skip("PostgreSQL is not installed (Debian: apt install postgresql)")
            return stack.enter_context(Postgres())

        yield get_cluster


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def web():
    async with Web() as server:
        yield server


@pytest.fixture(scope="module")
def started(web, get_cluster):
    return Interfaces(web, get_cluster).started


@pytest.fixture
def session():
    return new_session()
