"""A shell script as a tree."""

from dataclasses import dataclass, field


class ParseError(Exception):
    """The line is not valid shell, or is too much to follow."""


@dataclass(slots=True)
class Literal:
    text: str
    quoted: bool


@dataclass(slots=True)
class Parameter:
    name: str
    quoted: bool
    # "@" for a whole array.
    index: str | None = None
    operator: str = ""
    argument: "RawWord" = field(default_factory=list)


@dataclass(slots=True)
class Substitution:
    script: "Node"
    quoted: bool
    # "$" for a command's output; "<" or ">" for a process substitution.
    kind: str = "$"


@dataclass(slots=True)
class Opaque:
    """Something whose value is not worked out, such as arithmetic. Its parts may still run commands."""

    parts: "RawWord"


Part = Literal | Parameter | Substitution | Opaque
RawWord = list[Part]


@dataclass(slots=True)
class Redirect:
    operator: str
    descriptor: str
    # For a here-document, its body.
    target: RawWord


@dataclass(slots=True)
class Assignment:
    name: str
    appends: bool
    values: list[RawWord]
    is_array: bool


@dataclass(slots=True)
class Simple:
    assignments: list[Assignment] = field(default_factory=list)
    words: list[RawWord] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)


@dataclass(slots=True)
class Block:
    nodes: "list[Node]"


@dataclass(slots=True)
class Chain:
    """Commands joined by `&&` and `||`, each with the operator before it."""

    links: "list[tuple[str, Node]]"


@dataclass(slots=True)
class Pipeline:
    stages: "list[Node]"


@dataclass(slots=True)
class Subshell:
    body: "Node"


@dataclass(slots=True)
class Branches:
    """`if` and `case`: each body may run or not."""

    tests: "list[Node]"
    bodies: "list[Node]"


@dataclass(slots=True)
class For:
    variable: str
    values: list[RawWord]
    body: "Node"


@dataclass(slots=True)
class While:
    test: "Node"
    body: "Node"


@dataclass(slots=True)
class Function:
    name: str
    body: "Node"


@dataclass(slots=True)
class Redirected:
    body: "Node"
    redirects: list[Redirect]


@dataclass(slots=True)
class Expansions:
    """Words that are expanded and not run: the subject and the patterns of a `case`."""

    words: list[RawWord]


Node = Simple | Block | Chain | Pipeline | Subshell | Branches | For | While | Function | Redirected | Expansions
