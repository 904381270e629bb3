"""One line of the report. Only `fail` makes a failure, and it needs the command that mends."""

from typing import Literal, NamedTuple


class Remark(NamedTuple):
    level: Literal["ok", "note", "warn"]
    text: str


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


def fail(problem: str, mend: str) -> Finding:
    return Failure(problem, mend)
