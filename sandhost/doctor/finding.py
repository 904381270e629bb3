"""One line of the report. Only `fail` makes a failure, and it needs the command that mends."""

from typing import Literal, NamedTuple


class Remark(NamedTuple):
    level: Literal["ok", "note", "warn"]
    text: str
    # The agent skips the hooks until the person has answered its question.
    awaits_trust: bool = False


class Failure(NamedTuple):
    problem: str
    # A shell command.
    mend: str

    @property
    def level(self) -> Literal["FAIL"]:
        return "FAIL"

    @property
    def text(self) -> str:
        return f"{self.problem}; run `{self.mend}`"


Finding = Remark | Failure


def ok(text: str) -> Finding:
    return Remark("ok", text)


def note(text: str) -> Finding:
    return Remark("note", text)


def warn(text: str) -> Finding:
    return Remark("warn", text)


def untrusted(text: str) -> Finding:
    return Remark("warn", text, awaits_trust=True)


def fail(problem: str, mend: str) -> Finding:
    return Failure(problem, mend)
