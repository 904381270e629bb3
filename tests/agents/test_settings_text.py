"""An agent's settings keep their comments and layout."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandhost.util.jsontext import patched, without_comments, without_trailing_commas
from tests.agents.setups import failures
from tests.support.home import sandhost

COMMENTED = """// My settings
{
    /* a "quoted" word, and a } */
    "url": "https://example.com/*not a comment*/", // kept
    "hooks": {
        // Before tools
        "BeforeTool": [
            { "matcher": "x", "hooks": [{ "type": "command", "command": "lint //é" }] } // theirs
        ]
    },
    "size": 1.50 // the last
}
// The end
"""


def installed_and_removed(path, agent, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    assert sandhost("install", agent).returncode == 0
    between = path.read_bytes().decode()
    report = sandhost("doctor")
    assert (failures(report), f"hooks in {path} answer" in report.stdout) == ([], True)
    assert sandhost("uninstall", agent).returncode == 0
    assert path.read_bytes().decode() == text
    return between


@pytest.mark.parametrize(
    "text",
    [COMMENTED, COMMENTED.replace("\n", "\r\n"), '{ // mine\n"theme": "dark" }', "{\n  // nothing yet\n}\n"],
    ids=["comments", "CRLF", "short", "only a comment"],
)
def test_geminis_comments_stay(home, text):
    between = installed_and_removed(home.user / ".gemini/settings.json", "gemini", text)
    assert [comment for comment in re.findall(r"// [^\r\n]*", text) if comment not in between] == []
    assert between.count("\r") == between.count("\n") * ("\r" in text)


def test_claudes_byte_order_mark_stays(home):
    text = '\ufeff{"model":"opus"}'
    assert installed_and_removed(home.user / ".claude/settings.json", "claude", text).startswith(text[:-1])


def test_uninstall_works_on_a_file_that_the_agent_no_longer_reads(home):
    sandhost("install", "claude")
    path = home.user / ".claude/settings.json"
    path.write_text(path.read_text().replace('"Stop": [', '"Stop": [ // why?').rstrip().removesuffix("}") + ",}")
    assert "takes no comments" in sandhost("install", "claude").stderr
    assert sandhost("uninstall", "claude").returncode == 0
    assert path.read_text().split() == ["{", "//", "why?", "}"]


WORDS = st.sampled_from(["a", "b", "c", "//", "/*", '"', ",]", "\\", "é"])
VALUES = st.recursive(
    st.none() | st.integers(0, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)
GAPS = st.sampled_from(["", " ", "\n  ", "\r\n", ' // C ",}\n', "/* C [, */"])


def spelt(value, draw):
    if not isinstance(value, dict | list):
        return json.dumps(value)
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}{draw(GAPS)}:{draw(GAPS)}{spelt(each, draw)}" for key, each in value.items()]
    else:
        items = [spelt(each, draw) for each in value]
    body = ",".join(draw(GAPS) + item + draw(GAPS) for item in items) + "," * (bool(items) and draw(st.booleans()))
    return ("{%s}" if isinstance(value, dict) else "[%s]") % (body + draw(GAPS))


@given(st.dictionaries(WORDS, VALUES), st.dictionaries(WORDS, VALUES), st.data())
def test_any_change_gives_the_new_value_and_keeps_every_comment(old, new, data):
    before = spelt(old, data.draw)
    after = patched(before, old, new)
    assert json.loads(without_trailing_commas(without_comments(after))) == new
    assert after.count(" C ") == before.count(" C ")
