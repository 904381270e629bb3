import pytest

from tests.secrets.calls import GRANTS


@pytest.fixture
async def guard(open_host):
    return await open_host(["secrets"], allow=GRANTS)
