"""Files are saved in each way that editors do, under traffic, and no call that both versions block gets through."""

import asyncio
import contextlib
import os
import random
import signal
import sys
import threading
import time

import pytest

from tests.acp.conftest import start_editor  # noqa: F401
from tests.agents.calls import hook
from tests.hydra.conftest import hydra  # noqa: F401
from tests.hydra.steps import run
from tests.support.events import OPTIONS
from tests.support.home import lua_policy, sandhost

# Each is blocked by one file alone.
COMMANDS = ("git reset --hard", "by lua", "by module", "by starlark")
SECONDS = 4


def versions(number):
    """By file: a text that blocks its command. What makes it do so comes last, where a cut takes it away."""
    lua = 'if event.tool.command == "by lua" or event.tool.command == words.blocked then return { block = true } end'
    starlark = f"""# version {number}
policy = {{"hooks": {{}}}}
def judge(event, ctx):
    return {{"block": True}} if event["tool"]["command"] == "by starlark" else None
policy["hooks"]["tool:permission"] = judge
"""
    return {
        "config.toml": f"[log]\nkeep_days = {30 + number}\n\n[policies.shell-guard]\nenabled = true\n",
        "policies/mine.lua": f"-- version {number}\n" + lua_policy(lua, top='local words = require "lib.words"'),
        "policies/lib/words.lua": f'-- version {number}\nreturn {{ blocked = "by module" }}\n',
        "policies/theirs.star": starlark,
    }


def in_place(path, text, chance):
    with open(path, "w") as file:
        cut = chance.choice([0, *(index + 1 for index, letter in enumerate(text) if letter == "\n")])
        file.write(text[:cut])
        file.flush()
        time.sleep(chance.random() / 10)
        file.write(text[cut:])


def by_rename(path, text, chance):
    draft = path.with_name(f".{path.name}.tmp")
    draft.write_text(text)
    draft.replace(path)


def by_delete_and_create(path, text, chance):
    path.unlink() if chance.random() < 0.5 else path.replace(f"{path}~")
    time.sleep(chance.random() / 10)
    in_place(path, text, chance)


@pytest.fixture
def saving(home):
    """Writes the first version, and gives a block during which the files are saved again and again."""
    (home.policies / "lib").mkdir()
    for file, text in versions(0).items():
        home.save(home.root / file, text.encode())

    def save(seed):
        chance, end = random.Random(seed), time.monotonic() + SECONDS
        while time.monotonic() < end:
            file, text = chance.choice(list(versions(chance.randrange(3)).items()))
            chance.choice([in_place, by_rename, by_delete_and_create])(home.root / file, text, chance)
            # Now and then it is left alone for long enough to be loaded.
            time.sleep(chance.choice([0, 0, 0, 0.02, 0.02, 0.6]))

    @contextlib.contextmanager
    def saving(seed):
        (thread := threading.Thread(target=save, args=[seed])).start()
        try:
            yield thread.is_alive
        finally:
            thread.join()

    return saving


def verdict(home, command, **members):
    answer = hook(home, "claude-code/PreToolUse-Bash", tool_input={"command": command}, **members)
    return answer.get("hookSpecificOutput", {}).get("permissionDecision")


def test_a_half_written_file_whose_ctime_is_ahead_is_not_taken_for_a_renamed_one(home, saving):
    config, text = home.root / "config.toml", versions(1)["config.toml"]
    assert verdict(home, COMMANDS[0]) == "deny"
    time.sleep(0.05)
    with open(config, "w") as file:
        file.write(text[:20])
        file.flush()
        # As the times are for a moment in the middle of each write.
        os.utime(config, (time.time() - 1,) * 2)
        (rest := threading.Timer(0.3, lambda: print(text[20:], file=file, flush=True))).start()
        assert verdict(home, COMMANDS[0]) == "deny"
        rest.join()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whether a file has a writer")
