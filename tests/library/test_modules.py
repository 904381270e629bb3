import pytest

from tests.support.events import kinds, shell
from tests.support.home import lua_policy

TOP = "".join(
    f'local {name} = require "sandhost.{name}" ' for name in ("json", "re", "path", "url", "secrets", "shell")
)
EXPRESSIONS = {
    're.test("^a+$", "aaa")': "true",
    r're.test("(a+)+$", ("a"):rep(100000) .. "b")': "false",
    r're.find("(?P<k>\\w+)=(é)?", "é k=")': '{"groups":["k",""],"named":{"k":"k"},"text":"k="}',
    're.find("x", "y") == nil': "true",
    r'#re.find_all("\\d+", "1 22 333")': "3",
    r're.replace("(a)b", "ab ab", "\\1")': '"a a"',
    're.split(",", "a,b")': '["a","b"]',
    're.test(re.escape("a.b"), "axb")': "false",
    """json.decode('{"a": [1, null, []], "b": null, "c": {}}')""": '{"a":[1,null,[]],"b":null,"c":{}}',
    'json.decode("null") == nil and json.decode("false")': "false",
    'path.normalise("~/a/../b//c", nil, "/h")': '"/h/b/c"',
    '{ path.contains("/a", "/a/b"), path.contains("/a", "/ab"), path.contains("/a", "/a/../b") }': "[true,false,false]",
    '{ path.glob("*.py", "/a/b.py"), path.glob("/a/*", "/a/b/c"), path.glob("/a/**", "/a") }': "[true,false,true]",
    '{ path.glob({ "x", "~/.{a,b}/[c-e]?" }, "/h/.b/d1", "/h"), path.glob("a.b+", "/axbb") }': "[true,false]",
    'url.parse("HTTPS://u@Bü.Example.:8/a?b=c%20d")': '{"host":"xn--b-eha.example","path":"/a","port":8,'
    '"query":{"b":"c d"},"scheme":"https","user":"u"}',
    '{ url.on_domain("https://a.b.c", "b.c"), url.on_domain("https://ab.c", "b.c") }': "[true,false]",
    r'url.on_domain("http://x\\@b.c", "b.c")': "false",
    'url.decode(url.encode("a/ é"))': '"a/ é"',
    'secrets.mask("a TOKEN=abc b")': '"a TOKEN=[masked] b"',
    'shell.parse("a \\xff").commands[1].argv': '["a","�"]',
}


async def test_each_module_works_in_the_jail(home, open_host):
    body = "\n".join(f'ctx.notify("info", json.encode({expression}))' for expression in EXPRESSIONS)
    home.policy("p", body, top=TOP)
    decision = await (await open_host()).decide(shell())
    assert decision.faults == []
    assert [message.text for message in decision.messages] == list(EXPRESSIONS.values())


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('re.test("(", "")', "p.lua:2: re.test: missing )"),
        ("re.test(1)", "p.lua:2: re.test: wrong arguments"),
        ('json.decode("{")', "p.lua:2: json.decode: Expecting"),
        ('require "os"', 'p.lua:2: there is no module "os"'),
        ('require "sandhost.io"', "there is no module"),
        ('require "../secret"', "there is no module"),
    ],
)
async def test_a_mistake_is_a_script_error(home, open_host, body, cause):
    (home.root / "secret.lua").write_text("return {}")
    home.policy("p", body, top=TOP)
    decision = await (await open_host()).decide(shell())
    assert (kinds(decision), cause in decision.reason) == (["error"], True)


async def test_library_work_counts_against_the_limits(home, open_host):
    body = """
        local kept, text = {}, ("a"):rep(100000)
        while true do
          local _, result = pcall(re.replace, "^", text, "b")
          if event.tool.command == "keep" then kept[#kept + 1] = result end
        end"""
    home.policy("p", body, top=TOP, limits={"cpu_ms": 500, "memory_mib": 2})
    host = await open_host()
    assert [kinds(await host.decide(shell(command))) for command in ("keep", "drop")] == [["memory"], ["cpu"]]


async def test_own_modules_load_reload_and_keep_their_last_good_version(home, open_host):
    module = home.policies / "lib" / "words" / "reason.lua"
    module.parent.mkdir(parents=True)
    (home.policies / "lib" / "outer.lua").write_text('return require "words.reason"')
    home.write("p", lua_policy('return { block = true, reason = require("lib.outer") }'))
    module.write_text('return "first"')
    host = await open_host()
    for source, reason in (('return "second"', "second"), ("\nreturn return", "second")):
        module.write_text(source)
        await host.refresh()
        assert (await host.decide(shell())).reason == reason
    assert "lib/words/reason.lua:2:" in host.problems[0]
    assert (await (await open_host()).decide(shell())).reason == "second"
