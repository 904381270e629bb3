"""One declaration gives a call to the host in both languages and Python, with its permission, mock and annotation."""

import pytest

from sandhost import Script, define_transformer
from sandhost.authoring.cases import read_cases
from sandhost.broker.call import BrokeredCall, Mocks, Network
from sandhost.errors import CallFailed
from sandhost.model.host_calls import HOST_CALLS, HostCall, Parameter
from sandhost.model.permissions import risk_of
from sandhost.resources import STDLIB_LUA
from tests.support.events import kinds, shell
from tests.support.home import lua_policy


class Shout(BrokeredCall):
    async def perform(self):
        word, options = self.arguments
        if word == "never":
            raise CallFailed("it is not said")
        return word.upper() + options.get("mark", "")


@pytest.fixture
def shout(monkeypatch):
    parameters = (Parameter("word", "string", "the word"), Parameter("options", "table", "the options", True))
    call = HostCall("shout", parameters, "string", f"{__name__}:Shout", lambda word: f"shout {word}", ("a word", "hi"))
    monkeypatch.setitem(HOST_CALLS, "shout", call)
    return call


def in_lua(word, grants):
    body = f'return {{ block = true, reason = ctx.shout({word}, {{ mark = "!" }}) }}'
    return Script("p.lua", lua_policy(body, ["shout:hi", "shout:never"]), grants=grants)


def in_starlark(word, grants):
    hook = f'lambda event, ctx: {{"block": True, "reason": ctx.shout({word}, mark = "!")}}'
    source = f'policy = {{"permissions": ["shout:hi", "shout:never"], "hooks": {{"tool:permission": {hook}}}}}'
    return Script("p.star", source, grants=grants)


def in_python(word, grants):
    async def hook(event, ctx):
        return {"block": True, "reason": await ctx.shout(word.strip('"'), mark="!")}

    return define_transformer({"tool:permission": hook})


@pytest.mark.parametrize("policy", [in_lua, in_starlark, in_python])
async def test_a_declared_call_is_made_or_mocked(open_host, shout, policy):
    mocks = Mocks()
    mocks.results = read_cases([{"command": "ls", "shout": {"hi": "mocked"}, "expect": "block"}], "")[0].mocks
    for network, reason in ((Network(), "HI!"), (Network(mocks=mocks), "mocked")):
        host = await open_host([policy('"hi"', ["shout:hi"])], network=network)
        assert (await host.decide(shell())).reason == reason
    assert mocks.sent == ['shout hi {"mark":"!"}']


@pytest.mark.parametrize("policy", [in_lua, in_starlark])
@pytest.mark.parametrize(
    ("word", "grants", "kind", "message"),
    [
        ('"hi"', [], "permission", '"shout:hi" is not granted'),
        ('"bye"', ["shout:hi"], "permission", '"shout:bye" is not in the policy\'s permissions'),
        ("5", ["shout:hi"], "error", "ctx.shout: the word must be a string"),
        ('"never"', ["shout:never"], "error", "ctx.shout: it is not said"),
    ],
)
async def test_a_declared_call_is_checked(open_host, shout, policy, word, grants, kind, message):
    decision = await (await open_host([policy(word, grants)])).decide(shell())
    assert (kinds(decision), message in decision.faults[0].message) == ([kind], True)


def test_a_declaration_gives_its_risk_and_its_annotation(shout):
    assert risk_of("shout:hi") == "shout hi"
    assert shout.annotation == "---@field shout fun(word: string, options?: table): string"


@pytest.mark.parametrize("name", HOST_CALLS)
def test_the_editor_has_each_annotation(name):
    assert HOST_CALLS[name].annotation in (STDLIB_LUA / "types" / "policy.lua").read_text().splitlines()
