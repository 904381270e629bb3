"""A host for trying one policy: nothing that it does leaves the process."""

from pathlib import Path

from sandhost.broker.call import Mocks, Network
from sandhost.config.entry import Entry, PolicyFinder
from sandhost.config.schema import Config
from sandhost.home import Home
from sandhost.host.host import Host


class MockedHost(PolicyFinder):
    """It is its host's finder, so `entry` may change before a reload."""

    def __init__(self, home: Home, entry: Entry) -> None:
        self.entry = entry
        self.mocks = Mocks()
        self.host = Host(self, home=home, network=Network(mocks=self.mocks))

    def active(self, config: Config) -> list[Entry]:
        return [self.entry]

    def files(self) -> list[Path]:
        return [self.entry.path]
