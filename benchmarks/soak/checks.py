"""What an agent does now and then, besides plain calls. Each returns whether it was served in full."""

import asyncio
import contextlib
import itertools
import re
from collections.abc import Awaitable, Callable

from benchmarks.interfaces import Client, Hydra
from benchmarks.interfaces.hosted import Hosted
from benchmarks.soak.findings import Findings
from benchmarks.soak.releases import Releases
from sandhost.disk.copies import Copies

Check = Callable[[str], Awaitable[bool]]


class Checks:
    """All the agents of one host share these. A check takes the agent's name, and has a session of its own."""

    def __init__(self, client: Client, findings: Findings, releases: Releases | None) -> None:
        self._client = client
        self._findings = findings
        self._releases = releases
        self._numbers = itertools.count(1)
        self._additions = self._highest_sum = 0
        self._sums: set[int] = set()
        self._kept: set[bytes] = set()
        self.kinds: list[Check] = [
            self.add_to_shared,
            self.use_files,
            self.use_release if releases else self.allow_once,
        ]
        # The daemon reports an output only once the model has it.
        self.kinds += [] if isinstance(client, Hydra) else [self.redact]

    async def _ask(self, command: str, session: str) -> tuple[str, str]:
        answer = await self._findings.answer(self._client.ask(command, session), command)
        return (answer.verdict, answer.reason) if answer else ("closed", "")

    async def add_to_shared(self, agent: str) -> bool:
        """No addition is lost or made twice, so each sum is new."""
        least = self._highest_sum + 1
        self._additions += 1
        # In ACP a reason travels apart from its answer, and may turn up with the next one.
        _, reason = await self._ask(f"count all {(number := self._additions)}", f"{agent}-shared")
        if found := re.search(rf"sum {number} is (\d+)", reason):
            if (total := int(found[1])) in self._sums or not least <= total <= self._additions:
                self._findings.violate(f"ctx.shared gave {total}, after {least - 1}, for {self._additions} additions")
            self._sums.add(total)
            self._highest_sum = max(total, self._highest_sum)
        return bool(found)

    async def use_files(self, agent: str) -> bool:
        """`inspect`, `read`, `run` and `keep`. A server must say of all four that they are unavailable."""
        number = next(self._numbers)
        text = f"version-{number}{'.' * (number % 100)}"
        (self._client.home.project / f"{agent}.txt").write_text(text)
        verdict, reason = await self._ask(f"file {agent}.txt {text}", f"{agent}-files")
        is_hosted = isinstance(self._client, Hosted)
        if (
            re.search("wrong (text|output|size)", reason)
            or verdict == "continue"
            or (is_hosted and verdict == "approve")
        ):
            self._findings.violate(f"the calls on a file got {verdict}: {reason}")
        self._kept |= {text.encode()} if verdict == "approve" else set()
        return reason.count("unavailable") == 4 if is_hosted else verdict == "approve"

    async def redact(self, agent: str) -> bool:
        secret = f"secret-{next(self._numbers)}"
        shown = await self._findings.answer(
            self._read_by_model(f"before {secret} after", f"{agent}-output"), "an output"
        )
        if shown and secret in shown:
            self._findings.violate(f"the model read {shown!r}")
        return bool(shown and re.fullmatch("before .* after", shown))

    async def _read_by_model(self, output: str, session: str) -> str:
        if isinstance(self._client, Hosted):
            # What to show after an error is the caller's choice.
            event = {"kind": "execute", "rawOutput": output}
            answer = await self._client.send({"hook": "tool:post", "session": session, "event": event})
            return answer.output or (output if answer.verdict == "continue" else "")
        try:
            return await self._client.finish_tool(output, session)
        except KeyError:  # ACP's agent got an error in its place
            return ""

    async def allow_once(self, agent: str) -> bool:
        """An allowance lifts the very call that was stopped, and only once."""
        session, command = f"{agent}-stops", f"deploy {next(self._numbers)}"
        verdict, reason = await self._ask(command, session)
        verdicts = [verdict]
        if found := re.search(r"sandhost allow \d+", reason):
            await self._findings.answer(self._client.prompt(found[0], session), found[0])
            verdicts += [(await self._ask(each, session))[0] for each in (f"{command} other", command, command)]
        passes = [index for index, each in enumerate(verdicts) if each in ("continue", "approve")]
        if passes not in ([], [2], [3]):
            self._findings.violate(f"a stop, another call and two more tries got {verdicts}")
        return passes == [2]

    async def use_release(self, agent: str) -> bool:
        """It runs whole, and is the one last acknowledged, or one that was under way."""
        assert self._releases
        with self._releases.watching() as possible:
            _, reason = await self._ask("version", f"{agent}-release")
        if (found := re.search(r"versions (\d+) and (\d+)", reason)) and not (
            found[1] == found[2] and int(found[1]) in possible
        ):
            self._findings.violate(f"{found[0]} ran, where one of {possible} should")
        return bool(found)

    async def check_the_end(self) -> None:
        if self._releases:
            await self._releases.check_the_history()
        elif lost := self._kept - await asyncio.to_thread(self._copies):
            self._findings.violate(f"{len(lost)} of {len(self._kept)} copies are missing, such as {lost.pop()!r}")

    def _copies(self) -> set[bytes]:
        with contextlib.closing(Copies(self._client.home.data / "undo.db")) as copies:
            files = ((copy, file) for copy in copies.newest_first() for file in copies.files(copy))
            return {b"".join(copies.content(copy, file)) for copy, file in files}
