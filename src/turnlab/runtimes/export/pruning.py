"""Cuts from Python source what one export does not need. It removes whole lines, so comments survive."""

import ast
import re
from collections.abc import Collection

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def with_parts(code: str, parts: Collection[str]) -> str:
    r"""The code with each test of a name in ``live.parts`` settled.

    >>> code = "if WITH_A:\n    a()\nelse:\n    b()\nif WITH_A and late:\n    c()"
    >>> with_parts(code, {"WITH_A"}), with_parts(code, set())
    ('a()\nif late:\n    c()', 'b()')
    """
    lines: list[str | None] = list(code.splitlines())
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.If) and (test := re.match(r"(WITH_\w+)( and )?", ast.unparse(node.test))):
            head, end = node.lineno - 1, node.body[-1].end_lineno or 0
            body, otherwise = range(head + 1, end), range(end + 1, node.end_lineno or 0)
            if test[2] and test[1] in parts:
                lines[head] = lines[head] and str(lines[head]).replace(test[0], "")
            elif test[2]:
                _remove(lines, range(head, end))
            else:
                kept, dropped = (body, otherwise) if test[1] in parts else (otherwise, body)
                _remove(lines, [head, *dropped, *([end] if node.orelse else [])])
                for number in kept:
                    lines[number] = lines[number] and str(lines[number]).removeprefix("    ")
    return _joined(lines)


def without_unused(code: str, entries: Collection[str]) -> tuple[str, set[str]]:
    r"""The code without the definitions and private methods that ``entries`` never reach, and what it names.

    >>> without_unused("A = 1\nB = A\nC = 2\ndef main(): return C", {"main"})[0]
    'C = 2\ndef main(): return C'
    """
    lines, statements = code.splitlines(), ast.parse(code).body
    for node in list(statements):
        if isinstance(node, ast.ClassDef):
            private = [each for each in node.body if re.match(r"_[a-z]", _defined_by(each) or "")]
            node.body = [each for each in node.body if each not in private]
            statements += private
    used = set(entries)
    while reached := [each for each in statements if _defined_by(each) in (None, *used)]:
        used.update(*map(_names_in, reached))
        statements = [each for each in statements if each not in reached]

    kept: list[str | None] = list(lines)
    for unused in statements:
        first = unused.lineno - 1
        while first and lines[first - 1].lstrip().startswith(("#", "@")):
            first -= 1
        _remove(kept, range(first, unused.end_lineno or 0))
    return _joined(kept), used


def _names_in(statement: ast.stmt) -> set[str]:
    """The names that it reads, and the private attributes of ``self``."""
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.Attribute) and node.attr.startswith("_"):
            names.add(node.attr)
    return names


def _defined_by(statement: ast.stmt) -> str | None:
    if isinstance(statement, _DEFINITIONS):
        return statement.name
    if isinstance(statement, ast.AnnAssign):
        return ast.unparse(statement.target)
    if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
        return statement.targets[0].id
    return None


def _remove(lines: list[str | None], numbers: Collection[int]) -> None:
    for number in numbers:
        lines[number] = None


def _joined(lines: list[str | None]) -> str:
    """What is left, with no more blank lines than are usual."""
    code = "\n".join(line for line in lines if line is not None)
    return re.sub(r"\n{3,}(?= )", "\n\n", re.sub(r"\n{4,}", "\n\n\n", code)).strip()
