"""The folder that `sandhost push` makes a release of."""

from pathlib import Path
from typing import Any, NamedTuple

from sandhost.config.folder import ConfigWarning, strays
from sandhost.config.parse import config_text, parse_config
from sandhost.config.toml import parse_toml
from sandhost.errors import BadInput
from sandhost.sharing.pack import read_folder


class ReleaseFolder(NamedTuple):
    # Where the policies and their tests are.
    policies: Path
    files: dict[str, str]
    # By policy. None without a `config.toml`, which leaves the server's as they are.
    settings: dict[str, Any] | None
    # The tables of `config.toml` that mean nothing to a tenant.
    ignored: list[str]
    # The files that look like policies, and are not sent.
    strays: list[ConfigWarning]


def read_release(folder: Path) -> ReleaseFolder:
    """The policies may also be in `policies/`, as they are beside a user's or a project's `config.toml`."""
    path, settings, ignored = folder / "config.toml", None, []
    if (text := config_text(path)) is not None:
        written = parse_config(text, str(path)).written
        ignored = sorted(parse_toml(text, str(path)).keys() - {"policies", "limits"})
    policies, pack = folder, read_folder(folder)
    if not pack.policies and (folder / "policies").is_dir():
        pack = read_folder(policies := folder / "policies")
    if text is not None:
        settings = {Path(file).stem: dict[str, Any]() for file in pack.policies} | written.policies
        for name, table in settings.items() if written.limits else ():
            settings[name] = table | {"limits": written.limits | table.get("limits", {})}
    if not (pack.policies or settings):
        raise BadInput(f"{folder}: has no NAME.lua or NAME.star, and no config.toml that enables a bundled policy")
    # So that a checkout with other line ends is the same release.
    files = {
        file: source.replace("\r\n", "\n")
        for file, source in pack.files.items()
        if "/" in file or file in pack.policies
    }
    left_out = [stray for stray in strays(policies, around=folder) if stray.is_mistake]
    return ReleaseFolder(policies, files, settings, ignored, left_out)
