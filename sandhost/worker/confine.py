"""The jail. A worker enters it before it reads any script, and cannot leave."""

import ctypes
import errno
import mmap
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable

# Enough to talk on the socket it has, manage memory, read clocks, keep its CPU timer, and exit.
_SYSCALLS = (
    "read",
    "write",
    "brk",
    "munmap",
    "mremap",
    "futex",
    "clock_gettime",
    "gettimeofday",
    "setitimer",
    "getrandom",
    "rt_sigreturn",
    "restart_syscall",
    "exit",
    "exit_group",
)
_PR_SET_PDEATHSIG = 1
_CAPABILITY_VERSION = 0x20080522
_MACOS_PROFILE = b"(version 1) (deny default)"


class Confinement:
    """Prepared once in the fork server, entered by each worker."""

    def __init__(self) -> None:
        self._enter: Callable[[int], None] | None = None
        self._address_space = 0
        self._problem = f"there is no jail for {sys.platform}"
        try:
            if sys.platform == "linux":
                self._enter = _prepare_linux()
            elif sys.platform == "darwin":
                self._enter = _prepare_macos()
        except Exception as error:
            self._problem = str(error)

    def limit_memory(self, size: int) -> None:
        """Sets a cap, from inside the jail, within the address space that the worker was given."""
        if sys.platform == "linux":
            most = resource.getrlimit(resource.RLIMIT_AS)[1]
            resource.setrlimit(resource.RLIMIT_AS, (min(most, most - self._address_space + size), most))

    def enter(self, address_space: int) -> str | None:
        """Jails this process and tests the jail. Returns what went wrong, if anything did."""
        self._address_space = address_space
        if self._enter is None:
            return self._problem
        try:
            self._enter(address_space)
        except Exception as error:
            return str(error)
        return _find_hole()


def _find_hole() -> str | None:
    def connect() -> None:
        # macOS hands out sockets and refuses their use.
        socket.socket().bind(("127.0.0.1", 0))

    for what, attempt in (("open a file", lambda: os.open("/dev/null", os.O_RDONLY)), ("use a socket", connect)):
        try:
            attempt()
        except PermissionError:
            continue
        except OSError as error:
            return f"the attempt to {what} failed for another reason than the jail: {error}"
        return f"a worker could still {what}"
    return None


def _limit(which: int, value: int) -> None:
    hard = resource.getrlimit(which)[1]
    if hard != resource.RLIM_INFINITY:
        value = min(value, hard)
    resource.setrlimit(which, (value, value))


def _forbid_files_and_children() -> None:
    for which in (resource.RLIMIT_CORE, resource.RLIMIT_FSIZE, resource.RLIMIT_NPROC):
        _limit(which, 0)


def _prepare_linux() -> Callable[[int], None]:
    import landlock
    import pyseccomp

    calls = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
    for name in _SYSCALLS:
        calls.add_rule(pyseccomp.ALLOW, name)
    not_executable = pyseccomp.Arg(2, pyseccomp.MASKED_EQ, mmap.PROT_EXEC, 0)
    calls.add_rule(pyseccomp.ALLOW, "mmap", not_executable)
    calls.add_rule(pyseccomp.ALLOW, "mprotect", not_executable)
    own_memory = (pyseccomp.Arg(0, pyseccomp.EQ, 0), pyseccomp.Arg(1, pyseccomp.EQ, resource.RLIMIT_AS))
    calls.add_rule(pyseccomp.ALLOW, "prlimit64", *own_memory)
    # Only `abort` makes this call. Dying of it tells a failed allocation from a crash.
    calls.add_rule(pyseccomp.KILL_PROCESS, "tgkill")
    try:
        has_landlock = landlock.landlock_abi_version() > 0
    except landlock.LandlockError:
        # seccomp already refuses every call that takes a path; Landlock is a second wall where the kernel has it.
        has_landlock = False
    libc = ctypes.CDLL(None)

    def enter(address_space: int) -> None:
        # Even under root a worker has no capabilities, so it cannot raise its hard limits.
        if libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()):
            raise OSError("cannot drop capabilities")
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        with open("/proc/self/statm") as statm:
            _limit(resource.RLIMIT_AS, int(statm.read().split()[0]) * mmap.PAGESIZE + address_space)
        _forbid_files_and_children()
        if has_landlock:
            nothing_allowed = landlock.Ruleset()
            nothing_allowed.apply()
            os.close(nothing_allowed._fd)
        calls.load()

    return enter


def _prepare_macos() -> Callable[[int], None]:
    sandbox_init = ctypes.CDLL("/usr/lib/libSystem.B.dylib").sandbox_init
    sandbox_init.argtypes = [ctypes.c_char_p, ctypes.c_uint64, ctypes.POINTER(ctypes.c_char_p)]

    def enter(address_space: int) -> None:
        # No RLIMIT_AS: there malloc reserves far more than it uses. The host's watchdog bounds a worker's memory.
        _forbid_files_and_children()
        problem = ctypes.c_char_p()
        if sandbox_init(_MACOS_PROFILE, 0, ctypes.byref(problem)):
            raise OSError(f"sandbox_init: {(problem.value or b'').decode()}")

    return enter
