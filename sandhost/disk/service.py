"""The host's side of the disk readers."""

from sandhost.config.schema import UndoSettings
from sandhost.home import Home


class Disk:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.settings = UndoSettings()

    def close(self) -> None:
        pass