@pytest.mark.parametrize("written", [0, 20])
def test_a_file_that_its_writer_still_has_open_is_not_loaded(home, saving, written):
    """Truncating sets the size first and the times later, so an empty file can look as if it had long been so."""
    config, text = home.root / "config.toml", versions(1)["config.toml"]
    assert verdict(home, COMMANDS[0]) == "deny"
    with open(config, "w") as file:
        print(text[:written], end="", file=file, flush=True)
        (rest := threading.Timer(1.6, lambda: print(text[written:], file=file, flush=True))).start()
        assert verdict(home, COMMANDS[0]) == "deny"
        rest.join()


def test_a_file_that_is_never_closed_is_loaded_in_the_end(home, saving):
    assert verdict(home, COMMANDS[0]) == "deny"
    with open(home.root / "config.toml", "w") as file:
        print("[policies.shell-guard]\nenabled = false", file=file, flush=True)
        assert verdict(home, COMMANDS[0]) is None


@pytest.mark.parametrize("host", ["stays", "restarts"])
async def test_through_the_hook(home, saving, host):
    def calls(command, goes_on):
        seen = set()
        while goes_on():
            seen.add(verdict(home, command))
        return seen

    def restarts(goes_on):
        while host == "restarts" and goes_on():
            sandhost("stop")
            time.sleep(0.5)

    assert verdict(home, "ls") is None
    with saving(seed=len(host)) as goes_on:
        work = [asyncio.to_thread(calls, command, goes_on) for command in COMMANDS]
        *seen, _ = await asyncio.gather(*work, asyncio.to_thread(restarts, goes_on))
    assert seen == [{"deny"}] * len(COMMANDS)
    # And the last save does take effect.
    (home.root / "config.toml").write_text("[policies.shell-guard]\nenabled = false\n")
    assert verdict(home, "git reset --hard") is None


@pytest.mark.parametrize("host", ["stays", "restarts"])
def test_a_repositorys_config_is_saved_in_several_writes(home, host):
    folder = home.user / "project/.sandhost"
    (folder / "policies").mkdir(parents=True)
    (folder / "policies/ours.lua").write_text(lua_policy("if ctx.config.blocks then return { block = true } end"))
    lines = ["# The team's rules\n", "[policies.ours]\n", "config.blocks = true\n"]
    home.save(folder / "config.toml", "".join(lines[1:]).encode())

    def write(file, lines):
        for line in lines:
            time.sleep(0.4)
            print(line, end="", file=file, flush=True)

    assert verdict(home, "ls", cwd=str(folder.parent)) == "deny"
    if host == "restarts":
        sandhost("stop")
    with open(folder / "config.toml", "w") as file:
        (writer := threading.Thread(target=write, args=[file, lines])).start()
        seen = {verdict(home, "ls", cwd=str(folder.parent)) for _ in range(3)}
        writer.join()
    assert seen == {"deny"}


def test_the_first_host_ever_starts_while_the_config_is_empty(home):
    config = home.root / "config.toml"
    config.touch()
    threading.Timer(0.7, config.write_text, [versions(0)["config.toml"]]).start()
    assert verdict(home, "git reset --hard") == "deny"


async def rejected_throughout(saving, play, reload):
    (rejection,) = (option["optionId"] for option in OPTIONS if option["kind"] == "reject_once")
    outcomes = []
    with saving(seed=2) as goes_on:
        while goes_on():
            outcomes += (await play(*map(run, COMMANDS)))["outcomes"]
            if len(outcomes) % 40 == 0:
                reload()
    return set(outcomes) == {rejection}


async def test_through_hydra(home, saving, hydra):  # noqa: F811
    home.config = {"policies": {"shell-guard": {"enabled": True}}}
    await hydra.start()
    chat = await hydra.chat()
    assert await rejected_throughout(saving, chat.play, hydra.hang_up)
    assert (chat.asked, "reloaded" in hydra.log) == ([], True)


async def test_through_the_proxy(saving, start_editor):  # noqa: F811
    editor = await start_editor()
    session = await editor.session()
    assert await rejected_throughout(
        saving, lambda *steps: editor.play(session, *steps), lambda: editor.process.send_signal(signal.SIGHUP)
    )
    assert (editor.asked, "reloaded" in editor.log()) == ([], True)
