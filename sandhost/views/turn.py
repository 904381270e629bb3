"""How often the agent has been sent back to work since the person last spoke."""

from typing import NamedTuple

from sandhost.util.jsonio import Json


class TurnEnd(NamedTuple):
    """One `turn:end`. A session's may arrive before the earlier ones are decided, so each has its number."""

    # Shared by all since the last prompt. `first` and `last` are the numbers of the latest run that was blocked.
    turn: Json
    number: int

    @property
    def is_cancelled(self) -> bool:
        return bool(self.turn.get("cancelled"))

    @property
    def resumes(self) -> int:
        """How many just before this one were blocked."""
        return self.number - int(self.turn["first"]) if self.turn.get("last", -1) >= self.number - 1 else 0

    def note_resume(self) -> None:
        self.turn.update(first=self.number - self.resumes, last=self.number)
