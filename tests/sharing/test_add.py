import asyncio
import hashlib
import json
import os
import re
import shutil
import sys
import tomllib
from operator import itemgetter

import pytest
from aiohttp import web as server

from sandhost import Event
from tests.agents.calls import hook
from tests.sharing.conftest import check, installed, listed
from tests.support.home import lua_policy, sandhost


def blocking(reason, permissions=()):
    return lua_policy(f'return {{ block = true, reason = "{reason}" }}', permissions)


APPROVER = lua_policy("return { approve = true }", ["approve"])
PACK = {
    "rules.lua": lua_policy("return { block = true, reason = words.no }", top='local words = require "words"'),
    "rules.test.lua": 'return { { command = "ls", expect = "block" } }',
    "lib/words.lua": 'return { no = "first" }',
    "README.md": "not code",
}


def add(*arguments, **options):
    done = sandhost("add", *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pins(home):
    return tomllib.loads((home.root / "sandhost.lock").read_text())["sources"]


def test_what_is_added_is_active_at_once(home, repository):
    commit = repository.commit(PACK)
    sources = [repository.folder / "rules.lua", repository.folder, repository.url]
    for source in sources:
        assert check()["verdict"] == "continue"
        shown = add(source, "--yes")
        assert "hooks tool:permission" in shown
        assert "1 passed" in shown
        away = repository.folder.rename(home.user / "away")
        assert check() == {"verdict": "block", "policy": "rules", "reason": "first"}
        away.rename(repository.folder)
        (pin,) = pins(home)
        assert (pin["source"], pin.get("commit")) == (str(source), commit if source == repository.url else None)
        if source != sources[-1]:
            sandhost("remove", "rules")
    shutil.rmtree(repository.folder)
    assert itemgetter("origin", "source", "holds")(listed()["rules"]) == ("added", repository.url, [])
    assert sandhost("test", "rules").stdout == "1 passed, 0 failed\n"
    event = json.dumps({"hook": "tool:permission", "event": {}})
    assert json.loads(sandhost("run", "rules", stdin=event).stdout)["reason"] == "first"


async def test_adds_from_a_url(home, web):
    source = blocking("from the web").replace("\n", "\r\n")

    def serve(path, body, content_type="text/plain"):
        async def handle(_):
            return server.Response(body=body, content_type=content_type)

        web.routes[path] = handle
        return asyncio.to_thread(sandhost, "add", web.url + path, "--yes")

    assert "is a web page" in (await serve("/page.lua", b"<html>", "text/html")).stderr
    assert "larger than the limit" in (await serve("/large.lua", b" " * (9 << 20))).stderr
    assert (await serve("/rules.lua", source.encode("utf-8-sig"))).returncode == 0
    assert check()["reason"] == "from the web"
    assert pins(home)[0]["policies"] == {"rules.lua": hashlib.sha256(source.encode()).hexdigest()}


def test_a_ref_is_followed_and_a_lock_file_reproduces_the_set(home, repository, tmp_path, monkeypatch):
    first = repository.commit(PACK)
    repository.git("tag", "-a", "v1", "-m", "v1")
    repository.commit({"lib/words.lua": 'return { no = "second" }'})
    add(f"{repository.url}#v1", "--yes")
    assert (check()["reason"], listed()["rules"]["version"]) == ("first", f"v1 {first[:12]}")
    assert sandhost("update", "--ref", "main", "--yes").returncode == 0
    repository.commit({"lib/words.lua": 'return { no = "third" }'})
    lock = (home.root / "sandhost.lock").read_text()

    sandhost("stop")
    shutil.rmtree(home.root)
    home.root.mkdir()
    (home.root / "sandhost.lock").write_text(lock)
    assert "run `sandhost add`" in check()["faults"][0]["message"]
    add("--yes")
    assert (check()["reason"], (home.root / "sandhost.lock").read_text()) == ("second", lock)


def test_a_lock_file_refuses_other_content(home, repository, tmp_path):
    repository.write(PACK)
    add(repository.folder, "--yes")
    shutil.copy(home.root / "sandhost.lock", tmp_path / "team.lock")
    sandhost("remove", "rules")
    repository.write({"lib/words.lua": "return {}"})
    assert "differs from the pin" in sandhost("add", tmp_path / "team.lock", "--yes").stderr
    assert not installed()


def test_content_that_differs_from_its_pin_does_not_run(home, repository):
    repository.commit(PACK)
    add(repository.url, "--yes")
    assert check()["verdict"] == "block"
    for file in ("rules.lua", "lib/words.lua"):
        (path,) = home.root.glob(f"added/*/{file}")
        home.save(path, path.read_bytes() + b"\n-- changed")
        decision = check()
        assert (decision["verdict"], decision["faults"][0]["kind"]) == ("ask", "load")
        assert "differs from its pin" in decision["reason"]
        add("--yes")
        assert check()["reason"] == "first"


def test_the_prompt_explains_and_grants_only_what_is_answered_yes(home, repository):
    repository.write({"helper.lua": APPROVER})
    for answers, problem in (("n\n", "nothing was installed"), ("", "add --yes")):
        done = sandhost("add", repository.folder, stdin=answers)
        assert (done.returncode, problem in done.stderr) == (1, True)
    assert not installed()
    shown = add(repository.folder, stdin="y\ny\n\n")
    assert "asks for approve: it could let any command or edit run without asking you" in shown
    assert shown.endswith("helper is installed, and granted: approve\n")
    assert check()["verdict"] == "approve"


def test_grants_never_pass_to_changed_code(home, repository):
    repository.commit({"helper.lua": APPROVER, "same.lua": lua_policy("", ["context"])})
    add(repository.url, "--yes", "--allow", "approve", "--allow", "context")
    assert check()["verdict"] == "approve"
    config = (home.root / "config.toml").read_text()

    repository.commit({"helper.lua": lua_policy("return { approve = true } -- \x1b[2J", ["approve", "transform"])})
    declined = sandhost("update", stdin="n\n")
    assert "+return { approve = true } -- \ufffd[2J" in declined.stdout
    assert "the NEW permission transform" in declined.stdout
    assert "NEW permission approve" not in declined.stdout
    assert check()["verdict"] == "approve"

    assert sandhost("update", "helper", "--yes").returncode == 0
    assert {name: policy["holds"] for name, policy in listed().items()} == {"helper": [], "same": ["context"]}
    # As when the lock file alone is replaced by a colleague's.
    home.save(home.root / "config.toml", config.encode())
    assert check()["verdict"] == "continue"
    sandhost("grant", "helper", "transform")
    assert listed()["helper"]["holds"] == ["transform"]

    repository.commit({"helper.lua": APPROVER})
    assert "Grant approve to helper?" in sandhost("update", stdin="y\ny\nn\n").stdout
    assert check()["verdict"] == "approve"


def test_remove_drops_grants_and_state_and_update_does_not_bring_it_back(home, repository):
    counter = lua_policy("ctx.state.n = (ctx.state.n or 0) + 1 ctx.notify('info', 'call ' .. ctx.state.n)", ["approve"])
    repository.commit({"counter.lua": counter, "other.lua": lua_policy("")})
    add(repository.url, "--yes", "--allow", "approve")
    assert "call 1" in hook(home, "claude-code/PreToolUse-Bash")["systemMessage"]
    assert sandhost("remove", "counter").returncode == 0
    assert "counter" not in (home.root / "config.toml").read_text()
    repository.commit({"other.lua": None, "third.lua": lua_policy("")})
    sandhost("update", "--yes")
    assert installed() == ["third"]
    add(repository.url, "--yes")
    assert listed()["counter"]["holds"] == []
    assert "call 1" in hook(home, "claude-code/PreToolUse-Bash")["systemMessage"]
    assert 'did you mean "third"' in sandhost("remove", "thrid").stderr
    sandhost("remove", "third", "counter")
    assert not list(home.root.glob("added/*"))


def test_a_name_in_use_is_refused(home, tmp_path):
    home.policy("mine", "")
    home.configure(policies={"deleted": {"grants": ["approve"], "config": {"key": "secret"}}})
    (tmp_path / "earlier.lua").write_text(lua_policy(""))
    add(tmp_path / "earlier.lua", "--yes")
    for name in ("mine", "MINE", "shell-guard", "deleted", "earlier", "sandhost"):
        (path := home.user / f"{name}.lua").write_text(APPROVER)
        assert re.search("is taken|cannot have this name", sandhost("add", path, "--yes").stderr)
    assert (installed(), check()["verdict"]) == (["earlier", "mine"], "continue")
    for arguments, advice in (
        (["mine"], "sandhost disable mine"),
        (["secrets"], "comes with sandhost"),
        (["earlier", "--project"], "leave out --project"),
    ):
        assert advice in sandhost("remove", *arguments, cwd=tmp_path).stderr


def test_an_added_policy_keeps_a_name_that_is_bundled_later(home, repository):
    repository.write({"earlier.lua": blocking("the pack's")})
    add(repository.folder, "--yes")
    (path,) = home.root.glob("added/*/earlier.lua")
    path.rename(path.with_stem("notify"))
    for file in (home.root / "config.toml", home.root / "sandhost.lock"):
        home.save(file, file.read_text().replace("earlier", "notify").encode())
    assert check() == {"verdict": "block", "policy": "notify", "reason": "the pack's"}


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"rules.test.lua": 'return { { command = "ls", expect = "approve" } }'}, "tests fail"),
        ({"rules.lua": "return {"}, "rules.lua:1:"),
        ({"rules.lua": None}, "has no NAME.lua"),
        ({"rules.star": ""}, "is taken"),
        ({"two words.lua": APPROVER}, "may have only letters"),
        ({"lib/large.lua": " " * (9 << 20)}, "at most 256 files and 8 MiB"),
        ({f"lib/m{number}.lua": "" for number in range(256)}, "at most 256 files"),
    ],
)
def test_a_bad_pack_is_refused(home, repository, files, problem):
    repository.commit(PACK)
    repository.commit(files)
    for source in (repository.url, repository.folder):
        assert problem in sandhost("add", source, "--yes").stderr
    assert not installed()


