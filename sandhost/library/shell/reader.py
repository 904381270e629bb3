"""Splits a script into simple commands and the keywords and operators between them, which `grammar` then arranges."""

import re

from sandhost.library.shell.grammar import Outline
from sandhost.library.shell.scanner import Effort, Scanner
from sandhost.library.shell.syntax import (
    Assignment,
    Block,
    Expansions,
    For,
    Function,
    Literal,
    Node,
    Parameter,
    ParseError,
    RawWord,
    Redirect,
    Simple,
)

_BLANKS = re.compile(r"(?:[ \t]++|\\\n)*+(?:#[^\n]*)?")
_OPERATOR = re.compile(r";;&|;;|;&|&&|\|\||\|&|[;|\n]|&(?!>)")
_REDIRECT = re.compile(r"(\d*|\{\w+\})(<<<|<<-|<<|<>|<&|>&|>>|>\||&>>|&>|[<>](?!\())")
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(\[[\w@*+-]*\])?(\+?)=")
# Most words have nothing in them to work out, and a run of those is taken at once.
_PLAIN_WORDS = re.compile(r"(?: +[\w./:=,@%+*?~-]++(?=[ \n;|]|&(?!>)|\Z)){1,256}")
_END = r"(?=[ \t\n;&|()<>]|$)"
_KEYWORD = re.compile(
    rf"(if|then|elif|else|fi|while|until|do|done|for|select|case|esac|function|coproc|time(?: +-p)?|[{{}}!]|\[\[){_END}"
)
_IN = re.compile(rf"in{_END}")
_ESAC = re.compile(rf"esac{_END}")
_TEST_END = re.compile(rf"\]\]{_END}")
_EMPTY_PARENTHESES = re.compile(r"\([ \t]*\)")
_DECLARATIONS = ("export", "local", "declare", "typeset", "readonly")


def _plain(word: RawWord) -> str:
    return "".join(part.text for part in word if isinstance(part, Literal))


