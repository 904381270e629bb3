"""`redact` and `transform` on `tool:post`."""

import json
import random

import pytest

from sandhost import Decision, Event, Script, define_transformer
from sandhost.engine.merge import merge_decisions
from sandhost.model.results import REDACTED, hidden
from tests.support.events import kinds

TOKEN = "tok-5f2c81d09a"
BASH = {"stdout": f"a {TOKEN} b", "stderr": "warning", "interrupted": False, "isImage": False}
IMAGE = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
# Each result, and its `event.tool.output`.
SHAPES = [
    ({"rawOutput": f"a {TOKEN}"}, f"a {TOKEN}"),
    ({"rawOutput": BASH}, f"a {TOKEN} b\nwarning"),
    (
        {"rawOutput": {"type": "text", "file": {"filePath": "/a", "content": f'"{TOKEN}"\n', "numLines": 1}}},
        f'"{TOKEN}"\n',
    ),
    ({"rawOutput": {"llmContent": f"Output: {TOKEN}", "returnDisplay": TOKEN}}, f"Output: {TOKEN}"),
    (
        {"rawOutput": {"llmContent": f"Output: {TOKEN}", "returnDisplay": [[{"text": f"> {TOKEN}"}]]}},
        f"Output: {TOKEN}",
    ),
    ({"rawOutput": [{"type": "text", "text": TOKEN}, IMAGE]}, TOKEN),
    ({"rawOutput": {"result": "ok", "user": {"password": TOKEN, "age": 3}}}, f"ok\npassword: {TOKEN}\nage: 3"),
    ({"rawOutput": {"keys": {TOKEN: {"owner": "me"}}}}, f"{TOKEN}\nowner: me"),
    ({"rawOutput": {"mimeType": "text/plain", "data": TOKEN}}, f"data: {TOKEN}"),
    ({"rawOutput": {"mimeType": "image/png", "data": {"note": TOKEN}, "base64": "AAAA"}}, f"note: {TOKEN}"),
    ({"rawOutput": {"success": True, "query": TOKEN}}, f"success: true\nquery: {TOKEN}"),
    ({"rawOutput": [{"query": "env", "result": TOKEN, "success": True}]}, TOKEN),
    ({"rawOutput": {"api_key": ["old", TOKEN]}}, f"api_key: old\napi_key: {TOKEN}"),
    ({"rawOutput": {"password": {"value": TOKEN}}}, f"password: {TOKEN}"),
    ({"content": [{"type": "content", "content": {"type": "text", "text": TOKEN}}]}, TOKEN),
    ({"rawOutput": TOKEN, "content": [{"type": "text", "text": f"```console\n{TOKEN}\n```"}]}, TOKEN),
    ({"rawOutput": "done", "content": [{"type": "text", "text": TOKEN}]}, f"done\n{TOKEN}"),
]


def finished(result, **fields):
    return Event(
        "tool:post", {"kind": "execute", "rawInput": {"command": "env"}, "status": "failed", **result}, **fields
    )


def script(name, body, grants=("redact",), **settings):
    permissions = ", ".join(f'"{each}"' for each in ("redact", "transform", "context"))
    hook = f'["tool:post"] = function(event, ctx) {body} end'
    return Script(
        f"{name}.lua",
        f"return {{ permissions = {{ {permissions} }}, hooks = {{ {hook} }} }}",
        grants=grants,
        **settings,
    )


def shape(value):
    if isinstance(value, dict):
        return [value.get("type"), *map(shape, value.values())]
    return list(map(shape, value)) if isinstance(value, list) else type(value)


@pytest.fixture
async def answering(open_host):
    """Gives the decision on a result, for a hook that returns `answer(event)`."""
    answers = []

    async def hook(event, ctx):
        return answers[-1](event)

    host = await open_host(define_transformer({"tool:post": hook}))

    async def decide(result, answer, **fields):
        answers.append(answer)
        return await host.decide(finished(result, **fields))

    return decide


async def test_every_shape_of_result_is_read_and_keeps_its_shape(answering):
    def rewrite(event):
        event["tool"]["output"] = "other"
        return {"transform": event}

    for result, output in SHAPES:
        assert (await answering(result, lambda event: {"context": event["tool"]["output"]})).context == output
        part = await answering(result, lambda _: {"redact": [TOKEN]})
        assert (part.output, part.redacted) == (output.replace(TOKEN, REDACTED), ["python"])
        whole = await answering(result, lambda event: {"redact": [event["tool"]["output"]]})
        faulty = await answering(result, lambda _: 1 / 0)
        changed = await answering(result, rewrite)
        assert REDACTED in faulty.output and "other" in changed.output and not changed.redacted
        for decision in (part, whole, faulty, changed):
            assert decision.verdict == "continue" and TOKEN not in json.dumps(decision.to_json())
            assert [shape(decision.event[key]) for key in result] == list(map(shape, result.values()))
    assert (await answering({"rawOutput": [IMAGE]}, lambda _: {"redact": ["AAAA", "", "image"]})).event is None


