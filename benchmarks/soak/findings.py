"""What one interface's part of the soak has seen."""

import asyncio
from collections import Counter
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import TypeVar

# Longer than any deadline of sandhost's.
_PATIENCE_SECONDS = 45

_Answer = TypeVar("_Answer")


@dataclass
class Findings:
    counts: Counter[str] = field(default_factory=Counter)
    violations: list[str] = field(default_factory=list)
    last_refusal: object = None

    def violate(self, what: str) -> None:
        self.violations.append(what)

    async def answer(self, asking: Awaitable[_Answer], what: str) -> _Answer | None:
        """None if the connection closed, or nothing came."""
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                answer = await asking
        except ConnectionError:
            self.counts["closed"] += 1
            await asyncio.sleep(0.1)
            return None
        except TimeoutError:
            self.violate(f"{what} got no answer")
            return None
        self.counts["answered"] += 1
        self.counts["approved"] += getattr(answer, "verdict", None) == "approve"
        return answer