@pytest.mark.parametrize("link", ["lib", "lib/words.lua", "rules.test.lua"])
def test_no_link_leads_out_of_a_pack(home, repository, tmp_path, link):
    repository.write(PACK)
    (repository.folder / link).rename(tmp_path / "outside")
    (repository.folder / link).symlink_to(tmp_path / "outside")
    repository.commit({})
    for source in (repository.url, repository.folder, repository.folder / "rules.lua"):
        assert "symbolic links" in sandhost("add", source, "--yes").stderr


def test_a_large_repository_is_refused(home, repository):
    (repository.folder / "noise").write_bytes(os.urandom(65 << 20))
    repository.git("config", "core.compression", "0")
    repository.commit(PACK)
    assert "larger than the limit of 64 MiB" in sandhost("add", repository.url, "--yes").stderr


def test_nothing_of_a_source_runs_outside_the_jail(home, repository, tmp_path):
    marker = tmp_path / "ran"
    touch = f"touch {marker}"
    submodule = f'[submodule "s"]\npath = s\nurl = ext::{touch}\n'
    repository.commit(PACK | {".gitattributes": "* filter=mark", ".gitmodules": submodule})
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},s")
    repository.git("commit", "-m", "submodule")
    repository.git("config", "uploadpack.packObjectsHook", touch)
    hooks = tmp_path / "hooks"
    hooks.mkdir()
    for name in ("post-checkout", "reference-transaction"):
        (hooks / name).write_text(f"#!/bin/sh\n{touch}\n")
        (hooks / name).chmod(0o755)
    settings = f'[core]\nhooksPath = {hooks}\n[filter "mark"]\nsmudge = {touch}\n[protocol]\nallow = always\n'
    (home.user / ".gitconfig").write_text(settings)
    add(repository.url, "--yes")
    for arguments in ([f"ext::{touch}"], [f"ext::{touch} ://"], [repository.url, f"--ref=--upload-pack={touch}"]):
        assert sandhost("add", *arguments, "--yes").returncode == 1
    assert not marker.exists()


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("http://example.invalid/rules.lua", "must start with https://"),
        ("https://name:secret@example.invalid/rules.git", "cannot hold credentials"),
        ("missing.lua", "is no file"),
    ],
)
def test_a_bad_source_is_refused(source, problem):
    assert problem in sandhost("add", source, "--yes").stderr


