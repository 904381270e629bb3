"""A repository's `config.toml` or lock file. It is refused with its place, or all that it asks for can be shown."""

import atexit
import re
import tempfile
import tomllib
from pathlib import Path

import msgspec

from sandhost.config.layers import flattened
from sandhost.config.projects import PROJECT_CONFIG, PROJECT_LOCK
from sandhost.config.repository import read_repository_files
from sandhost.config.schema import Layer
from sandhost.config.toml import toml_value
from sandhost.config.trust import Content
from sandhost.sharing.terms import describe
from tests.fuzz.texts import mutator

DIGEST = b'"' + b"a" * 64 + b'"'
SEEDS = [
    b'[policies.a]\nenabled = true\nmode = "ask"\non_fault = "block"\ngrants = ["run:lint", "read:docs/*", "keep"]\n',
    b"[policies.a]\noffline = true\ngranted_to = " + DIGEST + b"\n[policies.a.limits]\ncpu_ms = 1e3\n",
    b"[policies.'b c'.config]\nlist = [1, -2.5, inf, { a.b = 1979-05-27 }]\ntext = '''\n\\u007f'''\nnone = {} # no\n",
    b'[tasks.lint]\ncommand = ["ruff", "a\\nb", "{files}"]\nseconds = 5\nenv = ["CI"]\nfiles = ["*.py"]\n',
    b'[limits]\ndepth = 16\n<<<<<<< HEAD\n[policies.a]\ngrants = ["fetch:https://a.test/"]\n',
    b'format = 1\n[[sources]]\nsource = "s"\nsha256 = %b\npolicies = { "a.lua" = %b }\nmodes.a = "ask"\n'
    % ((DIGEST,) * 2),
]
mutate = mutator(SEEDS)

_folder = tempfile.TemporaryDirectory()
atexit.register(_folder.cleanup)
ROOT = Path(_folder.name).resolve()
(ROOT / PROJECT_CONFIG).parent.mkdir()


def _read(data):
    path = ROOT / (PROJECT_LOCK if data.startswith((b"format", b"\xef\xbb\xbfformat")) else PROJECT_CONFIG)
    path.write_bytes(data)
    try:
        return read_repository_files(str(ROOT))
    finally:
        path.unlink()


def _content(files):
    """As it comes back from the store of trust."""
    return msgspec.json.decode(msgspec.json.encode(Content(files.layer, files.pins)), type=Content)


def check(data):
    files = _read(data)
    content = _content(files)
    if files.problems:
        assert content.terms == Content(Layer()).terms
        place = re.match(rf"{re.escape(str(ROOT))}/[\w./]+:(\d*)", str(files.problems[0]))
        assert int(place[1] or 0) <= len(data.decode(errors="replace").splitlines()) + 1
        return
    if b"\r" not in data and not data.startswith(b"\xef\xbb\xbf"):
        assert _content(_read(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") + b"\r\n\r\n")).terms == content.terms
    shown = "\n".join(describe(content, {}, {}))
    assert shown or not (content.kinds() and any(flattened(content.layer.policies)))
    for keys in content.layer.policies.values():
        assert all(f"is granted {grant}:" in shown for grant in keys.get("grants", ()))
    for name, task in content.layer.tasks.items():
        assert toml_value(name) in shown
        assert tomllib.loads(f"command = {toml_value(task.command)}")["command"] == list(task.command)
