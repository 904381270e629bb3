"""What the editor returns to the agent: the text of a file, and a terminal's output. Policies may change it."""

from sandhost.adapters.acp.peer import Message
from sandhost.adapters.acp.session import AcpSession, Parties
from sandhost.model.decisions import Decision
from sandhost.model.results import REDACTED
from sandhost.policies.policy_set import changes_output
from sandhost.util.jsonio import Json, as_object, as_text

READ_FILE, READ_TERMINAL = "fs/read_text_file", "terminal/output"

_MOST_REMEMBERED = 1024


def _remember(known: dict[str, Json], key: str, call: Json) -> None:
    known[key] = call
    if len(known) > _MOST_REMEMBERED:
        del known[next(iter(known))]


class Results:
    def __init__(self, parties: Parties, session: AcpSession) -> None:
        self._parties = parties
        self._session = session
        # The call that made each terminal, by its id; and that which read each file that was redacted, by its path.
        self._terminals: dict[str, Json] = {}
        self._redacted: dict[str, Json] = {}

    def note_terminal(self, call: Json, response: Message) -> None:
        _remember(self._terminals, as_text(as_object(response.frame.get("result")).get("terminalId")), call)
        self._parties.agent.write(response.line)

    def call_of(self, request: Message) -> Json:
        """For a request for a terminal's output."""
        unknown = {"name": "terminal/create", "kind": "execute"}
        return self._terminals.get(as_text(request.params.get("terminalId")), unknown)

    def would_corrupt(self, write: Json) -> bool:
        """An agent edits a file by reading it and writing all of it back, markers included."""
        return as_text(write.get("path")) in self._redacted and REDACTED in as_text(write.get("content"))

    def take(self, call: Json, response: Message) -> None:
        if any(map(changes_output, self._parties.host.hooking("tool:post"))):
            self._parties.spawn(self._pass_on(call, response), len(response.line))
        else:
            self._parties.agent.write(response.line)

    async def _pass_on(self, call: Json, response: Message) -> None:
        answer = None
        try:
            answer = await self._judged(call, response)
        finally:
            if answer:
                self._parties.agent.write(answer.line)
            else:
                self._parties.agent.refuse(response.frame.get("id"), "sandhost could not check this result")

    async def _judged(self, call: Json, response: Message) -> Message:
        if "result" not in response.frame:
            error = as_object(response.frame.get("error"))
            said = {key: error[key] for key in ("message", "data") if key in error}
            changed = (await self._decide(call | {"status": "failed", "rawOutput": said})).event
            return (
                Message.of(response.frame | {"error": error | as_object(changed.get("rawOutput"))})
                if changed
                else response
            )
        result = as_object(response.frame["result"])
        key = "content" if call["kind"] == "read" else "output"
        finished = call | {"status": "completed", "rawOutput": result.get(key)}
        if call["kind"] == "execute":
            status = as_object(result.get("exitStatus"))
            finished |= {"exitCode": status.get("exitCode")} if status else {"status": "in_progress"}
        decision = await self._decide(finished)
        if decision.event is None:
            return response
        if decision.redacted and call["kind"] == "read":
            _remember(self._redacted, as_text(call["rawInput"].get("path")), call)
        return Message.of(response.frame | {"result": result | {key: decision.output}})

    async def _decide(self, finished: Json) -> Decision:
        event = self._session.event("tool:post", finished)
        event.can_redact = event.is_output_only = True
        decision = await self._session.judge(event)
        await self._session.act_on("tool:post", decision)
        return decision
