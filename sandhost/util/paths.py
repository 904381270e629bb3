"""Where a path really leads, also on a disk that takes several spellings for one name, as a Mac's does."""

import contextlib
import ctypes
import os
import sys
from pathlib import Path

_PATH_MAX = 4096
_realpath = ctypes.CDLL(None).realpath
_realpath.restype = ctypes.c_char_p


def real_path(path: str) -> str:
    """As `os.path.realpath`, and on macOS with each name as the disk has it: `SRC` may be `src`."""
    real = os.path.realpath(path)
    return as_stored(real) if sys.platform == "darwin" else real


def as_stored(real: str) -> str:
    """Apple's `realpath` asks the disk for each name, which Python's does not. It takes only a path that exists."""
    stored, missing = ctypes.create_string_buffer(_PATH_MAX), list[str]()
    while real != "/" and not _realpath(os.fsencode(real), stored):
        real, name = os.path.split(real)
        missing.append(name)
    return os.path.join(real if real == "/" else os.fsdecode(stored.value), *reversed(missing))


def is_below(folder: str, real: str) -> bool:
    """By what the folder is and not by its name: a bind mount, or macOS's /System/Volumes/Data, gives it a second."""
    for parent in Path(real).parents:
        with contextlib.suppress(OSError):
            if parent.samefile(folder):
                return True
    return False
