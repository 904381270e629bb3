"""The `Outline` of a Starlark policy, whose syntax is Python's."""

import ast
import warnings
from collections.abc import Iterator

from sandhost.authoring.outline import Function, Outline, Return


def read(source: str) -> Outline:
    outline = Outline()
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return outline
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            outline.add(node.name, _function(list(_returned(node))))
        for key, value in zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ():
            name = key.value if isinstance(key, ast.Constant) else None
            if isinstance(name, str) and isinstance(value, ast.Lambda):
                outline.add(name, _function([value.body]))
            elif isinstance(name, str) and isinstance(value, ast.Name) and value.id != name:
                outline.add(name, Function(passes_on=[value.id]))
    return outline


def _returned(function: ast.FunctionDef) -> Iterator[ast.expr]:
    nodes: list[ast.AST] = [*function.body]
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.Return) and node.value:
            yield node.value
        elif not isinstance(node, ast.FunctionDef):
            nodes += ast.iter_child_nodes(node)


def _function(values: list[ast.expr]) -> Function:
    function = Function()
    while values:
        match value := values.pop():
            case ast.IfExp():
                values += (value.body, value.orelse)
            case ast.BoolOp():
                values += value.values if isinstance(value.op, ast.Or) else value.values[-1:]
            case ast.Call(func=ast.Name(id=name)):
                function.passes_on.append(name)
            case ast.Constant() if value.value is not None:
                function.returns.append(Return(value.lineno))
            case ast.Dict() if all(isinstance(key, ast.Constant) for key in value.keys):
                items = {
                    str(ast.literal_eval(key)): item for key, item in zip(value.keys, value.values, strict=True) if key
                }
                false = (key for key, item in items.items() if isinstance(item, ast.Constant) and item.value is False)
                function.returns.append(Return(value.lineno, tuple(items), next(false, None)))
    return function
