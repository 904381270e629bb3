import re

import pytest
from lupa import lua54

from tests.support.events import kinds, shell

REACHABLE = """
_G _VERSION assert error getmetatable ipairs next pairs pcall print rawequal rawget rawlen rawset select setmetatable
require tonumber tostring type xpcall math string table utf8
math.abs math.acos math.asin math.atan math.ceil math.cos math.deg math.exp math.floor math.fmod math.huge math.log
math.max math.maxinteger math.min math.mininteger math.modf math.pi math.rad math.random math.randomseed math.sin
math.sqrt math.tan math.tointeger math.type math.ult
string.byte string.char string.find string.format string.gmatch string.gsub string.len string.lower string.match
string.pack string.packsize string.rep string.reverse string.sub string.unpack string.upper
table.concat table.insert table.move table.pack table.remove table.sort table.unpack
utf8.char utf8.charpattern utf8.codepoint utf8.codes utf8.len utf8.offset
"""


async def test_the_globals_are_exactly_these(outcome):
    body = """
        local names = {}
        for name, value in pairs(_ENV) do
          names[#names + 1] = name
          for member in pairs(type(value) == "table" and value ~= _G and value or {}) do
            names[#names + 1] = name .. "." .. member
          end
        end
        assert(getmetatable(_ENV) == nil and getmetatable("") == nil and not getmetatable(ctx) and not (""). dump)
        ctx.notify("info", table.concat(names, " "))"""
    (message,) = (await outcome(body)).messages
    assert set(message.text.split()) == set(REACHABLE.split())


async def test_bytecode_does_not_load(home, open_host):
    bytecode = lua54.LuaRuntime(encoding=None).eval("string.dump(function() return { hooks = {} } end)")
    home.write("compiled", bytecode)
    home.write("disguised", bytes(byte & 0x7F for byte in bytecode))
    host = await open_host()
    assert "not UTF-8" in host.problems[0] + host.problems[1]
    assert "binary chunk" in host.problems[0] + host.problems[1]
    assert kinds(await host.decide(shell())) == ["load", "load"]


async def test_a_changed_library_reaches_no_one_else(home, open_host):
    vandal = """
        if event.tool.command == "look" then return { ask = true, reason = ("kept"):upper() } end
        local env, pairs = _G, pairs
        for _, library in pairs({ string, table, math, utf8, env }) do
          for name in pairs(library) do library[name] = nil end
        end
        ctx.state.fine = { 1, 2 }
        ctx.logger.info("still", 1, {})
        return { block = true, reason = ctx.raw().toolCall.kind }"""
    home.policy("a-vandal", vandal)
    home.policy("other", 'ctx.notify("info", ("fine"):upper())')
    host = await open_host()
    decision = await host.decide(shell())
    assert (decision.reason, decision.messages[0].text) == ("execute", "FINE")
    assert (await host.decide(shell("look", "another session"))).reason == "KEPT"


async def test_no_host_object_is_visible(outcome, web):
    body = f"""
        local seen = {{}}
        local function walk(value)
          assert(type(value) ~= "userdata" and type(value) ~= "thread", "found a host object")
          if type(value) == "table" and not seen[value] then
            seen[value] = true
            walk(getmetatable(value))
            for key, item in pairs(value) do walk(key) walk(item) end
          end
        end
        walk({{ _G, event, ctx, ctx.config, ctx.state, ctx.logger, ctx.raw(), ctx.fetch("{web.url}/") }})
        for _, name in ipairs({{ "fetch", "rpc", "notify", "emit", "registerCommand", "granted", "now", "raw" }}) do
          for _, odd in ipairs({{ 1, false, {{}}, print }}) do walk({{ pcall(ctx[name], odd, odd) }}) end
        end"""
    assert kinds(await outcome(body, [f"fetch:{web.url}/"], config={"list": [{"a": 1}]})) == []


async def test_no_address_is_shown(outcome):
    body = """
        local named = setmetatable({}, { __name = "Named" })
        ctx.notify("info", tostring({}) .. tostring(print) .. ("%s %s 100%%p"):format(named, ctx.now))
        assert(not pcall(string.format, "%p", {}) and not pcall(("").format, "%%%-20p", "text"))
        error({})"""
    decision = await outcome(body)
    assert decision.messages[0].text == "tablefunctiontable function 100%p"
    assert "error raised with a table value" in decision.reason


async def test_the_clock_is_coarse_and_seeding_is_private(home, open_host):
    body = """
        if event.tool.command == "seed" then math.randomseed(1) end
        ctx.notify("info", math.random(1 << 60) .. " " .. ("%.6f"):format(ctx.now()))"""
    home.policy("dice", body)
    host = await open_host()
    events = [shell("seed", "a"), shell("roll", "b"), shell("seed", "c"), shell("roll", "d")]
    rolls, times = zip(*[(await host.decide(event)).messages[0].text.split() for event in events], strict=True)
    assert rolls[0] == rolls[2]
    assert len(set(rolls)) == 3
    assert all(re.fullmatch(r"\d{10}\.\d{3}000", time) for time in times)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("ctx.config.mode = 1", "read-only"),
        ("ctx.config.list[1].a = 2", "read-only"),
        ("table.insert(ctx.config.list, 1)", "read-only"),
    ],
)
async def test_config_is_read_only(outcome, body, cause):
    assert f"subject.lua:2: ctx.config is {cause}" in (await outcome(body, config={"list": [{"a": 1}]})).reason
