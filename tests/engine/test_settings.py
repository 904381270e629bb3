"""Settings that a policy declares."""

import json

import pytest

from sandhost import SandhostError, Script, define_transformer
from tests.support.events import shell
from tests.support.home import sandhost

SOURCES = {
    "p.lua": """return {
      settings = {
        most = { type = "integer", default = 3, description = "How many" },
        skip = { type = "strings", default = {}, choices = { "git", "files" } },
        when = { type = "regex" },
      },
      setup = function(ctx) assert(ctx.config.most and ctx.config.skip) end,
      hooks = { ["tool:permission"] = function(_, ctx)
        return { block = true, reason = ctx.config.most .. " " .. #ctx.config.skip }
      end },
    }""",
    "p.star": """
def tell(event, ctx):
    return {"block": True, "reason": "%d %d" % (ctx.config["most"], len(ctx.config["skip"]))}
policy = {
    "settings": {
        "most": {"type": "integer", "default": 3, "description": "How many"},
        "skip": {"type": "strings", "default": [], "choices": ["git", "files"]},
        "when": {"type": "regex"},
    },
    "setup": lambda ctx: ctx.config["most"],
    "hooks": {"tool:permission": tell},
}""",
}


@pytest.mark.parametrize("file", SOURCES)
@pytest.mark.parametrize(("config", "seen"), [({}, "3 0"), ({"most": 5, "skip": ["git"], "when": "a+"}, "5 1")])
async def test_defaults_fill_in_what_the_config_leaves_out(open_host, file, config, seen):
    host = await open_host([Script(file, SOURCES[file], config=config)])
    assert (host.problems, (await host.decide(shell())).reason) == ([], seen)


@pytest.mark.parametrize("file", SOURCES)
@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ({"mots": 1}, 'unknown setting "mots"; did you mean "most"?'),
        ({"most": "3"}, 'the setting "most" must be a whole number'),
        ({"most": True}, 'the setting "most" must be a whole number'),
        ({"skip": "git"}, 'must be a list of strings; write ["git"]'),
        ({"skip": ["gti"]}, 'unknown value "gti"; did you mean "git"?'),
        ({"when": "("}, 'the setting "when" is not a regular expression'),
    ],
)
async def test_a_config_that_does_not_fit_is_a_load_problem(open_host, file, config, problem):
    host = await open_host([Script(file, SOURCES[file], config=config)])
    assert (host.problems[0].startswith("policies.p.config: "), problem in host.problems[0]) == (True, True)
    assert (await host.decide(shell())).verdict == "ask"


async def test_a_mistyped_setting_keeps_the_last_good_config(home, open_host):
    home.write("p", SOURCES["p.lua"])
    home.configure(policies={"p": {"config": {"most": 7}}})
    host = await open_host()
    home.configure(policies={"p": {"config": {"mots": 9}}})
    await host.refresh()
    decision = await host.decide(shell())
    assert (decision.reason, 'did you mean "most"' in decision.messages[0].text) == ("7 0", True)
    (listed,) = (each for each in json.loads(sandhost("list", "--json").stdout) if each["name"] == "p")
    assert listed["problem"].startswith('config.toml: policies.p.config: unknown setting "mots"')


@pytest.mark.parametrize(
    ("declaration", "problem"),
    [
        ('{ type = "strnig" }', 'unknown type "strnig"; did you mean "string"?'),
        ('{ type = "string", defualt = "" }', 'did you mean "default"?'),
        ('{ type = "integer", default = "3" }', 'the default of "most" must be a whole number'),
    ],
)
def test_a_wrong_declaration_names_its_line(home, declaration, problem):
    path = home.write("p", f"return {{ hooks = {{}}, settings = {{\nmost = {declaration} }} }}")
    printed = sandhost("--validate", path).stderr
    assert (printed.startswith(f"{path}:2: "), problem in printed) == (True, True)


async def test_python_hooks_declare_theirs_too(open_host):
    def transformer(settings, **config):
        hooks = {"tool:permission": lambda event, ctx: {"block": True, "reason": str(ctx.config)}}
        return define_transformer(hooks, settings={"most": settings}, config=config)

    most = {"type": "integer", "default": 3}
    assert (await (await open_host([transformer(most)])).decide(shell())).reason == "{'most': 3}"
    assert 'did you mean "most"' in (await open_host([transformer(most, mots=1)])).problems[0]
    with pytest.raises(SandhostError, match="unknown type"):
        transformer({"type": "int"})