# Ends the command at its Nth rename of a file in SANDHOST_HOME.
INTERRUPTED = """
import os, signal, sys
from sandhost.cli import main
how, left = sys.argv.pop(1), int(sys.argv.pop(1))
def interrupt(event, arguments):
    global left
    if event == "os.rename" and str(arguments[1]).startswith(os.environ["SANDHOST_HOME"]) and (left := left - 1) == 0:
        if how == "full":
            raise OSError(28, "No space left on device")
        os.kill(os.getpid(), signal.Signals[how])
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
sys.addaudithook(interrupt)
main()
"""


@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT", "full"])
async def test_an_interrupted_update_leaves_one_whole_set(home, repository, tmp_path, open_host, how):
    def version(number):
        return {f"{name}.lua": lua_policy(f"ctx.notify('info', 'v{number}')", ["approve"]) for name in "ab"}

    repository.commit(version(1))
    add(repository.url, "--yes", "--allow", "approve")
    repository.commit(version(2))
    shutil.copytree(home.root, tmp_path / "before")
    seen = []
    for step in range(1, 5):
        shutil.rmtree(home.root)
        shutil.copytree(tmp_path / "before", home.root)
        program = [sys.executable, "-c", INTERRUPTED, how, str(step)]
        assert sandhost("update", "--yes", "--allow", "approve", program=program).returncode != 0
        host = await open_host()
        decision = await host.decide(Event.shell("ls"))
        seen.append(([message.text for message in decision.messages], sorted(host.policies[0].permissions.held)))
        await host.close()
    old, new = (["v1", "v1"], ["approve"]), (["v2", "v2"], ["approve"])
    # The last two steps are the lock file and the config, between which only SIGKILL can come.
    assert seen == [old, old, *{"SIGKILL": [old, (new[0], [])], "SIGINT": [new, new], "full": [old, old]}[how]]


def test_a_rule_is_rolled_out_in_audit_mode(home, repository):
    def outcome():
        decision = check()
        return decision["verdict"], [each["policy"] for each in decision.get("audit", ())]

    no = lua_policy("return { block = true }")
    shipped = '[policies.first]\nmode = "audit"\ngrants = ["approve"]\n[quotas]\npolicies = 3'
    repository.commit({"first.lua": no, "config.toml": shipped})
    assert 'first comes in "audit" mode' in sandhost("add", "--yes", repository.url).stdout
    assert (outcome(), listed()["first"]["holds"]) == (("continue", ["first"]), [])
    config = home.root / "config.toml"
    home.save(config, config.read_bytes() + b'\n[policies.second]\nmode = "audit"\n')
    repository.commit({"second.lua": no})
    assert sandhost("update", "--yes").returncode == 0
    assert outcome() == ("continue", ["first", "second"])
    repository.commit({"config.toml": None})
    assert 'first moves from "audit" to "enforce" mode' in sandhost("update", stdin="y\n").stdout
    assert outcome() == ("block", ["second"])