async def test_texts_that_overlap_leave_no_part_behind(answering):
    chance = random.Random(1)
    for count in (3, 30, 300) * 10:
        output = "".join(chance.choices("abcd\n", k=2000))
        starts = (chance.randrange(1900) for _ in range(count))
        texts = [output[start : start + chance.choice((4, 9, 70))] for start in starts]
        hidden = {
            at + n for text in texts for at in range(2000) if output.startswith(text, at) for n in range(len(text))
        }
        decision = await answering({"rawOutput": output}, lambda _, texts=texts: {"redact": texts})
        assert decision.output.replace(REDACTED, "") == "".join(c for at, c in enumerate(output) if at not in hidden)


async def test_what_is_too_costly_to_redact_is_hidden_whole(answering):
    texts = ["a" * length for length in range(1, 200)]
    assert (await answering({"rawOutput": "a" * 100_000 + "b"}, lambda _: {"redact": texts})).output == REDACTED


async def test_redactions_join_and_follow_rewrites(open_host):
    rewriter = script("c", "event.tool.output = event.tool.output .. ' b!' return { transform = event }", ["transform"])
    policies = [
        script("a", f"return {{ redact = {{ '{TOKEN}' }}, context = 'note' }}", ["redact", "context"]),
        script("b", "return { redact = { 'b' }, block = true, reason = 'stop' }"),
        rewriter,
        script("audited", "return { redact = { 'warning' } }", mode="audit"),
        script("ungranted", "return { redact = { 'warning' } }", []),
        script("empty", "return { redact = {} }"),
    ]
    host = await open_host(policies)
    decision = await host.decide(finished({"rawOutput": BASH}))
    assert decision.output == f"a {REDACTED} {REDACTED}\nwarning {REDACTED}!"
    assert (decision.verdict, decision.context, decision.redacted) == ("block", "note", ["a", "b"])
    assert [(each.policy, each.verdict) for each in decision.audit] == [("audited", "redact")]
    assert kinds(decision) == ["permission"]

    decision = await host.decide(finished({"rawOutput": BASH}, can_redact=False))
    assert (decision.event, decision.output) == (None, None) and "cannot replace" in decision.messages[0].text


async def test_context_that_quotes_the_output_brings_nothing_back(open_host):
    quoting = script("a", "return { context = 'saw ' .. event.tool.output }", ["context"])
    host = await open_host([quoting, script("b", f"return {{ redact = {{ '{TOKEN}' }} }}")])
    assert (await host.decide(finished({"rawOutput": f"a {TOKEN}"}))).context == f"saw a {REDACTED}"
    host = await open_host([quoting, script("b", "error('no')")])
    assert "Zq8x" not in (await host.decide(finished({"rawOutput": "API_KEY=Zq8xT2mW9vKp4LrB7nYc"}))).context


def test_a_result_that_nothing_has_judged_keeps_only_the_names_of_its_fields():
    result = {"tokens": {"ghp_Zq8xT2mW9vKp4LrB7nYc": {}}, "usage": {"ephemeral_1h_input_tokens": 3}, "stdOut": "a"}
    assert hidden(result) == {"tokens": {}, "usage": result["usage"], "stdOut": REDACTED}


async def test_a_fault_hides_the_output_only_if_its_policy_might_have(home, open_host):
    host = await open_host([script("a", "error('no')", [])])
    assert (await host.decide(finished({"rawOutput": BASH}))).output is None
    host = await open_host([script("a", "return { redact = 'text' }")])
    for event in (finished({"rawOutput": BASH}), Event("tool:post", past_limit=True)):
        decision = await host.decide(event)
        assert decision.output == REDACTED and "was hidden" in decision.messages[0].text

    (home.root / "policies").mkdir(parents=True, exist_ok=True)
    (home.root / "policies/broken.lua").write_text("return {")
    (home.root / "config.toml").write_text('[policies.broken]\ngrants = ["redact"]\n')
    decision = await (await open_host()).decide(finished({"rawOutput": BASH}))
    assert (decision.event["rawOutput"], kinds(decision)) == (BASH | {"stdout": REDACTED, "stderr": ""}, ["load"])


def test_a_laptops_context_does_not_quote_what_its_server_has_redacted():
    local = Decision("continue", context="saw API_KEY=Zq8xT2mW9vKp4LrB7nYc")
    remote = Decision("continue", event={"rawOutput": REDACTED}, output=REDACTED, redacted=["secrets"])
    assert merge_decisions(finished({}), local, remote, None).context == "saw API_KEY=[masked]"
    assert merge_decisions(finished({}), local, Decision("continue"), None).context == local.context
