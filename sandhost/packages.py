"""Finds which of the packages that sandhost needs are missing or broken. Standard library only."""

import pkgutil
import shlex
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from typing import NamedTuple

# By package: something in it. An import alone can succeed on a package whose files are gone.
_NEEDED = {
    "yarl": "yarl:URL",
    "aiohttp": "aiohttp:ClientSession",
    "cbor2": "cbor2:dumps",
    "click": "click:Command",
    "google-re2": "re2:compile",
    "lupa": "lupa.lua54:LuaRuntime",
    "msgspec": "msgspec:Struct",
    "platformdirs": "platformdirs:user_config_path",
    "psutil": "psutil:Process",
    "pyahocorasick": "ahocorasick:Automaton",
    "pygit2": "pygit2:Repository",
    "starlark-pyo3": "starlark:Module",
    "tomlkit": "tomlkit:parse",
    "tree-sitter": "tree_sitter:Parser",
    "tree-sitter-bash": "tree_sitter_bash:language",
    "uvloop": "uvloop:run",
    "websockets": "websockets.client:ClientProtocol",
} | ({"landlock": "landlock:Ruleset", "pyseccomp": "pyseccomp:SyscallFilter"} if sys.platform == "linux" else {})


class BrokenPackage(NamedTuple):
    name: str
    error: Exception

    def __str__(self) -> str:
        return f"the package {self.name} is missing or broken ({type(self.error).__name__}: {self.error})"

    @property
    def mend(self) -> str:
        # uv makes environments that have no pip.
        if find_spec("pip"):
            return shlex.join([sys.executable, "-m", "pip", "install", "--force-reinstall", self.name])
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, "--reinstall", self.name])


def broken_packages() -> Iterator[BrokenPackage]:
    for name, member in _NEEDED.items():
        try:
            pkgutil.resolve_name(member)
        except Exception as error:
            # That is the system's libseccomp, which no Python package brings back. The jail says so itself.
            if not (name == "pyseccomp" and isinstance(error, RuntimeError)):
                yield BrokenPackage(name, error)


def check_worker_packages() -> None:
    """Raises `ImportError` here for what would end the fork server with a traceback. It imports none of them."""
    for module in ("lupa", "re2", "tree_sitter", "tree_sitter_bash"):
        if not find_spec(module):
            raise ModuleNotFoundError(module)
