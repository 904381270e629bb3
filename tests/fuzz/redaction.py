"""A tool's result of any shape, as JSON. The model reads nothing that was redacted or replaced."""

import contextlib
import json
import random

from sandhost.util import jsonio
from sandhost.views.occurrences import covered
from sandhost.views.output import Output
from tests.fuzz import trees

# Neither a field's name nor a word of a result's own structure, which stay.
SECRET = "Zq9-canary.7"
FENCED = {"type": "content", "content": {"type": "text", "text": f"```sh\nkey {SECRET}\n```"}}
CALLS = [
    {"rawOutput": f"a {SECRET}{SECRET} b"},
    {"rawOutput": {"stdout": f"key {SECRET}", "stderr": "", "isImage": False, "persistedOutputPath": "/a"}},
    {"rawOutput": {"llmContent": [SECRET], "returnDisplay": f"{SECRET}!"}, "content": [{"type": "diff", "a": SECRET}]},
    {"rawOutput": {"rows": [{"key": SECRET, SECRET: [1], "n": 2, "status": "ok"}]}},
    {"rawOutput": {"a@": "blanked", "b@": [SECRET]}},
    {"rawOutput": {"type": "text", "file": {"content": SECRET, "numLines": 1, "filePath": "/a"}}},
    {"rawOutput": f"key {SECRET}", "content": [FENCED, {"type": "image", "mimeType": "image/png", "data": "AA"}]},
]
SEEDS = [json.dumps(call).encode() for call in CALLS]
KEYS, VALUES = trees.parts_of(CALLS)
# With these, the texts are sought all at once.
MANY = [f"\uf000{number}" for number in range(130)]


def _check_search(whole, texts):
    expected = {
        start + step
        for text in texts
        for start in range(len(whole))
        if whole.startswith(text, start)
        for step in range(len(text))
    }
    for sought in (texts, texts + MANY):
        assert {at for start, end in covered(whole, sought) for at in range(start, end)} == expected


def check(data):
    whole = data[:200].decode("latin-1")
    _check_search(whole, [whole[at : at + size] for at, size in ((0, 1), (3, 2), (5, 7), (20, 45))])
    try:
        call = dict(json.loads(data))
    except (ValueError, TypeError, RecursionError):
        return
    if jsonio.deeper_than(call, 100):  # the host does not walk what is deeper
        return
    is_read = SECRET in (Output(call).text or "")
    redacted = Output(call).redacted([SECRET])
    assert (redacted is not None) == is_read
    assert SECRET not in (Output(call | (redacted or {})).text or "")
    replaced = Output(call | Output(call).replaced("the new text")).text
    assert "the new text" in replaced
    assert SECRET not in replaced


def mutate(data, seed):
    with contextlib.suppress(ValueError, RecursionError):
        return json.dumps(trees.changed(json.loads(data), random.Random(seed), KEYS, VALUES)).encode()
    return data
