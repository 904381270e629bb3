"""Where the user's settings and data live."""

import os
from pathlib import Path
from typing import NamedTuple

from sandhost.resources import BUNDLED_POLICIES, PACKAGE, STDLIB_LUA


class Home(NamedTuple):
    settings: Path
    data: Path

    @classmethod
    def locate(cls, folder: str | os.PathLike[str] | None = None) -> "Home":
        """`folder`, or else `$SANDHOST_HOME`, or else the platform's config and state folders."""
        if chosen := folder or os.environ.get("SANDHOST_HOME"):
            root = Path(chosen).expanduser().absolute()
            return cls(root, root)
        import platformdirs

        return cls(platformdirs.user_config_path("sandhost"), platformdirs.user_state_path("sandhost"))

    @property
    def config(self) -> Path:
        return self.settings / "config.toml"

    @property
    def policies(self) -> Path:
        return self.settings / "policies"

    @property
    def lock(self) -> Path:
        return self.settings / "sandhost.lock"

    @property
    def added(self) -> Path:
        """The files of each source in the lock file, in a folder named after their digest."""
        return self.data / "added"

    @property
    def database(self) -> Path:
        return self.data / "sandhost.db"

    @property
    def undo(self) -> Path:
        """The copies that `sandhost undo` puts back."""
        return self.data / "undo.db"

    @property
    def server_database(self) -> Path:
        return self.data / "server.db"

    @property
    def servers(self) -> Path:
        """By agent: the server that its events also go to, and the token."""
        return self.settings / "servers.json"

    @property
    def server_cache(self) -> Path:
        """For each of those servers: its offline policies, and the decisions that wait for it."""
        return self.data / "server-cache"

    @property
    def host_log(self) -> Path:
        return self.data / "host.log"

    @property
    def run(self) -> Path:
        """The resident host's socket and locks."""
        return self.data / "run"

    @property
    def host_lock(self) -> Path:
        return self.run / "host.lock"

    @property
    def folders(self) -> tuple[str, ...]:
        """All that an agent would have to change to switch its guards off."""
        return tuple(dict.fromkeys(map(str, (self.settings, self.data, PACKAGE, STDLIB_LUA, BUNDLED_POLICIES))))

    def create(self) -> None:
        for folder in (self.settings, self.policies, self.data):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def hydra_policy_file() -> Path:
    chosen = os.environ.get("HYDRA_ACP_TRANSFORMER_CONFIG") or "~/.hydra-acp/transformer.config.lua"
    return Path(chosen).expanduser().absolute()
