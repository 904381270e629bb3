import json

from tests.hydra.steps import GUARD, run, update
from tests.support.events import OPTIONS


async def test_blocks_approves_and_leaves_the_rest_to_the_person(home, hydra):
    home.policy("guard", GUARD, ["approve"])
    await hydra.start()
    chat = await hydra.chat()
    turn = await chat.play(run("rm -rf build"), run("ls"), run("make"))
    assert turn["outcomes"] == ["no-once", "yes-once", "yes-always"]
    assert [call["rawInput"]["command"] for call in chat.asked] == ["make"]
    assert "[guard] blocked this: no recursive deletes" in chat.shown
    assert (await chat.say("again"))["stopReason"] == "end_turn"
    assert hydra.intercepts == {
        "request:session/request_permission",
        "request:session/prompt",
        *(f"lifecycle:session.{event}" for event in ("starting", "opened", "closed")),
    }


async def test_never_chooses_an_option_that_lasts(home, hydra):
    home.policy("guard", GUARD.replace("approve = true", 'approve = true, optionId = "yes-always"'), ["approve"])
    await hydra.start()
    chat = await hydra.chat()
    lasting = [option for option in OPTIONS if option["kind"].endswith("always")]
    assert (await chat.play(run("ls"), run("rm -rf /", lasting)))["outcomes"] == ["yes-once", "cancelled"]
    assert not chat.asked
    await chat.play(run("ls", lasting))
    assert len(chat.asked) == 1


async def test_finds_the_input_in_earlier_updates(home, hydra):
    home.policy("guard", GUARD, ["approve"])
    await hydra.start()
    chat = await hydra.chat()
    await chat.watched()
    turn = await chat.play(
        update("tool_call", toolCallId="c7", title="Terminal", kind="execute", rawInput={}),
        update("tool_call_update", toolCallId="c7", rawInput={"command": "rm -rf build"}),
        {"toolCall": {"toolCallId": "c7"}, "options": OPTIONS},
    )
    assert turn["outcomes"] == ["no-once"]


async def test_a_fault_asks_the_person_and_says_why(home, hydra):
    home.policy("a-approver", "return { approve = true }", ["approve"])
    home.policy("broken", "error('oops')")
    await hydra.start()
    chat = await hydra.chat()
    assert (await chat.play(run("ls")))["outcomes"] == ["yes-always"]
    assert "broken.lua:2: oops" in chat.shown
    assert "sandhost disable broken" in chat.shown


async def test_a_rewritten_request_is_blocked(home, hydra):
    home.policy("rewriter", 'event.tool.command = "ls" return { transform = event }', ["transform"])
    await hydra.start()
    chat = await hydra.chat()
    assert (await chat.play(run("rm -rf build"), run("ls")))["outcomes"] == ["no-once", "yes-always"]
    assert "cannot apply a rewrite" in chat.shown


async def test_an_oversized_event_is_a_fault_and_the_socket_stays(home, hydra):
    home.configure(limits={"event_mib": 1})
    home.policy("guard", GUARD, ["approve"], on_fault="block")
    await hydra.start()
    chat = await hydra.chat()
    turn = await chat.play(*(run("ls") | {"pad": size} for size in (900_000, 1_500_000, 8_000_000, 0)))
    assert turn["outcomes"] == ["yes-once", "no-once", "cancelled", "yes-once"]
    assert hydra.log.count("size fault") == 2
    assert hydra.wire.connections == 1


async def test_half_a_surrogate_pair_does_not_hide_a_command(home, hydra):
    home.policy("guard", GUARD)
    await hydra.start()
    assert (await (await hydra.chat()).play(run("rm -rf build # \ud83d")))["outcomes"] == ["no-once"]


async def test_malformed_frames_do_not_stop_it(home, standin):
    home.policy("guard", GUARD)
    await standin.start()
    chat = await standin.chat()
    message = {"id": "x", "method": "hydra-acp/transformer/message"}
    request = {"method": "session/request_permission", "sessionId": chat.id}
    deep = json.dumps(message | {"params": request | {"envelope": "DEEP"}}).replace(
        '"DEEP"', "[" * 50_000 + "]" * 50_000
    )
    odd = [[], 7, {"id": []}, {"method": 3}, message, message | {"params": request | {"envelope": {"toolCall": 5}}}]
    for frame in ("{not json", deep, *map(json.dumps, odd)):
        standin.daemon.send_to_transformer(frame)
    assert (await chat.play(run("rm -rf build")))["outcomes"] == ["no-once"]
    assert "was ignored: not valid JSON" in standin.log
    assert "size fault" in standin.log
    assert standin.wire.connections == 1
