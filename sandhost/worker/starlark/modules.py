"""Compiles a Starlark policy, with the prelude, the library and its own modules."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import starlark

from sandhost.library import exports

_PRELUDE_NAME = "<sandhost>"
# Read on import, before the jail closes.
_PRELUDE = Path(__file__).with_name("prelude.star").read_text()
_EXTENSIONS = starlark.LibraryExtension
_GLOBALS = starlark.Globals.extended_by(
    [_EXTENSIONS.StructType, _EXTENSIONS.Map, _EXTENSIONS.Filter, _EXTENSIONS.Partial]
)
_DIALECT = starlark.Dialect.extended()
_DIALECT.enable_f_strings = True

_PLACE = re.compile(r"^ *(?:\*|-->) (.+?):(\d+)(?:, in |:\d+$)", re.MULTILINE)
_MESSAGE = re.compile(r"^error: (?:fail: |\w*Error: )?(.*?)(?:\n *--> |\Z)", re.MULTILINE | re.DOTALL)


def explain(error: starlark.StarlarkError, file: str) -> tuple[str, int | None]:
    """The message, and the last line of `file` that was running. A place in one of its modules joins the message."""
    text = str(error)
    found = _MESSAGE.search(text)
    places = [place for place in _PLACE.findall(text) if place[0].endswith(".star")]
    message = (found[1] if found else text).strip()[:2000]
    if places and places[-1][0] != file:
        message = f"{places[-1][0]}:{places[-1][1]}: {message}"
    return message, next((int(line) for name, line in reversed(places) if name == file), None)


def _evaluate(module: starlark.Module, name: str, source: str, load: Callable[[str], starlark.FrozenModule]) -> None:
    starlark.eval(module, starlark.parse(name, source, _DIALECT), _GLOBALS, starlark.FileLoader(load))


class Modules:
    """`load` reaches the library and the policy's own modules, and nothing else. Every module is frozen."""

    def __init__(self, sources: dict[str, str], values: dict[str, Any], host: dict[str, Callable[..., Any]]) -> None:
        self._sources = sources
        self._call_library = host["host_library"]
        # None while the module is being loaded.
        self._loaded: dict[str, starlark.FrozenModule | None] = {}
        self._failure: starlark.StarlarkError | None = None
        prelude = starlark.Module()
        for name, value in values.items():
            prelude[name] = value
        for name, function in host.items():
            prelude.add_callable(name, function)
        _evaluate(prelude, _PRELUDE_NAME, _PRELUDE, self._load)
        self._prelude = prelude.freeze()

    def entry_point(self, file: str, source: str, symbol: str) -> starlark.FrozenModule:
        """A module whose `main` runs a call on the value that the file names `symbol`."""
        try:
            script = self._script(file, source)
        except starlark.StarlarkError as error:
            # An error inside a module loses its place on the way through `load`.
            raise self._failure or error from None
        glue = starlark.Module()
        text = f'load("script", value = "{symbol}")\nload("prelude", "run")\nmain = partial(run, value)'
        try:
            _evaluate(glue, _PRELUDE_NAME, text, {"script": script, "prelude": self._prelude}.__getitem__)
        except starlark.StarlarkError:
            raise starlark.StarlarkError(f"the file must set `{symbol} = ...`") from None
        return glue.freeze()

    def _script(self, file: str, source: str) -> starlark.FrozenModule:
        module = starlark.Module()
        _evaluate(module, _PRELUDE_NAME, 'load("prelude", "print")', lambda _: self._prelude)
        _evaluate(module, file, source, self._load)
        return module.freeze()

    def _library(self, name: str) -> starlark.FrozenModule:
        module = starlark.Module()
        for function in exports.MODULES[name]:
            module.add_callable(function, partial(self._call_library, name, function))
        members = [f"{function} = {function}" for function in exports.MODULES[name]]
        members += ["of = partial(shell_of, parse)"] * (name == "shell")
        text = f'load("prelude", "shell_of")\n{name} = struct({", ".join(members)})'
        _evaluate(module, _PRELUDE_NAME, text, lambda _: self._prelude)
        return module.freeze()

    def _load(self, name: str) -> starlark.FrozenModule:
        library, own = name.removeprefix("sandhost/"), name.removeprefix("lib/").removesuffix(".star")
        key = name if library != name else own
        if key not in self._loaded:
            self._loaded[key] = None
            if library != name and library in exports.MODULES:
                self._loaded[key] = self._library(library)
            elif own in self._sources:
                try:
                    self._loaded[key] = self._script(f"lib/{own}.star", self._sources[own])
                except starlark.StarlarkError as error:
                    self._failure = self._failure or error
                    raise
            else:
                raise ImportError(f'there is no module "{name}": a policy may load sandhost/NAME, or a file of lib/')
        if (module := self._loaded[key]) is None:
            raise ImportError(f'the module "{name}" loads itself')
        return module
