import functools

import pytest

from tests.disk.project import GUARDS, Project


@pytest.fixture
async def project(home, open_host, tmp_path):
    """Makes projects, each with a session of its own in one host that has the default guards on."""
    home.configure(policies=GUARDS)
    return functools.partial(Project, await open_host(), tmp_path)
