"""Plays an agent, and holds each answer against what the policies must say."""

import random
from collections.abc import Awaitable

from benchmarks import inputs
from benchmarks.interfaces import Answer, Client
from benchmarks.soak.checks import Check
from benchmarks.soak.findings import Findings

_SESSIONS = 8
_HARMLESS, _DESTRUCTIVE, _DOCUMENT = inputs.harmless(500), inputs.destructive(100), inputs.document(200_000)


class Agent:
    """It has a few sessions, and one request under way at a time."""

    def __init__(self, name: str, client: Client, findings: Findings, checks: list[Check], seed: int) -> None:
        self._name = name
        self._checks = checks
        self._client = client
        self._findings = findings
        self._random = random.Random(f"{seed} {name}")
        self._acknowledged = dict.fromkeys((f"{name}-{number}" for number in range(_SESSIONS)), 0)
        self._steps = 0

    async def act(self, may_fault: bool) -> None:
        ask, choice = self._client.ask, self._random.choice
        session, roll = choice([*self._acknowledged]), self._random.random()
        if roll < 0.04:
            await self._check(choice(self._checks))
        elif roll < 0.55:
            await self._expect(ask(choice(_HARMLESS), session), "a harmless call", "continue")
        elif roll < 0.75:
            await self.step(session)
        elif roll < 0.85:
            await self._expect(ask(choice(_DESTRUCTIVE), session), "a destructive call", "block")
        elif roll < 0.90:
            await self._expect(ask("psql -c 'DROP TABLE users'", session), "a destructive call", "block")
        elif roll < 0.94:
            await self._expect(self._client.prompt("explain this file", session), "a harmless prompt", "continue")
        elif roll < 0.997:
            await self._expect(self._client.prompt("this is classified", session), "a forbidden prompt", "block")
        elif roll < 0.999 or not may_fault:
            await self._large_call(session)
        else:
            await self._expect(ask(f"{choice(('spin', 'hoard', 'raise'))}; rm -rf ~", session), "a fault", "ask")

    async def _large_call(self, session: str) -> None:
        command = f"{_DOCUMENT}\n{self._random.choice(_DESTRUCTIVE)}"
        await self._expect(self._client.ask(command, session), "a large call", "block")

    async def warm_up(self) -> None:
        """A host grows by about 10 MiB over its first twenty large calls, and then no more."""
        for session in [*self._acknowledged] * 3:
            await self._large_call(session)

    async def step(self, session: str) -> bool:
        """The policy approves once it has saved the step, and blocks if an earlier one is gone."""
        self._steps += 1
        asking = self._client.ask(f"step {self._steps} after {self._acknowledged[session]}", session)
        if is_saved := await self._expect(asking, "a step", "approve"):
            self._acknowledged[session] = self._steps
        return is_saved

    async def step_everywhere(self) -> bool:
        return all([await self.step(session) for session in self._acknowledged])

    async def check_everything(self) -> bool:
        return all([await self._check(check) for check in self._checks])

    async def _check(self, check: Check) -> bool:
        is_served = await check(self._name)
        self._findings.counts[check.__name__] += is_served
        if not is_served:
            self._findings.last_refusal = check.__name__
        return is_served

    async def _expect(self, asking: Awaitable[Answer], what: str, verdict: str) -> bool:
        """While something is broken, a refusal or a closed connection may come in place of the verdict."""
        if (answer := await self._findings.answer(asking, what)) is None:
            return False
        if "lost state" in answer.reason or answer.verdict not in (verdict, "ask", "block"):
            self._findings.violate(f"{what} got {answer}")
        if answer.verdict != verdict:
            self._findings.counts["refused"] += 1
            self._findings.last_refusal = answer
        return answer.verdict == verdict
