"""When a file was made. Unlike its other times, that survives a rename, and on Linux is not set by `tar` or `cp -p`."""

import ctypes
import os
import struct
import sys

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800
# Of `struct statx`: the mask of what is filled in, and the birth time.
_STATX = struct.Struct("I76xqI164x")

# Python's `os.stat` does not have it on Linux.
_statx = getattr(ctypes.CDLL(None), "statx", None) if sys.platform == "linux" else None


def birth_time(path: str, found: os.stat_result) -> float:
    """The time of its last change stands in, on a file system that keeps none."""
    if _statx:
        buffer = ctypes.create_string_buffer(_STATX.size)
        if _statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, buffer) == 0:
            mask, seconds, nanoseconds = _STATX.unpack(buffer)
            if mask & _STATX_BTIME and seconds:
                return float(seconds + nanoseconds / 1e9)
    return getattr(found, "st_birthtime", found.st_mtime)
