"""Changes the set of added policies, wholly or not at all."""

import contextlib
import shutil
import signal
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

from sandhost.config.edit import ConfigEdit, save_config, settings_lock
from sandhost.config.finders import InstalledFinder
from sandhost.config.lock import Pin, read_lock, write_lock
from sandhost.config.schema import Config
from sandhost.errors import BadInput
from sandhost.home import Home, hydra_policy_file
from sandhost.model.decisions import HOST
from sandhost.sharing.pack import Pack
from sandhost.storage.database import PATIENCE_SECONDS
from sandhost.storage.user_file import UserFile
from sandhost.util.logs import log
from sandhost.util.text import unknown


def pin_with(pins: list[Pin], name: str) -> Pin:
    for pin in pins:
        if name in pin.names:
            return pin
    raise BadInput(unknown("added policy", name, (name for pin in pins for name in pin.names)))


def check_names(home: Home, config: Config, source: str, files: Iterable[str]) -> None:
    """Grants, config and state go by name, so a policy may not take one that is in use."""
    own = [name for pin in read_lock(home.lock) if pin.source == source for name in pin.names]
    # A table that `add` wrote holds grants for one digest only. One with just a mode waits for its policy.
    taken = {
        name.casefold(): f"config.toml has grants or config for {name}"
        for layer in (config.written, *config.projects.values())
        for name, keys in layer.policies.items()
        if (keys.get("grants") or keys.get("config")) and not keys.get("granted_to")
    }
    for name, entry in InstalledFinder(home, hydra_policy_file()).entries(Config()).items():
        taken[name.casefold()] = f"it belongs to {entry.path}"
    for name in own:
        taken.pop(name.casefold(), None)
    taken[HOST] = "it belongs to sandhost"
    for path in map(Path, files):
        if why := taken.get(path.stem.casefold()):
            raise BadInput(f'{path}: the name "{path.stem}" is taken: {why}')
        taken[path.stem.casefold()] = f"it belongs to {path}"


def add_pack(home: Home, pin: Pin, pack: Pack, grants: Mapping[str, list[str]]) -> None:
    """Puts `pin` in the place of any from its source. `grants` has, by file, those of each policy that changed."""
    with settings_lock(home) as edit:
        check_names(home, edit.before, pin.source, pin.policies)
        pins = read_lock(home.lock)
        earlier = {name for each in pins if each.source == pin.source for name in each.names}
        for name in earlier - set(pin.names):
            edit.drop(name)
        for file, granted in grants.items():
            name, digest = Path(file).stem, pin.policies[file]
            if name not in earlier and edit.before.settings(name).granted_to not in (None, digest):
                edit.drop(name)
            edit.table(name).update(grants=granted, granted_to=digest)
        pack.write(home.added / pin.sha256)
        _forget_state(home, set(pin.names) - earlier)
        _commit(home, edit, pins, [pin, *(each for each in pins if each.source != pin.source)])
        _forget_state(home, earlier - set(pin.names))


def without(pins: list[Pin], names: Iterable[str]) -> list[Pin]:
    gone = {name: pin_with(pins, name) for name in names}
    kept = []
    for pin in pins:
        policies = {file: digest for file, digest in pin.policies.items() if Path(file).stem not in gone}
        removed = (*pin.removed, *sorted(pin.policies.keys() - policies))
        modes = {name: mode for name, mode in pin.modes.items() if name not in gone}
        kept += [msgspec.structs.replace(pin, policies=policies, removed=removed, modes=modes)] if policies else []
    return kept


def remove_added(home: Home, names: Iterable[str]) -> None:
    with settings_lock(home) as edit:
        pins, gone = read_lock(home.lock), list(names)
        kept = without(pins, gone)
        for name in gone:
            edit.drop(name)
        _commit(home, edit, pins, kept)
        _forget_state(home, gone)


def _commit(home: Home, edit: ConfigEdit, before: list[Pin], after: list[Pin]) -> None:
    """The lock file decides. If the power fails before the config follows, the new set runs with no grants."""
    with uninterrupted():
        write_lock(home.lock, after)
        try:
            save_config(home, edit)
        except BaseException:
            write_lock(home.lock, before)
            raise
    for folder in home.added.glob("*/"):
        if all(folder.name != pin.sha256 for pin in after):
            shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _forget_state(home: Home, names: Iterable[str]) -> None:
    with contextlib.closing(UserFile(home.database, PATIENCE_SECONDS)) as store:
        for name in names:
            store.run("DELETE FROM state WHERE policy = $1", (name,))
        for notice in store.notices:
            log.warning("%s", notice)
