import pytest

from sandhost import Event

# It names only its first objection, and knows nothing of allowances.
FIRST_OBJECTION = """
for _, command in ipairs(require("sandhost.shell").of(event, ctx).commands) do
  local name = command.name
  if name == "deploy" or name == "wipe" then
    return { block = true, rule = name, reason = "no " .. name, unless = { allow = name } }
  end
  if name == "sh" and command.stage == 2 then return { block = true, rule = "piped", reason = "no pipes" } end
  if name == "maybe" then return { ask = true, rule = name, reason = "sure?" } end
  if name == "plain" then return { block = true, reason = "no rule" } end
  if name == "crash" then error("a bug") end
end"""


class Agent:
    """One session."""

    def __init__(self, host, root, session="s1", **fields):
        self.host, self.root, self.session, self.fields = host, root, session, fields
        root.mkdir(exist_ok=True)

    def other(self, session, root=None, **fields):
        return Agent(self.host, root or self.root, session, **fields)

    async def send(self, hook, payload, **fields):
        return await self.host.decide(Event(hook, payload, self.session, self.root, **self.fields | fields))

    async def run(self, command, **more):
        call = {"kind": "execute", "rawInput": {"command": command, **more}}
        return await self.send("tool:permission", {"toolCall": call})

    async def verdicts(self, *commands):
        return " ".join([(await self.run(command)).verdict for command in commands])

    async def say(self, *texts, **fields):
        return await self.send("prompt:pre", {"prompt": [{"type": "text", "text": text} for text in texts]}, **fields)


@pytest.fixture
async def agent(home, open_host):
    home.policy("p", FIRST_OBJECTION)
    return Agent(await open_host(), home.user / "project")
