"""Gives and withdraws trust in a repository's `.sandhost/`."""

import shutil
import time
from collections.abc import Iterable
from contextlib import suppress

from sandhost.config.edit import settings_lock
from sandhost.config.lock import Pin
from sandhost.config.trust import Trusted, TrustStore, printable
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.policies.project_trust import ProjectTrust
from sandhost.policies.sources import module_files
from sandhost.sharing.pack import Pack
from sandhost.sharing.source import Source
from sandhost.util.files import read_text

# For one clone.
_MOST_BRANCHES = 16


def own_code(trust: ProjectTrust) -> Pack:
    pack = Pack()
    for path, version in trust.versions.items():
        pack.files |= {printable(path.name): version.source} | module_files(path, version)
    return pack


def stored_pack(store: TrustStore, digest: str) -> Pack | None:
    """None if it is missing, or has been changed."""
    folder, pack = store.files_of(digest), Pack()
    with suppress(BadInput, OSError):
        files = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
        pack.files = {path.relative_to(folder).as_posix(): read_text(path) for path in files}
    return pack if pack.digest == digest else None


def fetch_pinned(store: TrustStore, root: str, pin: Pin) -> Pack:
    """Raises `BadInput` unless it is exactly what the lock file says."""
    pack = stored_pack(store, pin.sha256) or Source(pin.source, pin.commit).seen_from(root).fetch()
    if pack.digest != pin.sha256 or pack.digests(pin.policies) != pin.policies:
        raise BadInput(f"{pin.source}: its content differs from the pin in the project's lock file")
    return pack


def give_trust(home: Home, trust: ProjectTrust, packs: Iterable[Pack]) -> None:
    """In place of what was trusted on this branch, so that a repository cannot go back to that unseen."""
    store, code = TrustStore(home), own_code(trust)
    with settings_lock(home):
        for pack in (code, *packs):
            pack.write(store.files_of(pack.digest))
        others: list[Trusted] = []
        with suppress(BadInput):
            others = [each for each in store.read(trust.clone) if each.branch != trust.branch]
        record = Trusted(trust.content, trust.branch, time.time(), code.digest)
        store.write(trust.clone, [record, *others][:_MOST_BRANCHES])
        _delete_unused(store)


def withdraw_trust(home: Home, clone: str) -> bool:
    """False if it had none."""
    store = TrustStore(home)
    with settings_lock(home):
        existed = store.write(clone, [])
        _delete_unused(store)
    return existed


def _delete_unused(store: TrustStore) -> None:
    try:
        records = [each for file in store.files() for each in store.read_file(file).trusted]
    except BadInput:
        return  # what that record uses is not known
    used = {digest for each in records for digest in (each.code, *(pin.sha256 for pin in each.content.pins))}
    for folder in store.files_of("").glob("*/"):
        if folder.name not in used:
            shutil.rmtree(folder, ignore_errors=True)
