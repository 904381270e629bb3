"""A fork server whose workers run Python from an event, as an attacker could after a bug in the interpreter."""

import ctypes
import gc
import mmap
import os
import resource
import signal
import socket
import subprocess
import time

import cbor2

from sandhost.worker import forkserver, serve
from sandhost.worker.lua.engine import LuaEngine

LENT = {module.__name__: module for module in (ctypes, gc, mmap, os, resource, signal, socket, subprocess, time, cbor2)}
LENT["libc"] = ctypes.CDLL(None, use_errno=True)
honest_call = LuaEngine.call


def call(worker, number, *rest):
    code = cbor2.loads(rest[-1]).get("python")
    if code is None:
        return honest_call(worker, number, *rest)
    names = {**LENT, "worker": serve, "result": "it worked"}
    try:
        exec(code, names)
    except (OSError, ValueError, MemoryError) as error:
        names["result"] = type(error).__name__
    return ("done", cbor2.dumps({"block": True, "reason": str(names["result"])}), None)


def main():
    LuaEngine.call = call
    forkserver.main()
