"""A patch names the same files to a line-by-line reader, to the library, as a tool's input and in a shell line."""

from sandhost.library import shell
from sandhost.library.path import normalise
from sandhost.views.tool import Tool
from tests.fuzz.texts import mutator, text_of
from tests.guards.calls import HOME, ROOT

SEEDS = [
    b"*** Add File: new/a b.txt\n+one\n+*** Delete File: quoted",
    b"*** Update File: ../a.py\n*** Move to: ~/b.py\n@@ def a():\n-one\n+two\n same\n*** End of File",
    b" \t*** Delete File: /etc/hosts \r\n\xc2\xa0*** Delete File:.env\xe2\x80\xa8",
]
HEADERS = {"Add File": "write", "Update File": "edit", "Delete File": "delete", "Move to": "write"}
mutate = mutator(SEEDS)


def _named(patch):
    for line in patch.split("\n"):
        header, _, path = line.strip().partition(":")
        if header.startswith("*** ") and header[4:] in HEADERS and path.strip():
            yield normalise(path.strip(), ROOT, HOME), HEADERS[header[4:]]


def _places(files):
    return {(file["path"], file["access"]) for file in files}


def check(data):
    patch = f"*** Begin Patch\n{text_of(data)}\n*** End Patch".replace("\0", "")
    named = set(_named(patch))
    for text in (patch, patch.replace("\n", "\r\n")):
        assert named <= _places(shell.parse_patch(text, ROOT, HOME))
    assert {path for path, _ in named} <= set(
        Tool({"kind": "edit", "rawInput": {"input": patch}}, ROOT, HOME).view["paths"]
    )
    # The program of that name takes no `~` or URL for a path. In a line, `-` is a file only to what deletes.
    if "~" in patch or "://" in patch or any(path == f"{ROOT}/-" and access != "delete" for path, access in named):
        return
    line = shell.parse(f"apply_patch <<'THE_END'\n{patch}\nTHE_END", ROOT, HOME)
    assert line["unresolved"] or named <= _places(line["commands"][0]["files"])
