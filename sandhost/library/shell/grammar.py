"""Arranges commands into lists, pipelines, conditions, loops and functions, by tree-sitter's bash grammar.

The grammar is given an outline, in which each simple command is one placeholder word. On the text itself it misreads
words and here-documents without reporting an error; docs/library.md has examples.
"""

from functools import lru_cache

import tree_sitter
import tree_sitter_bash

from sandhost.library.shell import syntax
from sandhost.library.shell.syntax import Block, Node, ParseError, Redirect

_PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
_AFTER_A_COMMAND = ("then", "do", "else", "elif", "fi", "done", "esac", "}")
_MOST_NODES = 2000
_SHORT = 80


def _parse(outline: str) -> tree_sitter.Node:
    return _PARSER.parse(f"{outline}\n".encode()).root_node


# Lines differ without end, but most have one of a few outlines, such as `c0 && c1 | c2`.
_parse_short = lru_cache(64)(_parse)


class Outline:
    def __init__(self) -> None:
        self._text = ""
        self._nodes: list[Node] = []
        # By where a compound command ends in the outline.
        self._redirects: dict[int, list[Redirect]] = {}
        self.just_closed = False

    def mark(self, token: str) -> None:
        # bash needs no separator in `fi done`, and the grammar does.
        is_bare = token in _AFTER_A_COMMAND and (
            self.just_closed or self._text[-1:].isdigit() or self._text[-1:] == "x"
        )
        self._text += ("\n" if is_bare else " ") + token
        self.just_closed = False

    def close(self, token: str) -> None:
        self.mark(token)
        self.just_closed = True

    def add(self, node: Node, template: str = "{}", closes: bool = False) -> None:
        if self._text[-1:].isdigit() or len(self._nodes) >= _MOST_NODES:
            raise ParseError("it is too long to follow" if len(self._nodes) >= _MOST_NODES else "it has a syntax error")
        self.mark(template.format(f"c{len(self._nodes)}"))
        self._nodes.append(node)
        self.just_closed = closes

    def redirect_last(self, redirect: Redirect) -> None:
        self._redirects.setdefault(len(self._text), []).append(redirect)

    def build(self) -> Node:
        if self._text.strip() == "c0" and not self._redirects:
            return self._nodes[0]
        root = (_parse_short if len(self._text) <= _SHORT else _parse)(self._text)
        if root.has_error:
            raise ParseError("it has a syntax error")
        return self._block(root.children)

    def _item(self, placeholder: tree_sitter.Node | None) -> Node:
        name = self._text[placeholder.start_byte : placeholder.end_byte] if placeholder else ""
        if not (name.startswith("c") and name[1:].isdigit()):
            raise ParseError("it has a syntax error")
        return self._nodes[int(name[1:])]

    def _block(self, children: list[tree_sitter.Node]) -> Node:
        nodes: list[Node] = []
        for child in children:
            if child.is_named:
                nodes.append(self._convert(child))
            elif child.type == "&":
                nodes[-1] = syntax.Subshell(nodes[-1])
        return nodes[0] if len(nodes) == 1 else Block(nodes)

    def _convert(self, tree: tree_sitter.Node) -> Node:
        node = self._node(tree)
        is_whole = self._redirects and tree.type not in ("list", "pipeline", "function_definition")
        redirects = self._redirects.get(tree.end_byte) if is_whole else None
        return syntax.Redirected(node, redirects) if redirects else node

    def _node(self, tree: tree_sitter.Node) -> Node:
        kind = tree.type
        if kind == "command":
            return self._item(tree)
        if kind == "list":
            return self._chain(tree)
        if kind == "pipeline":
            return syntax.Pipeline([self._convert(stage) for stage in tree.named_children])
        if kind == "subshell":
            return syntax.Subshell(self._block(tree.children))
        if kind in ("compound_statement", "do_group"):
            return self._block(tree.children)
        if kind == "if_statement":
            return self._if(tree, syntax.Branches([], []))
        first, *rest = tree.named_children or [tree]
        if kind == "while_statement":
            return syntax.While(self._block(tree.children[:-1]), self._block(rest[-1].children))
        header = self._item(first)
        if kind == "case_statement":
            patterns = [self._item(item.children[0]) for item in rest]
            return syntax.Branches([header, *patterns], [self._block(item.children[1:]) for item in rest])
        if kind == "for_statement" and isinstance(header, syntax.For):
            header.body = self._block(rest[-1].children)
        elif kind == "function_definition" and isinstance(header, syntax.Function):
            header.body = self._convert(rest[-1])
        else:
            raise ParseError("it has a syntax error")
        return header

    def _chain(self, tree: tree_sitter.Node) -> Node:
        links = []
        while tree.type == "list":
            tree, operator, right = tree.children
            links.append((operator.type, self._convert(right)))
        return syntax.Chain([("", self._convert(tree)), *reversed(links)])

    def _if(self, tree: tree_sitter.Node, branches: syntax.Branches) -> Node:
        clauses = [child for child in tree.children if child.type in ("elif_clause", "else_clause")]
        own = [child for child in tree.children if child not in clauses]
        then = next((index for index, child in enumerate(own) if child.type == "then"), 0)
        branches.tests.append(self._block(own[:then]))
        branches.bodies.append(self._block(own[then:]))
        for clause in clauses:
            self._if(clause, branches)
        return branches
