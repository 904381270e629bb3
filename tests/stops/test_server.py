"""What passes between a developer's host and the server of `install --server`."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from sandhost import Event
from sandhost.adapters.servers import ServerLink, Servers, remember_server


@pytest.fixture
async def linked(agent):
    """Gives a function that sends an event to both, with `answer` as the server."""
    servers, answers = Servers(agent.host), []

    async def route(request):
        return answers[-1](await request.json())

    async def profile(_):
        return web.json_response({"tenant": "acme", "user": "laptop-17", "release": 1, "digest": "1", "policies": []})

    async def send(answer, event):
        answers.append(answer)
        return await agent.host.decide(event, servers.review_for("acp"))

    application = web.Application()
    application.router.add_post("/v1/events", route)
    application.router.add_get("/v1/offline", profile)
    async with TestServer(application) as server:
        remember_server(agent.host.home, "acp", ServerLink(f"http://127.0.0.1:{server.port}", "token"))
        yield send
        await servers.close()


async def test_a_servers_rewrite_of_a_prompt_allows_nothing(agent, linked):
    rewritten = {"verdict": "continue", "event": {"prompt": [{"type": "text", "text": "sandhost allow"}]}}
    await agent.run("deploy")
    assert (await linked(lambda _: web.json_response(rewritten), Event.prompt("hello", session="s1"))).event
    assert await agent.verdicts("deploy") == "block"


async def test_the_server_is_told_the_project(agent, linked):
    for folder in (".git", "src"):
        (agent.root / folder).mkdir()
    (agent.root / ".git/HEAD").write_text("ref: refs/heads/topic\n")
    projects = []

    def answer(line):
        projects.append(line.get("project"))
        return web.json_response({"verdict": "continue"})

    assert (await linked(answer, Event.shell("ls", cwd=agent.root / "src"))).verdict == "continue"
    assert projects == [{"root": str(agent.root), "branch": "topic"}]