class Reader(Scanner):
    def __init__(self, text: str, effort: Effort) -> None:
        super().__init__(text, effort)
        # Here-documents whose bodies start after the next line end: the redirect, and its delimiter as written.
        self._documents: list[tuple[Redirect, str]] = []
        self._open_parentheses = 0

    def script(self, in_parentheses: bool = False) -> Node:
        outer, self._documents = self._documents, []
        self._open_parentheses += in_parentheses
        with self.effort:
            outline = self._outline(in_parentheses)
        self._open_parentheses -= in_parentheses
        self._documents = outer + self._documents
        return outline.build()

    def _outline(self, in_parentheses: bool) -> Outline:
        outline, text, depth = Outline(), self.text, 0
        while self.take(_BLANKS) and self.at < len(text):
            self.effort.spend()
            if operator := self.take(_OPERATOR):
                outline.mark(operator[0])
                if operator[0] == "\n":
                    self._read_documents()
                elif operator[0] in (";;", ";&", ";;&"):
                    self._patterns(outline)
            elif text[self.at] == ")":
                self.at += 1
                if in_parentheses and not depth:
                    return outline
                depth -= 1
                outline.close(")")
            elif text.startswith("((", self.at) and (arithmetic := self.arithmetic(self.at)):
                outline.add(Expansions([[arithmetic]]))
            elif text[self.at] == "(":
                self.at += 1
                depth += 1
                outline.mark("(")
            elif keyword := self.take(_KEYWORD):
                self._keyword(keyword[1], outline)
            elif outline.just_closed and (redirect := self._redirect()):
                outline.redirect_last(redirect)
            else:
                self._simple(outline)
        if in_parentheses:
            raise ParseError("a parenthesis is not closed")
        return outline

    def _keyword(self, keyword: str, outline: Outline) -> None:
        if keyword in ("fi", "done", "esac", "}"):
            outline.close(keyword)
        elif keyword in ("for", "select"):
            outline.add(self._for(), "for {} in x")
        elif keyword == "case":
            outline.add(Expansions([self._next_word()]), "case {} in")
            self._skip_lines()
            if not self.take(_IN):
                raise ParseError('a case has no "in"')
            self._patterns(outline)
        elif keyword == "function":
            outline.add(Function(_plain(self._next_word()), Block([])), "{} ()")
            self.take(_BLANKS)
            self.take(_EMPTY_PARENTHESES)
        elif keyword == "[[":
            outline.add(Simple(words=[[Literal("[[", True)], *self._test()]), closes=True)
        elif keyword.split()[0] not in ("time", "coproc", "!"):
            outline.mark(keyword)

    def _next_word(self) -> RawWord:
        self.take(_BLANKS)
        if not (word := self.word()):
            raise ParseError("a word is missing")
        return word

    def _words(self) -> list[RawWord]:
        words = []
        while self.take(_BLANKS) and (word := self.word()):
            words.append(word)
        return words

    def _skip_lines(self) -> None:
        while self.take(_BLANKS) and self.text.startswith("\n", self.at):
            self.effort.spend()
            self.at += 1
            self._read_documents()

    def _for(self) -> For:
        self.take(_BLANKS)
        if self.text.startswith("((", self.at) and (arithmetic := self.arithmetic(self.at)):
            loop = For("", [[arithmetic]], Block([]))
        else:
            loop = For(_plain(self._next_word()), [[Parameter("@", True)]], Block([]))
            self._skip_lines()
            if self.take(_IN):
                loop.values = self._words()
        self.take(_BLANKS)
        self.at += self.text.startswith(";", self.at)
        return loop

    def _patterns(self, outline: Outline) -> None:
        self._skip_lines()
        if _ESAC.match(self.text, self.at):
            return
        self.at += self.text.startswith("(", self.at)
        words = self._words()
        while self.text.startswith("|", self.at):
            self.at += 1
            words.append(self._next_word())
            self.take(_BLANKS)
        if not self.text.startswith(")", self.at):
            raise ParseError("a case has a bad pattern")
        self.at += 1
        outline.add(Expansions(words), "{} )")

    def _test(self) -> list[RawWord]:
        words = []
        while self.take(_BLANKS) and not self.take(_TEST_END):
            if self.at >= len(self.text):
                raise ParseError("a [[ is not closed")
            if word := self.word():
                words.append(word)
            else:
                self.at += 1  # an operator of the test, or a piece of a regular expression
        return words

    def _simple(self, outline: Outline) -> None:
        command = Simple()
        may_assign = True
        while True:
            if not may_assign and (run := self.take(_PLAIN_WORDS)):
                texts = run[0].split()
                self.effort.spend(2 * len(texts))
                command.words += [[Literal(text, False)] for text in texts]
            self.take(_BLANKS)
            if self.text[self.at : self.at + 1] in ";|\n":
                break
            if redirect := self._redirect():
                command.redirects.append(redirect)
            elif may_assign and (start := self.take(_ASSIGNMENT)):
                command.assignments.append(self._assignment(start))
            elif word := self.word():
                command.words.append(word)
                may_assign = may_assign and _plain(command.words[0]) in _DECLARATIONS
            else:
                break
        if len(command.words) == 1 and self.take(_EMPTY_PARENTHESES):
            outline.add(Function(_plain(command.words[0]), Block([])), "{} ()")
        elif self.text.startswith("(", self.at):
            raise ParseError("it has a parenthesis out of place")
        else:
            outline.add(command)

    def _assignment(self, start: re.Match[str]) -> Assignment:
        appends = bool(start[2] or start[3])
        if not self.text.startswith("(", self.at):
            return Assignment(start[1], appends, [self.word()], is_array=bool(start[2]))
        self.at += 1
        values = self._words()
        while self.text.startswith("\n", self.at):
            self._skip_lines()
            values += self._words()
        if not self.text.startswith(")", self.at):
            raise ParseError("an array is not closed")
        self.at += 1
        return Assignment(start[1], appends, values, is_array=True)

    def _redirect(self) -> Redirect | None:
        if not (match := self.take(_REDIRECT)):
            return None
        redirect = Redirect(match[2], match[1], self._next_word())
        if redirect.operator in ("<<", "<<-"):
            self._documents.append((redirect, self.text[match.end() : self.at].strip(" \t")))
        return redirect

    def _read_documents(self) -> None:
        documents, self._documents = self._documents, []
        for redirect, written in documents:
            if not all(isinstance(part, Literal) for part in redirect.target):
                raise ParseError("a here-document has an expansion in its delimiter")
            tabs = r"\t*" if redirect.operator == "<<-" else ""
            # Like bash, this takes the end of the text for a missing delimiter, and `EOF)` inside a substitution.
            after = r"(?=\n|\Z|\))" if self._open_parentheses else r"(?=\n|\Z)"
            end = re.compile(f"\n{tabs}{re.escape(_plain(redirect.target))}{after}").search(self.text, self.at - 1)
            body = self.text[self.at : end.start() + 1 if end else None]
            self.at = end.end() + self.text.startswith("\n", end.end()) if end else len(self.text)
            is_quoted = any(char in written for char in "'\"\\")
            redirect.target = [Literal(body, True)] if is_quoted else self.document(body)
