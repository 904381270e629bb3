"""The texts that expressions in a program's source stand for, as far as literals and variables show them."""

import posixpath
import re
from collections.abc import Sequence
from itertools import islice

from sandhost.library.shell.model import UNKNOWN

STRING = r'''"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\'|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'|`(?:[^`\\]++|\\.)*+`'''
_TOKEN = re.compile(rf"[rfb]?(?:{STRING})|\$ENV\{{\w+\}}|[$@]?[A-Za-z_][\w]*(?:\.[A-Za-z_]\w*)*|\S|\n")
_RECEIVER = re.compile(r"((?:\w+\.)*\w+(?:\([^()]*\))?(?:\.\w+\([^()]*\))*|\([^()]*(?:\(\))?[^()]*\))\.$")
_TEMPORARY = "/tmp/temporary"
_PLACES = (
    (re.compile(r"""(?:\w+\.)*(?:environ|getenv|ENV|env)(?:\.get)?[\[({.]\s*["']?HOME["']?\s*[\])}]?"""), "'~'"),
    (re.compile(r"""(?:\w+\.|require\(["']\w+["']\)\.)*(?:home(?:dir)?\(\)|Dir\.home)"""), "'~'"),
    (
        re.compile(r"(?:\w+\.)*(?:mk[ds]temp\w*|MkdirTemp|TempDir|mktemp|gettempdir|tmpdir|\w*Temporary\w+)\([^()]*\)"),
        repr(_TEMPORARY),
    ),
    # A variable of the environment is taken to be unset where the code has a default for it.
    (re.compile(r"""(?:\w+\.)*(?:environ\.get|getenv)\(["']\w+["'], *(["'][^"']*["'])\)"""), r"\1"),
    (re.compile(r"(?:\w+\.)*(?:getcwd|cwd)\(\)|Dir\.pwd"), "'.'"),
    (re.compile(r"""require\(["']\w+["']\)\."""), ""),
)
# `__file__` with the calls around it, and the members after it, that lead to a folder above.
_OWN_PATH = re.compile(
    r"\b((?:(?:\w+\.){0,2}(?:dirname|abspath|realpath|Path)\()*)__file__(\)*)"
    r"((?:\.resolve\(\)|\.absolute\(\)|\.parents\[\d\]|\.parent\b)*)"
)
_OWN_FOLDER = re.compile(r"\b(?:__dirname|__dir__|__DIR__|import\.meta\.dirname)\b")
_WALK = re.compile(r"\bfor (?P<folder>\w+), *\w+, *(?P<names>\w+) in os\.walk")
_LISTING = re.compile(r"(?:\b(?:\w+\.)?(?:glob(?:Sync)?|readdirSync)\([^()]*\)|(?<![\w)\]])\[[^\[\]]*\])$")
_ARGUMENT = re.compile(r"\bsys\.argv\[([1-9])\]")
# The first give bare names, and the others whole paths.
_LISTS_NAMES = ("listdir", "readdirSync")
_LISTS_PATHS = ("iterdir", "scandir", "walk")
_FIELD = re.compile(r"[$#]?\{[^{}]*\}")
_MOST_VALUES = 64
LONGEST_CALL = 1000


