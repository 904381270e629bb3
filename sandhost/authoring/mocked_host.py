"""A host for trying policies: nothing that they do leaves the process."""

from pathlib import Path

from sandhost.broker.call import Mocks, Network
from sandhost.config.entry import Entry, PolicyFinder
from sandhost.config.schema import Config
from sandhost.home import Home
from sandhost.host.host import Host


class MockedHost(PolicyFinder):
    """It is its host's finder, so `entries` may change before a reload."""

    def __init__(self, entries: list[Entry], home: Home | None = None) -> None:
        """Without `home`, nothing of this machine shows."""
        self.entries = entries
        self.mocks = Mocks()
        home = home or Home.locate("/home/user/.config/sandhost")
        self.host = Host(self, home=home, network=Network(mocks=self.mocks))

    def active(self, config: Config) -> list[Entry]:
        return self.entries

    def files(self) -> list[Path]:
        return [entry.path for entry in self.entries if entry.source is None]
