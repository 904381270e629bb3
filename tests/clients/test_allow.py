"""`sandhost allow`, typed in the chat of a real client."""

from tests.clients.conftest import PROMPT, only

RESUMING = {
    **{name: ["--continue"] for name in ("claude", "opencode", "qwen", "pi")},
    "codex": ["resume", "--last"],
    "gemini": ["--resume", "latest"],
}


@only(*RESUMING)
async def test_a_prompt_lifts_a_stop_once(home, client):
    home.policy("p", 'return { block = true, reason = "not now" }')
    count, line = client.project / "count", "echo ran >> count"
    await client.run(line)
    assert (count.exists(), "sandhost allow" in client.model.heard) == (False, True)

    position, again = client.command.index(PROMPT), RESUMING[client.name]
    client.command[position : position + 1] = (
        [*again, "sandhost allow"] if client.name == "codex" else ["sandhost allow", *again]
    )
    await client.run(line, line)
    assert (count.read_text(), "Make exactly that call again" in client.model.heard) == ("ran\n", True)