class Source:
    def __init__(self, source: str, home: str = "", argv: Sequence[str] = ()) -> None:
        self._source = source
        self._home = home
        self._argv = argv
        self._lookups = 0

    def _with_own_places(self, text: str) -> str:
        """Puts in the script's path and arguments, where it asks for them."""
        script, *arguments = self._argv or [""]

        def own_path(found: re.Match[str]) -> str:
            calls, closing, members = found.groups()
            levels = calls.count("dirname") + members.count(".parent") + sum(map(int, filter(str.isdigit, members)))
            return repr(posixpath.normpath(script + "/.." * levels)) + closing[calls.count("(") :]

        text = _OWN_PATH.sub(own_path, text) if script and "__file__" in text else text
        text = _OWN_FOLDER.sub(lambda _: repr(posixpath.dirname(script) or "."), text)
        return _ARGUMENT.sub(lambda found: repr("".join(arguments[int(found[1]) - 1 :][:1]) or UNKNOWN), text)

    def arguments(self, start: int) -> list[list[str]]:
        """The tokens of each argument of the call whose name ends at `start`."""
        text = self._with_own_places(self._source[start : start + LONGEST_CALL].lstrip(" "))
        for pattern, place in _PLACES:
            text = pattern.sub(place, text)
        arguments: list[list[str]] = [[]]
        depth, has_parentheses = 0, text.startswith("(")
        for token in _TOKEN.findall(text[has_parentheses:]):
            depth += (token in "([{") - (token in ")]}")
            if depth < 0 or (not depth and not has_parentheses and token in (";", "\n", ":", "or", "if", "for")):
                break
            if token == "," and not depth:
                arguments.append([])
            else:
                arguments[-1].append(token)
        return arguments

    def values(self, tokens: list[str], depth: int = 0) -> list[str]:
        """Strings and known variables are put together; the functions around them are taken to keep a path."""
        if tokens[:1] in (["["], ["("]) and "," in tokens:
            return [value for item in items_of(tokens[1:-1]) for value in self.values(item, depth)][:_MOST_VALUES]
        if tokens[:1] == ["{"]:
            return [UNKNOWN]
        texts, glue, suffix = [""], "", ""
        if tokens and tokens[0].rpartition(".")[2] in _LISTS_NAMES:
            return ["*"]
        for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
            owner, _, method = token.rpartition(".")
            pieces = []
            if token[-1] in "'\"`" and len(token) > 1:
                text = token.lstrip("rfb").strip(token[-1])
                is_template = token[0] in "f`" or "#{" in text
                pieces = [_FIELD.sub(lambda field: self._field(field[0], depth), text) if is_template else text]
            elif token in ("/", ","):
                glue = "/"
            elif (token[-1].isalnum() or token[-1] == "_") and following != "(" and token != "glob":
                pieces = self._variable(token, depth)
            elif method in ("glob", "rglob", "iterdir") and owner.split(".")[0] not in ("", "glob", "Dir"):
                pieces = self._variable(owner, depth)
            if pieces:
                texts = [text + glue * bool(text) + piece for text in texts for piece in pieces][:_MOST_VALUES]
                glue = ""
            glue = {"glob": "/", "rglob": "/**/"}.get(method, glue)
            suffix = "/*" if method in (*_LISTS_NAMES, *_LISTS_PATHS) else suffix
        return [re.sub("^~(?=/|$)", lambda _: self._home, text or UNKNOWN) + suffix for text in texts]

    def _field(self, field: str, depth: int) -> str:
        name = field.strip("$#{}")
        values = self._variable(name, depth) if name.isidentifier() else []
        return values[0] if len(values) == 1 else UNKNOWN

    def _variable(self, name: str, depth: int) -> list[str]:
        """Known only if it is set in one place."""
        self._lookups += len(self._source)
        if depth > 2 or self._lookups > 1 << 20:
            return [UNKNOWN]
        name = re.escape(name.split(".")[0])
        walk = _WALK.search(self._source) if "os.walk" in self._source else None
        if walk and name == walk["names"]:
            return ["*"]
        if walk and name == walk["folder"]:
            return [f"{top}/**" for top in self.values(self.arguments(walk.end())[0], depth + 1)]
        setters = rf"(?<![\w.,(]){name}\s*(?::(?: [\w.]+ )?)?=(?![=>])|\bfor (?:\((?:const|let) )?{name} (?:in|of) "
        sets = list(re.finditer(setters, self._source))
        if not sets and re.search(rf"\w*Temporary\w+\([^\n]*\) as {name}\b", self._source):
            return [_TEMPORARY]
        if len(sets) != 1:
            return [UNKNOWN] if sets else self._parameter(name, depth)
        # In parentheses there may be several, as in `for name in ("a", "b")`.
        given = self.arguments(sets[0].end())
        given = given if self._source.startswith("(", sets[0].end()) and sets[0][0].startswith("for") else given[:1]
        values = [value for tokens in given if tokens for value in self.values(tokens, depth + 1)] or [UNKNOWN]
        return [value[:-1] + self._tested(name) if value.rpartition("/")[2] == "*" else value for value in values]

    def _parameter(self, name: str, depth: int) -> list[str]:
        """What the first parameter of a function, or that of a loop's block, is given."""
        if loop := re.search(rf"\.(?:each|forEach|map)\s*(?:\{{|do|\(+)\s*\|?{name}\b", self._source):
            listed = _LISTING.search(self._source[max(0, loop.start() - 200) : loop.start()])
            is_plain = listed and not re.search(r"\b(?:if|unless)\b|&&", self._source[loop.end() : loop.end() + 200])
            return (
                self.values(Source(f"({listed[0]})").arguments(0)[0], depth + 1) if listed and is_plain else [UNKNOWN]
            )
        functions = re.findall(rf"\b(?:def|function|func) (\w+)\({name}\b", self._source)
        if len(functions) != 1:
            return [UNKNOWN]
        calls = re.finditer(rf"(?<!def )(?<!function )(?<!func )(?<![\w.]){functions[0]}(?=\()", self._source)
        given = (self.arguments(call.end())[0] for call in islice(calls, 8))
        return [value for tokens in given for value in self.values(tokens, depth + 1)] or [UNKNOWN]

    def _tested(self, name: str) -> str:
        """The glob of the names that a loop acts on, as with `if name.endswith(".tmp")`."""
        tests = re.findall(rf"\bif \(?{name}(?:\.name)?\.(starts|ends)[wW]ith\(['\"]([\w.-]+)['\"]\)", self._source)
        if len(tests) != 1 or re.search(r"\b(?:continue|else|elif|or)\b|\|\|", self._source):
            return "*"
        return f"{tests[0][1]}*" if tests[0][0] == "starts" else f"*{tests[0][1]}"

    def receiver(self, end: int) -> list[str]:
        found = _RECEIVER.search(self._source[max(0, end - 200) : end])
        return (
            [token for part in Source(f"({found[1]})", argv=self._argv).arguments(0) for token in part] if found else []
        )


def items_of(tokens: list[str]) -> list[list[str]]:
    items: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if token == "," and not depth:
            items.append([])
        elif token not in "[]\n":
            items[-1].append(token)
    return [item for item in items if item]
