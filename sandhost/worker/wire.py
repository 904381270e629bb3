"""The two protocols between the host and this package. docs/architecture.md describes the frames."""

import struct
from typing import Any

import cbor2

# Precedes each CBOR frame from a worker.
LENGTH = struct.Struct(">I")
# Precedes each frame to a worker: its length, and that of the packed value after it, which may be too large to copy.
LENGTHS = struct.Struct(">IQ")
# Below this, a value is too quick to copy or unpack for that to count.
SMALL_BYTES = 4096

# On the fork server's socket: an operation, a worker's number, and a value.
RECORD = struct.Struct(">cQq")
SPAWN = {"Lua": b"L", "Starlark": b"S"}  # the value is the address space in bytes; the socket travels along
KILL = b"K"
STARTED = b"P"  # the value is the pid
EXITED = b"X"  # the value is the exit code, or minus the signal

EXIT_OUT_OF_MEMORY = 71
EXIT_CANNOT_FORK = 72
EXIT_OUT_OF_CPU = 73

# A log line counts as at least this long, so that the text budget also bounds the number of lines.
LEAST_LINE_BYTES = 32
# The runtime in which `setup` runs. Sessions have positive numbers.
SETUP_RUNTIME = 0
# Starlark collects no garbage during a call, so it gets this many times the memory of a Lua runtime.
STARLARK_MEMORY_FACTOR = 4


def unpacking_seconds(size: int) -> float:
    """The CPU time allowed for unpacking `size` bytes, which is not charged to the script."""
    return 0.05 + size * 1e-6


def from_worker(frame: tuple[Any, ...]) -> bytes:
    body = cbor2.dumps(frame)
    return LENGTH.pack(len(body)) + body


NOTHING = cbor2.dumps(None)
# By far the most common frame, which neither side needs to pack or unpack.
NOTHING_DONE = ("done", NOTHING, None)
# A state in answer to a call that was given none: the script has reached for it, and must be called again with it.
NEEDS_STATE = ("done", NOTHING, cbor2.dumps({}))
NOTHING_DONE_BYTES = from_worker(NOTHING_DONE)
